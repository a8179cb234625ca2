package analysis

import (
	"cmp"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

// ServerAnswers is a check of a server.
const ServerAnswers journal.Check = "server-answers"

var serverAnswersCheck = ofServer(definition{
	name: string(ServerAnswers),
	rule: "Outside faults, at most 1% of each operation's calls fail, time out or get a reply that their step does not expect, and the server never stops serving for good.",
	note: "Your own `errors` assertion replaces the 1%; one that names an arm does so only there. In an audit, each request of a live session gets an answer, and " +
		"after each history a new client can connect. It is inconclusive if [the cause](results.md#whose-fault-a-failed-call-is) is not the server's, or every " +
		"call timed out. It only warns of calls that queued to their timeout under a load that mcpquake chose, of an internal error, or neither answer nor progress, from a tool " +
		"none of whose arguments were made up, and of a read that fails after it has worked. The later steps of an agent that lived through a fault are left " +
		"out.",
	harm: "Agents get errors or wrong replies, or wait for replies that never come.",
	fix:  "Look at what calls share: a connection pool, a lock, a write to stdout. Queue for it instead of failing. If such errors are expected, say how many with --assert 'errors<5%'.",
	sees: func(x *exchange) journal.Step {
		ordinary := x.Op == journal.DoCall && x.plain() && x.owed
		switch {
		case !x.broke():
		case x.blame != ServerAnswers || x.Manner == journal.Unknown || x.Manner == journal.Gzip || x.Manner == journal.Long:
			return ""
		// An ordinary call that nothing came before counts towards the rate.
		case x.provoked || !ordinary:
			return journal.Aftermath
		}
		if ordinary {
			return journal.Called
		}
		return ""
	},
	new: func(l *ledger) check { return &serverAnswers{base: base{ledger: l}} },
}, nil)

// serverAnswers reads the books.
type serverAnswers struct {
	base
	// stopped is a probe after which the server answered no more.
	stopped, untried *journal.Event
	// unserved are calls that failed through no arguments of ours, and that are too few to show a rate.
	unserved []journal.Event
}

func (k *serverAnswers) observe(e *journal.Event, _ *call) {
	switch {
	case e.Probe == nil || e.Probe.For != string(ServerAnswers):
	case e.Kind == journal.Untried:
		k.untried = cmp.Or(k.untried, new(*e))
	case e.Probe.Step == journal.Aftermath:
		k.stopped = cmp.Or(k.stopped, new(*e))
	// A gateway may pass on the error of what is behind it, or want a list before a call. Its load shows if it fails needlessly.
	case k.Front && e.Outcome != journal.OK && !unanswered(*e):
	case e.Probe.Step == journal.Unserved:
		k.unserved = append(k.unserved, *e)
	default:
		k.bookProbe(e)
	}
}

func (k *serverAnswers) conclude() results.Check {
	verdict := k.byBooks()
	if len(k.unserved) == 0 {
		return verdict
	}
	warning := results.Check{Verdict: results.Warn, Fix: "Call it by hand, and read the server's stderr. If it is only slow, raise --timeout."}
	var said []string
	for _, t := range byTool(k.unserved) {
		how := " fails"
		if t.steps[0].Outcome == journal.TimedOut {
			how = " does not answer within the --timeout"
		}
		said, warning.Tools = append(said, t.title()+how), append(warning.Tools, t.name)
		warning.Evidence = append(warning.Evidence, exchanges(t.steps[0])...)
	}
	warning.Summary = someOf(said) + ", through no argument that mcpquake made up"
	return results.Worse(verdict, warning)
}

func (k *serverAnswers) byBooks() results.Check {
	switch e := k.stopped; {
	case e != nil && e.Outcome == journal.TimedOut && k.starved(e.At-e.Probe.Took, e.At):
		return inconclusive(tooBusy, "it stopped answering")
	case e != nil && !turnedAway(*e) && !unanswered(*e) && moveOf(*e).Manner != journal.Afterwards:
		return results.Check{Verdict: results.Fail, Summary: cmp.Or(e.Method, "a request") + " failed: " + cmp.Or(text.Line(e.Text, 200), got(*e)), Evidence: exchanges(*e),
			Harm: "Clients cannot go on from there.", Fix: "The server's own words above say what went wrong; its stderr may have more."}
	case e != nil && !turnedAway(*e):
		summary := "it stopped answering, though it did not exit"
		if move := moveOf(*e); move.Index > 0 && move.Manner != journal.Afterwards {
			summary = cmp.Or(e.Method, "a handshake") + " got no answer"
		}
		return results.Check{Verdict: results.Fail, Summary: summary, Evidence: exchanges(*e), Tools: toolOf(*e),
			Harm: "One client's request leaves the server, or its session, useless until a restart.",
			Fix:  "Look in its stderr for an error that ended the loop which reads requests, and catch it."}
	case len(k.bookkeeper.tallies) == 0 && k.untried != nil:
		return whyUntried(k.untried)
	}
	return k.bookkeeper.verdict(k.Setup)
}
