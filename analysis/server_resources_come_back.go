package analysis

import (
	"fmt"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

// ResourcesComeBack is a check of a server.
const ResourcesComeBack journal.Check = "resources-come-back"

var resourcesComeBackCheck = ofServer(definition{
	name:    string(ResourcesComeBack),
	rule:    "Whatever a client did, the descriptors and children that it cost are gone within 5 s of its end.",
	note:    "A short history is played ten times more, and it is a finding if each of the last eight leaves one behind.",
	harm:    "Each client that cancels, hangs up or leaves takes a little of the server with it, until it can open nothing more.",
	fix:     "Close what a call or a stream has opened on every path, when it is cancelled or its connection closes too.",
	warnsIf: always,
	sees:    func(x *exchange) journal.Step { return trialIf(x.Op == journal.DoRepeat && x.Outcome == journal.OK) },
}, func(k *trail) results.Check {
	e := k.last(journal.Trial)
	left := "a descriptor open"
	if e.Probe.Children >= journal.Rounds {
		left = "a child running"
	} else if e.Probe.Descriptors < journal.Rounds {
		return pass("repeated histories left no descriptor and no child")
	}
	return results.Check{Verdict: results.Fail, Summary: "a history leaves " + left + " each time that it is played",
		Evidence: []string{"sent  " + text.Line(e.Probe.Sent, 300), "got   " + gained(e)}}
})

func gained(e journal.Event) string {
	return fmt.Sprintf("%+d descriptors and %+d children in the last %d rounds", e.Probe.Descriptors, e.Probe.Children, journal.Rounds)
}
