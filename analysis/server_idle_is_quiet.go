package analysis

import (
	"fmt"
	"time"

	"github.com/mcpquake/mcpquake/analysis/leak"
	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

// IdleIsQuiet is a check of a server.
const IdleIsQuiet journal.Check = "idle-is-quiet"

var idleIsQuietCheck = ofServer(definition{
	name:    string(IdleIsQuiet),
	rule:    "With nothing to do, also while its backend is down, the server uses under a tenth of a core and writes under 250 kB a second to disk.",
	note:    "Nor does each call of a tool that only reads write 2 MB, and ten times its reply. Writes to a tmpfs, and on Windows, are not seen.",
	harm:    "Each idle copy drains a laptop's battery, or a node's CPU or disk, and a host starts one for every window.",
	fix:     "Look for a loop that polls without waiting, that goes on reading a stream which has ended, or that reconnects without a pause. Save state only when it has changed.",
	warnsIf: always,
	sees: func(x *exchange) journal.Step {
		return trialIf(x.Op == journal.DoRest && x.Outcome == journal.OK && !x.beside)
	},
}, func(k *trail) results.Check {
	// What a server does for less than this may be left over from its work.
	const lasting = 2 * time.Second
	const mostEachSecond, mostEachRead = 250_000, 2_000_000
	verdict := whyUntried(k.untried)
	for _, e := range k.steps {
		found := func(summary, got string) results.Check {
			return results.Check{Verdict: results.Fail, Summary: summary, Tools: toolOf(e), Evidence: []string{"sent  " + text.Line(e.Probe.Sent, 300), "got   " + got}}
		}
		written, when := float64(e.Probe.Bytes), "with nothing to do"
		if e.Probe.Step == journal.Aftermath {
			when = "with its backend down"
		}
		switch share, rate := float64(e.N)/float64(e.Probe.Took), written/e.Probe.Took.Seconds(); {
		// A read has what each of its calls wrote, and the size of its reply in N.
		case e.Probe.Step == journal.Called && e.Probe.Bytes > max(mostEachRead, 10*e.N):
			return found(fmt.Sprintf("each call of %s, which only reads, writes %s to disk", text.Line(e.Probe.Tool, 60), leak.Size(written)), "a reply of "+leak.Size(float64(e.N)))
		case e.Probe.Step == journal.Called:
		case share <= 0.1 && rate <= mostEachSecond:
			verdict = pass("with nothing to do, it came to rest")
		case e.Probe.Took <= lasting:
		case share > 0.1:
			return found(fmt.Sprintf("%s, it used %.0f%% of a core", when, 100*share), usedAtRest(e))
		default:
			return found(fmt.Sprintf("%s, it wrote %s a second to disk", when, leak.Size(rate)), usedAtRest(e))
		}
	}
	return verdict
})

func usedAtRest(e journal.Event) string {
	used := text.Duration(time.Duration(e.N)) + " of CPU"
	if e.Probe.Bytes > 0 {
		used += " and " + leak.Size(float64(e.Probe.Bytes)) + " of writes"
	}
	return used + " in " + text.Duration(e.Probe.Took)
}
