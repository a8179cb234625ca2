package analysis

import (
	"fmt"
	"time"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

type noNeedlessFailure struct {
	base
	judged, excused, renewed int64
}

var noNeedlessFailureCheck = definition{
	name: "no-needless-failure",
	rule: "A call fails only if a fault touched it or the server answered it with an error.",
	note: "A timeout while the server has the call is a cause too, and so is, for a call that was never sent, a fault in the 500 ms before. `latency`, `cancel`, " +
		"`rotate-token`, `expire-token`, `expire-session` and `reconfigure` are none: a call that only met a stale session never ran. An audited program may " +
		"drop calls at an expiry.",
	harm:   "Calls fail that the server would have answered.",
	fix:    "Do not close a connection or a session that other calls are using.",
	judges: results.Client,
	new:    func(l *ledger) check { return &noNeedlessFailure{base: base{ledger: l}} },
}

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
	var why string
	var excused bool
	switch {
	case c.draining, l.failedUntied(c), l.Foreign && u.unsettled.overlaps(c.ended, c.ended), l.Foreign && l.stopping():
		return ""
	case c.requests == 0:
		queued := timedOut && !c.overtaken && !l.abandoned(c)
		nearFault := l.disturbed(u, c.started-noticing, c.ended+spanGap)
		why, excused = "no fault was near and it never reached the server", queued || nearFault
	case c.open > 0 || c.reply.Outcome == journal.HungUp || c.reply.At > c.ended:
		ownTimeout := l.Foreign && c.ended-c.sent.At >= time.Second
		why, excused = "the server was still working on it", timedOut || struck || ownTimeout
	case c.session != nil && c.session.closed && c.session.closedAt < c.reply.At && c.reply.Outcome != journal.OK && !struck:
		why = "all that happened is that the client closed its session"
	case c.reply.Outcome == journal.Stale:
		renewalFailed := c.staleSessions > 1 || u.struck.overlaps(c.reply.At, c.ended+spanGap)
		// An entry that the host has replaced need not renew its session.
		retired := u.unsettled.overlaps(c.ended, c.ended) && c.session != nil && c.session.retired
		noTimeLeft := timedOut && c.ended-c.reply.At < l.bound(u) && !c.overtaken
		why, excused = "it only met a stale session, so it never ran", renewalFailed || retired || noTimeLeft
	case c.reply.Outcome == journal.Unauthorized:
		// Only the built-in server is known to take a refreshed token.
		refreshNoHelp := c.requests > 1 || c.sent.Grant < c.user.grant || !u.BuiltIn
		why, excused = "its token only needed refreshing", struck || timedOut || refreshNoHelp
	case c.reply.Outcome == journal.OK:
		answeredTooLate := timedOut && c.ended-c.reply.At < l.grace()
		why, excused = "the server had answered it", struck || answeredTooLate
	}
	if excused {
		return ""
	}
	return why
}

// stopping is true once a shutdown has begun.
func (l *ledger) stopping() bool {
	return l.faults.under(journal.StopsClient) > 0 || l.faults.hit.with(journal.StopsClient) > 0
}

func (k *noNeedlessFailure) conclude() results.Check {
	if k.hampered != "" {
		return inconclusive("%s", k.hampered)
	}
	if k.judged == 0 {
		return inconclusive("no call was made")
	}
	return pass("%s; %s failed with cause, and %s met a stale session and went on",
		text.Count(k.judged, "call"), text.Number(k.excused), text.Number(k.renewed))
}
