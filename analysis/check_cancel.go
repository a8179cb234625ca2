package analysis

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

const (
	// promptly is generous because the scheduler of a loaded machine is part of the time.
	promptly = 2 * time.Second
	// relaying is the time that a foreign subject gets to pass a cancellation on before the reply makes it moot.
	relaying = 400 * time.Millisecond
	// noticeWait is how long after a call's end its cancellation may still arrive.
	noticeWait = 10 * time.Second
)

type cancelIsolated struct {
	base
	// notices holds when each cancellation was seen; debts the calls that still owe one.
	notices map[requestID]time.Duration
	debts   map[requestID][]journal.Event
	// recentCancels is when contexts were being cancelled.
	recentCancels spans

	queued, connecting, heard, unheard int64
	slowest                            time.Duration
}

type requestID struct {
	key     key
	session int64
	rpc     uint32
}

var cancelIsolatedCheck = definition{
	name: "cancel-isolated",
	rule: "A cancelled call returns promptly, the server hears of it, and other calls go on.",
	note: "The call must return in 2 s. If the server still has it 100 ms later (audited: 400 ms), it must be told in 10 s; on 2026-07-28 over HTTP, by hanging " +
		"up. An audited program fails only if at least two notices, and most, are missing. No other call may fail without cause within 400 ms, and no shared " +
		"handshake be aborted: to provoke that, the first call of each new HTTP user or token is cancelled 15 ms in.",
	harm:       "Work that nobody wants goes on, or one user's cancellation fails the calls of others.",
	fix:        "Tell the server, and keep the shared handshake off any one caller's context.",
	judges:     results.Client,
	provokedBy: journal.CancelsCalls,
	new: func(l *ledger) check {
		return &cancelIsolated{base: base{ledger: l}, notices: map[requestID]time.Duration{}, debts: map[requestID][]journal.Event{}}
	},
}

// idOf leaves the grant out: a notice may carry a newer token than its request did.
func idOf(e *journal.Event) requestID {
	return requestID{key{upstream: e.Upstream, user: e.User}, e.Session, e.RPC}
}

func (k *cancelIsolated) observe(e *journal.Event, c *call) {
	switch {
	case e.Kind == journal.CallCancelled && c != nil && c.outcome == "":
		k.recentCancels.add(e.At, e.At)
		switch {
		case c.open > 0: // The ledger counts these.
		case c.upstream.shaking > 0:
			k.connecting++
		default:
			k.queued++
		}
	case e.Kind == journal.Request && e.Method == cancelled:
		k.notices[idOf(e)] = e.At
		if history, owed := k.debts[idOf(e)]; owed && !slices.ContainsFunc(history, cancelledByHangingUp) {
			delete(k.debts, idOf(e))
			k.heard++
		}
	case e.Kind == journal.Reply && e.Method == initialize && e.Outcome == journal.HungUp:
		u := k.upstreams[e.Upstream]
		if k.Policy != PerCall && k.loading && k.recentCancels.overlaps(e.At-relaying, e.At) &&
			!k.disturbed(u, e.At-noticing, e.At) && u.healing.active <= k.faults.under(journal.CancelsCalls|journal.ChangesTokens) {
			k.flagSlow(e.At-linger, e.At, "a cancelled call took the shared handshake down with it", *e)
		}
	case e.Kind == journal.ArmEnded && k.finished:
		k.collect(e.At + noticeWait)
	}
}

func (k *cancelIsolated) callClosed(c *call) {
	if c.cancelled == 0 || c.cancelled > c.ended {
		if c.failed() && k.recentCancels.overlaps(c.ended-relaying, c.ended) && k.needless(c) != "" && c.staleSessions == 0 {
			k.flagFailure(c, fmt.Sprintf("call %d was not cancelled, but failed with %s when others were", c.id, quote(c)))
		}
		return
	}
	took := c.ended - c.cancelled
	k.slowest = max(k.slowest, took)
	if took > promptly {
		k.flagSlow(c.cancelled, c.ended, fmt.Sprintf("call %d returned %s after it was cancelled", c.id, text.Duration(took)), c.history...)
	}
	_, noticed := k.notices[idOf(&c.sent)]
	if cancelledByHangingUp(c.sent) {
		noticed = c.reply.Outcome == journal.HungUp
	}
	if c.requests > 0 && noticed {
		k.heard++
	} else if k.owesNotice(c) {
		k.debts[idOf(&c.sent)] = append([]journal.Event(nil), c.history...)
	}
}

// cancelledByHangingUp is true of a request over HTTP without sessions. There a
// notification may reach another replica, and only closing the stream cancels.
func cancelledByHangingUp(e journal.Event) bool { return e.Kind == journal.Request && e.Text == modern }

// owesNotice is true if the upstream was still working on the call well after it was cancelled, and could be reached.
func (k *cancelIsolated) owesNotice(c *call) bool {
	patience := relaying / 4
	if k.Foreign {
		// A notice may overtake its request on the way to the subject, which then rightly ignores it.
		if c.sent.At > c.cancelled {
			return false
		}
		patience = relaying
	}
	unanswered := c.open > 0 || c.reply.Outcome == journal.HungUp || c.reply.At > c.cancelled+patience && c.reply.Outcome == journal.OK
	sessionHeld := c.session == nil || !c.session.gone() || c.session.goneAt > c.cancelled+relaying
	return c.requests > 0 && unanswered && sessionHeld && !k.disturbed(c.upstream, c.cancelled-noticing, c.cancelled+relaying)
}

func (k *cancelIsolated) tick() {
	k.collect(k.now)
	maps.DeleteFunc(k.notices, func(_ requestID, at time.Duration) bool { return at+noticeWait < k.now })
}

// collect gives up on the notices that are overdue at the given time.
func (k *cancelIsolated) collect(now time.Duration) {
	var overdue [][]journal.Event
	for id, history := range k.debts {
		if history[len(history)-1].At+noticeWait < now {
			overdue = append(overdue, history)
			delete(k.debts, id)
		}
	}
	slices.SortFunc(overdue, func(a, b []journal.Event) int { return cmp.Compare(a[0].Call, b[0].Call) })
	for _, history := range overdue {
		last, how := history[len(history)-1], "the server was never told"
		if slices.ContainsFunc(history, cancelledByHangingUp) {
			how = "its stream was left open; on " + modern + " only closing it cancels"
		}
		// A foreign subject's queue may let a reply overtake a few notices, so it fails only if most are missing.
		if k.unheard++; !k.Foreign || k.unheard >= 2 && k.unheard > k.heard {
			k.flagSlow(last.At-relaying, last.At+linger, fmt.Sprintf("call %d was cancelled, and %s", last.Call, how), history...)
		}
	}
}

func (k *cancelIsolated) conclude() results.Check {
	if verdict, ok := k.faults.unjudged("cancel", journal.CancelsCalls); ok {
		return verdict
	}
	total := k.queued + k.connecting + k.cancelledInFlight
	if k.heard == 0 || k.unheard > k.heard {
		return inconclusive("%s cancelled, but too few while the server had them", text.Count(total, "call"))
	}
	return pass("%s cancelled (%s in flight, %s connecting, %s waiting); the server heard of %s; the slowest returned in %s",
		text.Number(total), text.Number(k.cancelledInFlight), text.Number(k.connecting), text.Number(k.queued), text.Number(k.heard), text.Duration(k.slowest))
}
