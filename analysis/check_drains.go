package analysis

import (
	"fmt"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

type drainsOnShutdown struct {
	base
	drained int64
}

var drainsOnShutdownCheck = definition{
	name:       "drains-on-shutdown",
	rule:       "Calls in flight at a shutdown finish.",
	note:       "A call that another fault or the server failed does not count.",
	harm:       "Every stop fails the calls in flight, whose callers cannot know whether they ran.",
	fix:        "Wait for running calls before closing.",
	judges:     results.Client,
	provokedBy: journal.StopsClient,
	new:        func(l *ledger) check { return &drainsOnShutdown{base: base{ledger: l}} },
}

func (k *drainsOnShutdown) observe(e *journal.Event, _ *call) {
	if e.Kind == journal.ShutdownBegan {
		for _, c := range k.calls {
			c.draining = c.onWire() == 1
		}
	}
}

func (k *drainsOnShutdown) callClosed(c *call) {
	switch {
	case !c.draining || c.outcome == journal.Cancelled:
	case c.outcome == journal.OK:
		k.drained++
	case c.upstream.struck.overlaps(c.started, c.ended+spanGap), c.reply.Outcome == journal.Stale,
		c.outcome == journal.TimedOut && c.reply.Outcome != journal.OK && !k.Foreign,
		c.outcome == journal.TimedOut && c.reply.Outcome == journal.OK && c.ended-c.reply.At < k.grace(),
		c.reply.Outcome == journal.Unauthorized, c.reply.Outcome == journal.Errored && c.outcome == journal.Errored:
	default:
		k.flagFailure(c, fmt.Sprintf("call %d was in flight at the shutdown, and failed with %s", c.id, quote(c)))
	}
}

func (k *drainsOnShutdown) conclude() results.Check {
	if verdict, ok := k.faults.unjudged("shutdown", journal.StopsClient); ok {
		return verdict
	}
	if k.drained == 0 {
		return inconclusive("no call was in flight at the shutdown and left alone by other faults")
	}
	return pass("%s in flight at a shutdown finished", text.Count(k.drained, "call"))
}
