package analysis

import (
	"time"

	"github.com/mcpquake/mcpquake/results/journal"
)

// call joins what the driver and the tap saw of one call.
type call struct {
	id       int64
	upstream *upstream
	user     *user
	// userIndex and grant are whose call it is, and their newest grant when it began.
	userIndex, grant int
	idempotent       bool

	started, cancelled, ended time.Duration
	outcome                   journal.Outcome
	text                      string
	echo                      int64
	// stepFailed is true if it ended its journey, which a reply that is sound on the wire can do too.
	stepFailed bool
	// overtaken is true if, before it ended, a call that began well after it had succeeded.
	overtaken bool
	// ignored is how long before its end the client had last asked any upstream for anything.
	ignored time.Duration
	// draining is true if the upstream had it when a shutdown began.
	draining bool
	// lostTo is the fault that its failure is charged to, if any.
	lostTo *fault

	// requests counts its deliveries; unrun those that were refused; open those not yet answered.
	requests, unrun, open int
	// staleSessions counts the different dead sessions that it was sent on.
	staleSessions int
	// sent and reply are its last Request and Reply.
	sent, reply journal.Event
	session     *session
	history     []journal.Event
}

// historyLimit keeps a call that is retried without end from growing.
const historyLimit = 10

func (l *ledger) enterCall(u *upstream, e *journal.Event) *call {
	if e.Call == 0 {
		return nil
	}
	c := l.calls[e.Call]
	if e.Kind == journal.CallStarted {
		c = l.openCall(u, e)
	}
	if c == nil {
		return nil
	}
	c.history = append(c.history[:min(len(c.history), historyLimit-1)], *e)
	wasOnWire := c.onWire()
	switch e.Kind {
	case journal.CallCancelled:
		c.cancelled = e.At
		l.cancelledInFlight += wasOnWire
	case journal.Request:
		// A client that is slow to take calls in, as one short of CPU is, need not take them in order.
		if due := c.started + l.lead(); c.requests == 0 && e.At > due && c.outcome == "" && !l.disturbed(c.upstream, c.started, due) {
			c.upstream.backlogged.add(c.started, e.At)
		}
		c.requests++
		c.open++
		c.sent = *e
	case journal.Resumed:
		c.open++
	case journal.Reply:
		c.open--
		if neverRan(e) {
			c.unrun++
		}
		if e.Outcome == journal.Stale && (c.reply.Outcome != journal.Stale || c.reply.Session != e.Session) {
			c.staleSessions++
		}
		c.reply = *e
	case journal.CallEnded:
		l.endCall(c, e)
	}
	c.upstream.onWire += c.onWire() - wasOnWire
	c.user.onWire += c.onWire() - wasOnWire
	return c
}

func (c *call) onWire() int64 {
	if c.open > 0 && c.outcome == "" {
		return 1
	}
	return 0
}

func (c *call) failed() bool { return c.outcome != journal.OK && c.outcome != journal.Cancelled }

// succeeded is as the arm counts it: the call did what its step expects, which may be to be refused.
func (c *call) succeeded() bool {
	return !c.stepFailed && (c.outcome == journal.OK || c.outcome != journal.Cancelled && c.history[0].Text == journal.ToBeRefused)
}

// neverRan is true of a reply which tells the client that its request was not carried out, and so may be sent again.
func neverRan(e *journal.Event) bool {
	switch e.Outcome {
	case journal.Stale, journal.Unauthorized, journal.Rejected, journal.InputRequired:
		return true
	}
	return e.Status/100 == 4 || e.Status == 503
}

func (l *ledger) openCall(u *upstream, e *journal.Event) *call {
	var c *call
	if n := len(l.spare); n > 0 {
		c, l.spare = l.spare[n-1], l.spare[:n-1]
	} else {
		c = &call{history: make([]journal.Event, 0, 5)}
	}
	who := u.user(e.User)
	*c = call{id: e.Call, upstream: u, user: who, userIndex: e.User, grant: who.grant,
		idempotent: e.N == 1, started: e.At, history: c.history[:0]}
	l.calls[e.Call] = c
	u.inFlight++
	who.inFlight++
	u.healing.attempt(c)
	return c
}

// lead is the head start that a call must have had, for a later one's success to show that it was passed over.
func (l *ledger) lead() time.Duration { return max(l.grace(), l.Timeout/3) }

func (l *ledger) endCall(c *call, e *journal.Event) {
	c.ended, c.outcome, c.text, c.echo = e.At, e.Outcome, e.Text, e.Echo
	c.stepFailed = e.N == journal.StepFailed
	c.upstream.inFlight--
	c.user.inFlight--
	c.upstream.drain.callEnded(c)
	c.ignored = l.activity.idleFor(c)
	c.overtaken = c.user.newestOK > max(c.started, c.reply.At)+l.lead() &&
		!c.upstream.backlogged.overlaps(c.started, c.ended)
	if c.outcome == journal.OK && !c.preliminary() {
		c.user.newestOK = max(c.user.newestOK, c.started, 1)
		l.heal(c)
	}
}

// spareLimit bounds the records kept for reuse after a burst of failures.
const spareLimit = 4096

func (l *ledger) closeCall(c *call) {
	if !c.succeeded() && c.outcome != journal.Cancelled {
		l.bookFailure(c)
	}
	l.onCallClosed(c)
	delete(l.calls, c.id)
	if c.session != nil {
		c.session.calls--
	}
	if len(l.spare) < spareLimit {
		l.spare = append(l.spare, c)
	}
}

// activity follows the client's requests, to tell a client that has stopped from one that waits its turn.
type activity struct {
	// open counts the requests that an upstream has yet to answer, and last is when one was last sent or answered.
	open int
	last time.Duration
	// toldToWait is true if the latest answer asked the client to back off.
	toldToWait bool
}

func (a *activity) enter(e *journal.Event) {
	// Notifications, pings and streams that stay open go on in a client that serves no call.
	if e.RPC == 0 && e.Call == 0 && e.Method != initialize || e.Method == cancelled || e.Method == "ping" || e.Method == "subscriptions/listen" {
		return
	}
	switch e.Kind {
	case journal.Request, journal.Resumed:
		a.open, a.last = a.open+1, e.At
	case journal.Reply:
		a.open, a.last, a.toldToWait = max(a.open-1, 0), e.At, e.Status == 429 || e.Status == 503
	}
}

func (a *activity) idleFor(c *call) time.Duration {
	if a.open > 0 || a.toldToWait {
		return 0
	}
	return c.ended - max(a.last, c.started)
}
