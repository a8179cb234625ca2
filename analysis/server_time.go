package analysis

// This file judges what a server does while a call runs.

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

var cancelStopsWorkCheck = ofServer(definition{
	name:    "cancel-stops-work",
	rule:    "A call that is cancelled early gives no result at its usual time.",
	harm:    "Work that nobody wants goes on using the server and whatever it calls, and may still take effect.",
	clause:  "Cancellation: a receiver SHOULD stop processing the request, and not send a response.",
	fix:     "Pass the request's cancellation signal on to what the tool waits for. Without sessions, the notification cannot find its call.",
	warnsIf: always,
	new: func(l *ledger) check {
		return &cancelStopsWork{base: base{ledger: l}, quickest: map[string]time.Duration{}, early: map[sentRequest]*earlyCancel{}}
	},
}, func(k *trail) results.Check {
	switch e := k.last(journal.Trial); {
	case e.Outcome == journal.OK:
		return k.accuse("a call that was cancelled early ran to its result, "+text.Count(len(k.steps), "time"), e)
	case turnedAway(e):
		return k.unclear(e)
	}
	return pass("a call that was cancelled early gave no result")
})

type sentRequest struct {
	upstream int
	session  int64
	rpc      uint32
}

type earlyCancel struct {
	call int64
	// told is the cancellation as the server got it.
	told journal.Event
}

type cancelStopsWork struct {
	base
	// quickest is the least time that each operation has taken.
	quickest map[string]time.Duration
	early    map[sentRequest]*earlyCancel
	stopped  int64
}

// slowCall is the least that a call must take for a cancellation to be able to stop it.
const slowCall = 200 * time.Millisecond

func (k *cancelStopsWork) observe(e *journal.Event, c *call) {
	id := sentRequest{e.Upstream, e.Session, e.RPC}
	switch cancel := k.early[id]; {
	case e.Kind == journal.CallEnded && c != nil && c.outcome == journal.OK:
		took, name := c.ended-c.sent.At, c.history[0].Method
		k.quickest[name] = min(cmp.Or(k.quickest[name], took), took)
	case e.Kind == journal.CallCancelled && c != nil && c.onWire() > 0:
		// Over streamable HTTP the client hangs up, and so would not see a result.
		if usual := k.quickest[c.history[0].Method]; usual >= slowCall && e.At-c.sent.At < usual/2 && usual < linger && c.session != nil && c.session.multiplexed {
			k.early[sentRequest{e.Upstream, c.sent.Session, c.sent.RPC}] = &earlyCancel{call: c.id}
		}
	case cancel == nil:
	case e.Kind == journal.Request && e.Method == cancelled:
		cancel.told = *e
	case e.Kind == journal.Reply && c != nil && c.id == cancel.call && e.Outcome != journal.HungUp && e.Outcome != journal.Errored && e.Outcome != journal.Cancelled:
		if delete(k.early, id); e.Outcome == journal.OK && cancel.told.Kind != "" && e.At > cancel.told.At+slowCall/2 {
			k.flagSlow(cancel.told.At, e.At, "a call that was cancelled early ran to its result", c.sent, cancel.told, *e)
		}
	}
}

func (k *cancelStopsWork) callClosed(c *call) {
	id := sentRequest{c.sent.Upstream, c.sent.Session, c.sent.RPC}
	if cancel := k.early[id]; cancel != nil && cancel.call == c.id {
		if delete(k.early, id); cancel.told.Kind != "" && (!c.session.gone() || c.session.goneAt > c.sent.At+2*k.quickest[c.history[0].Method]) {
			k.stopped++
		}
	}
}

func (k *cancelStopsWork) conclude() results.Check {
	if k.stopped == 0 {
		return skipped("no slow call was cancelled early where its result could be seen")
	}
	return pass("%s cancelled early, and gave no result", text.Count(k.stopped, "call"))
}

var staysResponsiveCheck = ofServer(definition{
	name:    "stays-responsive",
	rule:    "One slow call does not hold up a ping or a list.",
	harm:    "Every client waits behind each slow call, and those that ping take the server for dead.",
	clause:  "Ping: the receiver MUST respond promptly.",
	fix:     "Do not block the event loop: await the slow part, or move it to a thread or a worker.",
	warnsIf: always,
}, func(k *trail) results.Check {
	e, idle := k.last(journal.Trial), k.last(journal.Control)
	switch held := e.Probe.Took - idle.Probe.Took; {
	case e.Outcome != journal.OK && e.Outcome != journal.TimedOut || idle.Outcome != journal.OK:
		return k.unclear(e)
	case !slices.ContainsFunc(k.all(journal.Trial), func(e journal.Event) bool { return e.Probe.Took-idle.Probe.Took < time.Duration(e.N)/2 }):
		return k.accuse(fmt.Sprintf("a light request waited %s behind a slow call", text.Duration(held)), e, idle)
	}
	return pass("in the middle of a slow call, a light request took %s", text.Duration(e.Probe.Took))
})
