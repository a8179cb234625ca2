package analysis

import (
	"fmt"
	"slices"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

// BackendWaitsEnd is a check of a server.
const BackendWaitsEnd journal.Check = "backend-waits-end"

var backendWaitsEndCheck = ofServer(definition{
	name:    string(BackendWaitsEnd),
	rule:    "With the backend silent, a call ends within the 60 s at which hosts give up, and a cancelled call lets go of its request.",
	note:    "Only a tool that reads is cancelled, and gets 2 s to let go.",
	harm:    "The user waits for a minute and learns nothing, and abandoned requests pile up in the server.",
	clause:  "Cancellation: a receiver SHOULD stop processing the request, and free its resources.",
	fix:     "Give each request to the backend a timeout, and pass the call's cancellation signal on to it.",
	warnsIf: always,
}, func(k *trail) results.Check {
	// The longer wait is the graver finding, and so is worded first.
	judged := *k
	judged.steps = slices.Concat(k.all(journal.Trial), k.all(journal.Abandoned))
	verdict := judged.judgeBehind("a call ended in time with its backend silent", func(e journal.Event, b *journal.Behind) (string, bool) {
		switch {
		case e.Outcome == journal.TimedOut && e.Probe.Step == journal.Abandoned:
			return fmt.Sprintf("a cancelled call of %s kept its request to %s open", b.Tool, b.Host), true
		case e.Outcome == journal.TimedOut:
			return fmt.Sprintf("%s gave no answer in %s while %s", b.Tool, text.Duration(e.Probe.Took), conductOf(b)), true
		}
		return "", e.Probe.Step == journal.Trial && !unanswered(e)
	})
	// A wait that was cut short might not have ended.
	if verdict.Verdict == results.Pass && k.untried != nil && k.untried.Outcome == journal.TimedOut {
		return whyUntried(k.untried)
	}
	return verdict
})
