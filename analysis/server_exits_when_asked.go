package analysis

import (
	"fmt"
	"time"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

// ExitsWhenAsked is a check of a server.
const ExitsWhenAsked journal.Check = "exits-when-asked"

var exitsWhenAskedCheck = ofServer(definition{
	name:    string(ExitsWhenAsked),
	rule:    "The server exits within 3 s of the end of stdin, and of SIGTERM even with stdin or a stream open.",
	note:    "Children that outlive the end of stdin by another 3 s count too.",
	harm:    "A host that quits leaves the process behind, and each deploy waits out its grace period and ends in SIGKILL.",
	clause:  "Lifecycle, Shutdown: a client closes stdin, then sends SIGTERM. From 2026-07-28 a server SHOULD exit at the end of stdin.",
	fix:     "Exit when stdin ends, even with timers or pools alive. On SIGTERM, close open event streams: they never end by themselves.",
	warnsIf: always,
	unseen:  "it was not asked to exit, and given the time to",
	sees: func(x *exchange) journal.Step {
		return trialIf((x.Op == journal.DoCloseStdin || x.Op == journal.DoSignal) && x.Outcome != journal.Missed)
	},
	traffic: func(k *trail) check { return &exitsWhenAsked{trail: k, asked: map[int64]time.Duration{}} },
}, func(k *trail) results.Check {
	for _, e := range k.steps {
		if e.Outcome != journal.OK {
			return k.accuse(fmt.Sprintf("it was still running %s after %s", text.Duration(e.Probe.Took), e.Probe.Sent), e)
		}
		if e.Probe.Children > 0 {
			return results.Check{Verdict: results.Fail, Summary: fmt.Sprintf("it exited at %s, and left %s running", e.Probe.Sent, orphans(e)),
				Evidence: []string{"sent  " + e.Probe.Sent, "got   an exit, and " + orphans(e) + " that lived on"},
				Fix:      "End the children that it has started, and wait for them, before it exits."}
		}
	}
	e := k.last(journal.Trial)
	return pass("it exited %s after %s", text.Duration(e.Probe.Took), e.Probe.Sent)
})

func orphans(e journal.Event) string { return text.Count(e.Probe.Children, "child process") }

// exitsWhenAsked finds the trials in traffic.
type exitsWhenAsked struct {
	*trail
	// asked has the end of stdin of each process that was idle then.
	asked map[int64]time.Duration
	// working is the latest reply to a call from before the signal.
	signalled, working time.Duration
}

// beforeSigterm is a little less than the pool waits between closing stdin and SIGTERM. A later exit shows nothing.
const beforeSigterm = 950 * time.Millisecond

func (k *exitsWhenAsked) observe(e *journal.Event, c *call) {
	eof, asked := k.asked[e.Session]
	switch u := k.upstreams[e.Upstream]; {
	case e.Kind == journal.Request && e.Method == "EOF" && u.onWire == 0:
		k.asked[e.Session] = e.At
	case e.Kind == journal.SessionEnded && asked:
		delete(k.asked, e.Session)
		if e.At-eof < beforeSigterm {
			k.overhear(journal.Event{At: e.At, Outcome: journal.OK}, eof, "the end of stdin")
		}
	case e.Kind == journal.Terminating:
		k.signalled = e.At
	case e.Kind == journal.Reply && c != nil && c.sent.At < k.signalled:
		k.working = e.At
	// One that still had calls to finish was right to stay.
	case e.Kind == journal.Terminated && (e.Outcome == journal.OK || k.working < e.At-time.Second && e.At-k.signalled >= journal.ExitWithin && !k.stillHas(u)):
		k.overhear(*e, k.signalled, "SIGTERM")
	}
}

// stillHas reports whether a call from before the signal is unanswered.
func (k *exitsWhenAsked) stillHas(u *upstream) bool {
	for _, c := range k.calls {
		if c.upstream == u && c.onWire() > 0 && c.sent.At < k.signalled {
			return true
		}
	}
	return false
}
