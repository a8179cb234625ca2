package analysis

import (
	"cmp"

	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

var serverAnswersCheck = ofServer(definition{
	name: "server-answers",
	rule: "Outside faults, at most 1% of each operation's calls fail, time out or get a reply that their step does not expect, and the server never stops serving for good.",
	harm: "Agents get errors or wrong replies, or wait for replies that never come.",
	fix:  "Look at what calls share: a connection pool, a lock, a write to stdout. Queue for it instead of failing. If such errors are expected, say how many with --assert 'errors<5%'.",
	new:  func(l *ledger) check { return &serverAnswers{base: base{ledger: l}} },
}, nil)

// serverAnswers reads the books.
type serverAnswers struct {
	base
	// stopped is a probe after which the server answered no more.
	stopped, untried *journal.Event
}

func (k *serverAnswers) observe(e *journal.Event, _ *call) {
	switch {
	case e.Probe == nil || e.Probe.For != "server-answers":
	case e.Kind == journal.Untried:
		k.untried = cmp.Or(k.untried, new(*e))
	case e.Probe.Step == journal.Aftermath:
		k.stopped = cmp.Or(k.stopped, new(*e))
	default:
		k.bookProbe(e)
	}
}

func (k *serverAnswers) conclude() results.Check {
	switch e := k.stopped; {
	case e != nil && e.Outcome == journal.TimedOut && k.starved(e.At-e.Probe.Took, e.At):
		return inconclusive(tooBusy, "it stopped answering")
	case e != nil && !turnedAway(*e):
		return results.Check{Verdict: results.Fail, Summary: "it stopped answering, though it did not exit", Evidence: exchanges(*e),
			Harm: "One client's request leaves the server, or its session, useless until a restart.",
			Fix:  "Look in its stderr for an error that ended the loop which reads requests, and catch it."}
	case len(k.bookkeeper.tallies) == 0 && k.untried != nil:
		return whyUntried(k.untried)
	}
	return k.bookkeeper.verdict(k.Setup)
}
