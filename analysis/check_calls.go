package analysis

import (
	"fmt"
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

func newEveryCallEnds(l *ledger) check { return &everyCallEnds{base: base{ledger: l}} }

func (k *everyCallEnds) observe(e *journal.Event, _ *call) {
	if e.Kind != journal.LoadEnded {
		return
	}
	for _, c := range k.calls {
		if c.outcome == "" {
			k.flagLate(fmt.Sprintf("call %d never returned, not even at its timeout", c.id), c.history...)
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
	case c.outcome == journal.TimedOut && lost && waited >= k.grace() && (!c.idempotent || c.overtaken):
		k.flagSlow(c.reply.At, c.ended, fmt.Sprintf("call %d waited %s more, until its timeout, after its reply was lost", c.id, text.Duration(waited)), c.history...)
	// One that was answered only after its timeout was slow, not forgotten.
	case c.outcome == journal.TimedOut && c.open == 0 && c.reply.At <= c.ended && c.reply.Outcome != journal.HungUp && c.overtaken:
		k.flagSlow(c.started, c.ended, fmt.Sprintf("call %d was left to its timeout while later calls succeeded, and the upstream did not have it", c.id), c.history...)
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

func (k *everyCallEnds) conclude() results.Check {
	if k.cut > 0 {
		return pass("%s cut off (%s in mid-stream); the slowest ended %s later",
			text.Count(k.cut, "call"), text.Number(k.midStream), text.Duration(k.slowest))
	}
	return k.noCallCut()
}

// noCallCut is the verdict of a check that needs a call to have been cut off, when none was.
func (l *ledger) noCallCut() results.Check {
	if verdict, ok := l.faults.unjudged("fault that cuts calls off", callCutting...); ok {
		return verdict
	}
	if !l.upstreams[0].BuiltIn && l.wire.Processes == 0 && l.faults.count(l.faults.hit, "reset", "blackhole") == 0 {
		return skipped("the restart command cut no call off")
	}
	return inconclusive("the faults cut off no call that had time left to end in")
}

type noNeedlessFailure struct {
	base
	judged, excused, renewed int64
}

func newNoNeedlessFailure(l *ledger) check { return &noNeedlessFailure{base: base{ledger: l}} }

func (k *noNeedlessFailure) callClosed(c *call) {
	k.judged++
	if !c.failed() {
		k.renewed += int64(min(c.staleSessions, 1))
	} else if why := k.needless(c); why != "" {
		k.flagFailure(c, fmt.Sprintf("call %d failed with %s, though %s", c.id, quote(c), why))
	} else {
		k.excused++
	}
}

// flagFailure allows for a starved machine where the wire does not show the cause:
// the call timed out, or never came.
func (b *base) flagFailure(c *call, what string) {
	if c.outcome == journal.TimedOut || c.requests == 0 {
		b.flagSlow(c.started-noticing, c.ended, what, c.history...)
	} else {
		b.flag(what, c.history...)
	}
}

// noticing is how long after a disturbance a client may still trip over it, as on a dead idle connection.
const noticing = 500 * time.Millisecond

// needless says why a failed call should have succeeded, or returns "" if it had cause.
func (l *ledger) needless(c *call) string {
	u := c.upstream
	struck := u.struck.overlaps(c.started, c.ended+spanGap)
	timedOut := c.outcome == journal.TimedOut
	switch {
	case c.draining, l.Foreign && u.unsettled.overlaps(c.ended, c.ended), l.Foreign && l.stopping():
		return ""
	case c.requests == 0:
		if timedOut && !c.overtaken || l.disturbed(u, c.started-noticing, c.ended+spanGap) {
			return ""
		}
		return "no fault was near and it never reached the upstream"
	case c.open > 0 || c.reply.Outcome == journal.HungUp || c.reply.At > c.ended:
		// A foreign client may have a timeout of its own.
		if timedOut || struck || l.Foreign && c.ended-c.sent.At >= time.Second {
			return ""
		}
		return "the upstream was still working on it"
	case c.session != nil && c.session.closed && c.session.closedAt < c.reply.At && c.reply.Outcome != journal.OK && !struck:
		return "all that happened is that the client closed its session"
	case c.reply.Outcome == journal.Stale:
		if c.staleSessions > 1 || u.struck.overlaps(c.reply.At, c.ended+spanGap) || u.unsettled.overlaps(c.ended, c.ended) && l.hostActed(c) ||
			timedOut && c.ended-c.reply.At < l.bound(u) && !c.overtaken {
			return ""
		}
		return "it only met a stale session, so it never ran"
	case c.reply.Outcome == journal.Unauthorized:
		if struck || c.requests > 1 || c.sent.Grant < c.user.grant || !u.BuiltIn || timedOut {
			return ""
		}
		return "its token only needed refreshing"
	case c.reply.Outcome == journal.OK:
		if struck || timedOut && c.ended-c.reply.At < l.grace() {
			return ""
		}
		return "the upstream had answered it"
	}
	return ""
}

// stopping is true once a shutdown has begun.
func (l *ledger) stopping() bool {
	for _, f := range l.faults.active {
		if f.began.Fault == "shutdown" {
			return true
		}
	}
	return l.faults.hit["shutdown"] > 0
}

// hostActed reports whether the host retired the call's entry, which then need not renew its session.
func (l *ledger) hostActed(c *call) bool { return c.session != nil && c.session.retired }

func (k *noNeedlessFailure) conclude() results.Check {
	if k.judged == 0 {
		return inconclusive("no call was made")
	}
	return pass("%s; %s failed with cause, and %s met a stale session and went on",
		text.Count(k.judged, "call"), text.Number(k.excused), text.Number(k.renewed))
}

// noDuplicateEffect counts deliveries at the tap, so it needs no help from the server.
type noDuplicateEffect struct {
	base
	cut, reissued int64
}

func newNoDuplicateEffect(l *ledger) check { return &noDuplicateEffect{base: base{ledger: l}} }

func (k *noDuplicateEffect) callClosed(c *call) {
	runs := c.requests - c.unrun
	switch {
	case c.idempotent && runs > 1, runs > 1 && k.Foreign && (c.sent.Text == modern || c.upstream.handshakes == 0):
		k.reissued++
	case runs > 1:
		k.flag(fmt.Sprintf("call %d reached the upstream %d times", c.id, runs), c.history...)
	case c.reply.Outcome == journal.Lost && !c.idempotent && c.reply.Text != journal.Resumable:
		k.cut++
	}
}

func (k *noDuplicateEffect) conclude() results.Check {
	switch {
	case k.reissued > 0 && k.cut == 0:
		return skipped("%s sent again, as an idempotent call or revision %s allows", text.Count(k.reissued, "call"), modern)
	case k.reissued > 0:
		return pass("%s cut off and not sent again; %s repeated where that is allowed", text.Count(k.cut, "call"), text.Number(k.reissued))
	case k.cut > 0:
		return pass("%s cut off, and none was sent again", text.Count(k.cut, "call"))
	}
	return k.noCallCut()
}

type noCrossedReply struct {
	base
	echoed, owned int64
}

func newNoCrossedReply(l *ledger) check { return &noCrossedReply{base: base{ledger: l}} }

func (k *noCrossedReply) observe(e *journal.Event, c *call) {
	if e.Kind != journal.Request || c == nil || k.Foreign || k.Users < 2 || !c.upstream.Identified || c.upstream.Stdio {
		return
	}
	k.owned++
	if e.User != c.userIndex {
		k.flag(fmt.Sprintf("call %d of user %d carried the token of user %d", c.id, c.userIndex, e.User), c.history...)
	} else if s := c.session; s != nil && s.opened.User != c.userIndex {
		k.flag(fmt.Sprintf("call %d of user %d went on the session of user %d", c.id, c.userIndex, s.opened.User), s.opened, *e)
	}
}

func (k *noCrossedReply) callClosed(c *call) {
	if c.outcome != journal.OK || c.echo == 0 {
		return
	}
	k.echoed++
	// A user's tool may rightly quote other calls, so there the test is what the upstream sent.
	if c.echo != c.id && (c.upstream.BuiltIn || c.reply.Outcome == journal.OK && c.reply.Echo != c.echo) {
		k.flag(fmt.Sprintf("call %d got the reply to call %d", c.id, c.echo), c.history...)
	}
}

func (k *noCrossedReply) conclude() results.Check {
	switch {
	case k.echoed > 0 && k.owned > 0:
		return pass("%s got their own reply, on their own user's session", text.Count(k.echoed, "call"))
	case k.echoed > 0:
		return pass("%s got their own reply", text.Count(k.echoed, "call"))
	case k.owned > 0:
		return pass("%s went on their own user's session; the tool echoes no id", text.Count(k.owned, "call"))
	}
	return skipped("no reply echoed its call; put {{id}} in an argument that the tool returns")
}

type drainsOnShutdown struct {
	base
	drained int64
}

func newDrainsOnShutdown(l *ledger) check { return &drainsOnShutdown{base: base{ledger: l}} }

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
	if verdict, ok := k.faults.unjudged("shutdown", "shutdown"); ok {
		return verdict
	}
	if k.drained == 0 {
		return inconclusive("no call was in flight at the shutdown and left alone by other faults")
	}
	return pass("%s in flight at a shutdown finished", text.Count(k.drained, "call"))
}
