package analysis

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/mcpquake/mcpquake/results/journal"
)

// bookkeeper enters the journal's calls in the books.
type bookkeeper struct {
	books
	// faulted runs from the start of a fault until calls succeed again.
	faulted spans
	// timeouts stay open to doubt, since a stall is known only once it is over.
	timeouts []timeouts
}

// timeouts are calls of one operation, booked alike, that the same stalls would explain.
type timeouts struct {
	window
	tally *tally
	as    journal.Failure
	calls int64
}

// bookSuccess is called as the call ends. The failures that linger are then older, and a silence begins anew.
func (l *ledger) bookSuccess(c *call) {
	k := &l.bookkeeper
	a := k.of(c.history[0].Method)
	a.ok, a.slowest = a.ok+1, max(a.slowest, c.ended-c.started)
	if l.nearFault(c, 0) {
		a.nearFault++
	}
	if !c.preliminary() {
		k.silence = silence{since: c.ended - l.loadBegan, served: k.silence.served + 1}
	}
}

// bookFailure is called once the wire has had its say.
func (l *ledger) bookFailure(c *call) {
	k := &l.bookkeeper
	how := l.failureOf(c)
	a := k.of(c.history[0].Method)
	if c.outcome == journal.TimedOut && how != journal.Faulted {
		how = l.bookTimeout(a, how, c.started, c.ended)
	}
	a.fail(how, func() (string, []string) {
		return c.text, []string{fmt.Sprintf("sent  %s, %s into the load", cmp.Or(c.sent.Method, c.history[0].Method), l.when(c.started)), "got   " + quote(c)}
	})
	if how == journal.Faulted || how == journal.Mishandled || how == journal.Starved {
		return
	}
	if c.started-l.loadBegan > k.silence.since {
		k.silence.failed, k.silence.until = k.silence.failed+1, c.ended-l.loadBegan
	}
}

// bookTimeout returns how to book it for now.
func (l *ledger) bookTimeout(a *tally, how journal.Failure, from, to time.Duration) journal.Failure {
	k, w := &l.bookkeeper, windowOf(from, to)
	if w.explainedBy(&l.stalls) {
		return journal.Starved
	}
	i := slices.IndexFunc(k.timeouts, func(t timeouts) bool { return t.tally == a && t.as == how && t.like(w) })
	if i < 0 {
		k.timeouts = append(k.timeouts[max(0, len(k.timeouts)+1-slowKept):], timeouts{w, a, how, 0})
		i = len(k.timeouts) - 1
	}
	k.timeouts[i].calls++
	return how
}

// reconsider gives this machine the timeouts that the stalls now explain.
func (k *bookkeeper) reconsider(stalls *spans) {
	k.timeouts = slices.DeleteFunc(k.timeouts, func(t timeouts) bool {
		if !t.explainedBy(stalls) {
			return false
		}
		t.tally.failed[t.as] -= t.calls
		t.tally.failed[journal.Starved] += t.calls
		k.silence.failed = max(k.silence.failed-t.calls, 0)
		return true
	})
}

// nearFault is true of a call that began before the recovery from a fault, or within after of it.
// A fault can also take what an agent's earlier steps had made.
func (l *ledger) nearFault(c *call, after time.Duration) bool {
	since := c.started - after
	if a := l.agentOf(c); a != nil {
		since = min(since, a.began.At)
	}
	return l.bookkeeper.faulted.overlaps(since, c.ended)
}

// failureOf reads from the wire how a call failed.
func (l *ledger) failureOf(c *call) journal.Failure {
	u, timedOut := c.upstream, c.outcome == journal.TimedOut
	answered := c.open == 0 && c.reply.At <= c.ended && c.reply.Outcome != journal.Lost && c.reply.Outcome != journal.HungUp && c.requests > 0
	switch {
	case c.failed() && (l.needless(c) != "" || l.abandoned(c)):
		return journal.Mishandled
	case c.reply.Text == journal.Injected, c.draining, l.Foreign && l.stopping(), l.nearFault(c, 0), !answered && l.nearFault(c, noticing):
		return journal.Faulted
	case !c.failed(), answered && !timedOut && c.reply.Outcome != journal.OK:
		return journal.Refusal(c.reply.Status, c.text)
	case l.failedUntied(c) && timedOut:
		return journal.Late
	case l.failedUntied(c):
		return journal.Refusal(u.untied.status, c.text)
	case timedOut && (c.requests > 0 && c.ended-c.sent.At >= l.Timeout/2 || u.backlogged.overlaps(c.started, c.ended) && c.requests == 0):
		return journal.Late
	case c.reply.Outcome == journal.Lost, u.untied.cut.overlaps(c.started-noticing, c.ended+noticing):
		return journal.Cut
	case c.lostTo != nil:
		return journal.Faulted
	case timedOut && u.Stdio && l.Policy == PerCall && !l.Foreign:
		// It waited for its turn to start a server.
		return journal.Starved
	}
	return journal.Unexplained
}

// bookProbe enters a probe's call.
func (l *ledger) bookProbe(e *journal.Event) {
	a := l.bookkeeper.of(cmp.Or(e.Probe.Tool, moveOf(*e).Tool))
	how := journal.Refusal(e.Status, e.Text)
	// When another machine begins to refuse what it served, we may have used up a quota, whatever its words.
	if e.Probe.Outside && a.ok > 0 {
		how = journal.Throttled
	}
	switch e.Outcome {
	case journal.OK:
		a.ok, a.slowest = a.ok+1, max(a.slowest, e.Probe.Took)
		return
	case journal.TimedOut:
		how = l.bookTimeout(a, journal.Late, e.At-e.Probe.Took, e.At)
	case journal.Broken, journal.Lost:
		how = journal.Cut
	}
	a.fail(how, func() (string, []string) { return e.Text, exchanges(*e) })
}
