package analysis

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

// everyCallEnds needs calls that were cut off. Without them a timeout ends any call, and it could not fail.
type everyCallEnds struct {
	base
	cut, midStream int64
	slowest        time.Duration
}

var everyCallEndsCheck = definition{
	name: "every-call-ends",
	rule: "No call is left to its timeout once its reply can no longer come.",
	note: "It fails for a call that never returns, or that times out: a grace after its reply was lost, and after any `retry` that the stream asked for; while " +
		"later calls succeed and the server does not have it, unless the client keeps others waiting too; or in a client that had stopped, so that for the last " +
		"half of the wait no server had a request, with no fault, 429 or 503 to explain it.",
	harm:   "An agent waits out its whole timeout for a reply that cannot come.",
	fix:    "Fail the waiting calls when their stream or process ends.",
	judges: results.Client,
	new:    func(l *ledger) check { return &everyCallEnds{base: base{ledger: l}} },
}

func (k *everyCallEnds) observe(e *journal.Event, _ *call) {
	if e.Kind != journal.LoadEnded {
		return
	}
	for _, id := range slices.Sorted(maps.Keys(k.calls)) {
		if c := k.calls[id]; c.outcome == "" {
			k.flagSlow(c.started, e.At, fmt.Sprintf("call %d never returned, not even at its timeout", c.id), c.history...)
		}
	}
}

func (k *everyCallEnds) callClosed(c *call) {
	if c.reply.Text == journal.Resumable {
		return
	}
	lost := c.open == 0 && c.reply.Outcome == journal.Lost && c.reply.At <= c.ended
	waited := c.ended - c.reply.At
	switch {
	// The server asked for a pause, in N, before the stream is resumed.
	case c.outcome == journal.TimedOut && lost && c.reply.N > 0 && waited < time.Duration(c.reply.N)+k.grace():
	case c.outcome == journal.TimedOut && lost && waited >= k.grace() && (!c.idempotent || c.overtaken):
		k.flagSlow(c.reply.At, c.ended, fmt.Sprintf("call %d waited %s more, until its timeout, after its reply was lost", c.id, text.Duration(waited)), c.history...)
	// One that was answered only after its timeout was slow, not forgotten.
	case c.outcome == journal.TimedOut && c.open == 0 && c.reply.At <= c.ended && c.reply.Outcome != journal.HungUp && c.overtaken:
		k.flagSlow(c.started, c.ended, fmt.Sprintf("call %d was left to its timeout while later calls succeeded, and the server did not have it", c.id), c.history...)
	case k.abandoned(c):
		k.flagSlow(c.started, c.ended, fmt.Sprintf("call %d was left to its timeout, and for its last %s the client asked the server for nothing",
			c.id, text.Duration(c.ignored)), c.history...)
	case lost && c.outcome != journal.TimedOut && c.outcome != journal.Cancelled:
		k.cut++
		k.slowest = max(k.slowest, waited)
		for _, e := range c.history {
			if e.Kind == journal.StreamOpened {
				k.midStream++
				break
			}
		}
	case c.requests-c.unrun > 1 && c.outcome != journal.TimedOut && c.outcome != journal.Cancelled:
		// It was cut off, sent again, and ended.
		k.cut++
	}
}

// abandoned is true of a call that timed out in a client which had stopped: the
// upstream did not have it, nothing was ahead of it, and no fault was in the way.
func (l *ledger) abandoned(c *call) bool {
	if c.outcome != journal.TimedOut || c.open > 0 || c.reply.At > c.ended || c.draining || l.Foreign && l.stopping() {
		return false
	}
	switch c.reply.Outcome {
	case journal.HungUp, journal.Deferred, journal.InputRequired:
		return false
	}
	patience := max(l.grace(), (c.ended-c.started)/2)
	// A call that met a fault may be waiting to try again.
	if l.disturbed(c.upstream, c.started, c.ended) {
		patience = max(patience, l.bound(c.upstream))
	}
	return c.ignored >= patience && !slices.ContainsFunc(l.upstreams, func(u *upstream) bool {
		return l.disturbed(u, c.ended-patience, c.ended) || u.backlogged.overlaps(c.started, c.ended+linger)
	})
}

func (k *everyCallEnds) conclude() results.Check {
	if k.cut > 0 {
		return pass("%s cut off (%s in mid-stream); the slowest ended %s later",
			text.Count(k.cut, "call"), text.Number(k.midStream), text.Duration(k.slowest))
	}
	return k.noCallCut()
}

// cutOnTheWire is true once a fault has cut calls off that did not rely on a restart to do so.
func (log *faultLog) cutOnTheWire() bool {
	for effects := range log.hit {
		if effects.Has(journal.CutsCalls) && !effects.Has(journal.Restarts) {
			return true
		}
	}
	return false
}

// noCallCut is the verdict of a check that needs a call to have been cut off, when none was.
func (l *ledger) noCallCut() results.Check {
	if verdict, ok := l.faults.unjudged("fault that cuts calls off", journal.CutsCalls); ok {
		return verdict
	}
	if !l.upstreams[0].BuiltIn && l.wire.Processes == 0 && !l.faults.cutOnTheWire() {
		return skipped("the restart command cut no call off")
	}
	return inconclusive("the faults cut off no call that had time left to end in")
}
