package analysis

// This file judges how a server's process ends.

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

var serverStaysUpCheck = ofServer(definition{
	name: "server-stays-up",
	rule: "Once started, the server never exits unasked.",
	harm: "Everyone whom that process serves loses their calls and sessions, and any client can make it happen again.",
	fix:  "Catch the error where it is raised. A cancelled call, a closed connection or a bad request should end that request alone.",
	new:  func(l *ledger) check { return &serverStaysUp{base: base{ledger: l}, greeting: map[int]int64{}} },
}, nil)

type serverStaysUp struct {
	base
	// greeting has the session of each stdio process that has yet to answer anything. One that dies of a server/discover never started.
	greeting map[int]int64
	// lately is the last requests of each upstream, and hang-ups.
	lately  []journal.Event
	exits   []journal.Event
	before  []string
	count   int64
	watched bool
}

func (k *serverStaysUp) observe(e *journal.Event, _ *call) {
	switch {
	case e.Kind == journal.Spawned:
		if k.watched = true; e.Session != 0 {
			k.greeting[e.PID] = e.Session
		}
	case e.Kind == journal.Reply && e.Call == 0 && e.Outcome == journal.OK:
		for pid, session := range k.greeting {
			if session == e.Session {
				delete(k.greeting, pid)
			}
		}
	case e.Kind == journal.Request && e.Method == cancelled, e.Kind == journal.Reply && e.Outcome == journal.HungUp:
		k.lately = append(k.lately[max(0, len(k.lately)-1):], *e)
	case e.Kind == journal.ServerExited && k.greeting[e.PID] != 0:
		delete(k.greeting, e.PID)
	case e.Kind == journal.ServerExited:
		if k.count++; k.count > 1 {
			return
		}
		k.ledger.violations++
		k.exits = append(k.exits, *e)
		if e.Probe != nil {
			k.before = []string{"sent  " + text.Line(e.Probe.Sent, 300)}
		} else {
			k.before = k.around(slices.DeleteFunc(slices.Clone(k.lately), func(l journal.Event) bool { return l.At < e.At-time.Second }))
		}
	}
}

func (k *serverStaysUp) conclude() results.Check {
	if !k.watched && k.count == 0 {
		return results.Check{Verdict: results.Skipped, Summary: "mcpquake did not start the server", Fix: "give its command after --"}
	}
	return exitVerdict(k.count, k.exits, k.before)
}

func exitVerdict(count int64, exits []journal.Event, before []string) results.Check {
	if count == 0 {
		return pass("it never exited unasked")
	}
	status, stderr, _ := strings.Cut(exits[0].Text, "\n")
	verdict := results.Check{Verdict: results.Fail, Summary: fmt.Sprintf("it exited unasked %s (%s)", text.Count(count, "time"), text.Line(status, 80)),
		Evidence: append(slices.Clone(before), "got   "+text.Line(status, 80))}
	lines := strings.FieldsFunc(stderr, func(r rune) bool { return r == '\n' })
	if len(lines) > 0 {
		verdict.Evidence = append(verdict.Evidence, "its stderr ends:")
	}
	for _, line := range lines[max(0, len(lines)-20):] {
		verdict.Evidence = append(verdict.Evidence, "  "+text.Line(line, 200))
	}
	return verdict
}

var drainsOnSigtermCheck = ofServer(definition{
	name:    "drains-on-sigterm",
	rule:    "Over HTTP, the calls that the server has at SIGTERM finish.",
	harm:    "Every deploy and scale-down fails the calls in flight, and their callers cannot know whether the tool ran.",
	fix:     "On SIGTERM, stop accepting connections, let running calls reply, and only then exit.",
	warnsIf: always,
	new:     func(l *ledger) check { return &drainsOnSigterm{base: base{ledger: l}, held: map[int64]time.Duration{}} },
}, func(k *trail) results.Check {
	if e := k.last(journal.Trial); e.Outcome != journal.OK {
		return k.accuse("a call that was running at SIGTERM did not finish", e)
	}
	return pass("a call that was running at SIGTERM finished")
})

type drainsOnSigterm struct {
	base
	// held has the calls that the server had at a SIGTERM, and when that was.
	held     map[int64]time.Duration
	finished int64
}

const (
	// arrived is how long after it was sent a request is surely in the server's hands.
	arrived = 100 * time.Millisecond
	// beforeKill is a little less than a fault waits between SIGTERM and SIGKILL.
	beforeKill = 2500 * time.Millisecond
)

func (k *drainsOnSigterm) observe(e *journal.Event, c *call) {
	if u := k.upstreams[e.Upstream]; e.Kind == journal.Terminating && !u.Stdio {
		for id, each := range k.calls {
			if each.upstream == u && each.onWire() > 0 && each.sent.At < e.At-arrived {
				k.held[id] = e.At
			}
		}
	}
	signalled, held := k.held[e.Call]
	if e.Kind != journal.Reply || !held || c == nil {
		return
	}
	delete(k.held, e.Call)
	switch {
	case e.Outcome == journal.OK:
		k.finished++
	case (e.Outcome == journal.Lost || e.Status >= 500) && e.At < signalled+beforeKill && k.faults.under(journal.Disrupts) <= 1:
		k.flag("a call that was running at SIGTERM did not finish", c.sent, journal.Event{At: signalled, Kind: journal.Terminating}, *e)
	}
}

func (k *drainsOnSigterm) callClosed(c *call) { delete(k.held, c.id) }

func (k *drainsOnSigterm) conclude() results.Check {
	if k.finished == 0 {
		return skipped("no HTTP call had been running for %s at a SIGTERM", text.Duration(arrived))
	}
	return pass("%s that it had at SIGTERM finished", text.Count(k.finished, "call"))
}

var exitsWhenAskedCheck = ofServer(definition{
	name:    "exits-when-asked",
	rule:    "The server exits at the end of stdin, and after SIGTERM even with a GET stream open.",
	harm:    "A host that quits leaves the process behind, and each deploy waits out its grace period and ends in SIGKILL.",
	clause:  "Lifecycle, Shutdown: a client closes stdin, then sends SIGTERM. From 2026-07-28 a server SHOULD exit at the end of stdin.",
	fix:     "Exit when stdin ends, even with timers or pools alive. On SIGTERM, close open event streams: they never end by themselves.",
	warnsIf: always,
	new:     func(l *ledger) check { return &exitsWhenAsked{base: base{ledger: l}, asked: map[int64]journal.Event{}} },
}, func(k *trail) results.Check {
	e := k.last(journal.Trial)
	if e.Outcome != journal.OK {
		return k.accuse(fmt.Sprintf("it was still running %s after %s", text.Duration(e.Probe.Took), e.Probe.Sent), e)
	}
	return pass("it exited %s after %s", text.Duration(e.Probe.Took), e.Probe.Sent)
})

type exitsWhenAsked struct {
	base
	// asked has the end of stdin of each process that was idle then.
	asked              map[int64]journal.Event
	signalled, working journal.Event
	obeyed             int64
	heedsEOF           bool
}

// beforeSigterm is a little less than the pool waits between closing stdin and SIGTERM.
const beforeSigterm = 950 * time.Millisecond

func (k *exitsWhenAsked) observe(e *journal.Event, c *call) {
	switch u := k.upstreams[e.Upstream]; {
	case e.Kind == journal.Request && e.Method == "EOF" && u.onWire == 0:
		k.asked[e.Session] = *e
	case e.Kind == journal.SessionEnded && k.asked[e.Session].Kind != "":
		eof := k.asked[e.Session]
		if delete(k.asked, e.Session); e.At-eof.At < beforeSigterm {
			k.obeyed, k.heedsEOF = k.obeyed+1, true
		} else if !k.heedsEOF {
			k.flagSlow(eof.At, e.At, "it was still running "+text.Duration(time.Second)+" after the end of stdin", eof, *e)
		}
	case e.Kind == journal.Terminating:
		k.signalled = *e
	case e.Kind == journal.Reply && c != nil && c.sent.At < k.signalled.At:
		k.working = *e
	case e.Kind == journal.Terminated && e.Outcome == journal.OK:
		k.obeyed++
	// One that still had calls to finish was right to stay.
	case e.Kind == journal.Terminated && cmp.Or(k.working.At, k.signalled.At) < e.At-time.Second && !k.stillHas(u):
		k.flagSlow(k.signalled.At, e.At, "it was still running "+text.Duration(e.At-k.signalled.At)+" after SIGTERM", k.signalled, *e)
	}
}

// stillHas reports whether a call from before the signal is unanswered.
func (k *exitsWhenAsked) stillHas(u *upstream) bool {
	for _, c := range k.calls {
		if c.upstream == u && c.onWire() > 0 && c.sent.At < k.signalled.At {
			return true
		}
	}
	return false
}

func (k *exitsWhenAsked) conclude() results.Check {
	if k.obeyed == 0 {
		return skipped("it was not asked to exit")
	}
	return pass("it exited when asked, %s", text.Count(k.obeyed, "time"))
}
