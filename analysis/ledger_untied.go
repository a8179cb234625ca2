package analysis

import "github.com/mcpquake/mcpquake/results/journal"

// untied follows the requests that the wire ties to no call: handshakes, lists, prompts and pings.
type untied struct {
	// failed is when the upstream failed one, and unanswered when the client gave up on one.
	failed, unanswered spans
	// cut is when it refused or dropped a connection, or its process ended.
	cut spans
	// status is that of the latest which failed.
	status int
}

func (u *untied) enter(e *journal.Event) {
	ended := e.Kind == journal.ServerExited || e.Kind == journal.SessionEnded && e.Outcome == journal.Lost
	u.cut.addIf(ended || e.Kind == journal.ConnRefused || e.Kind == journal.ConnDropped && e.Outcome != journal.OK, e.At)
	// An older server's refusal of server/discover is part of a sound handshake.
	if e.Kind != journal.Reply || e.RPC == 0 || e.Text == journal.Injected || e.Method == discover {
		return
	}
	if e.Outcome == journal.Errored || e.Outcome == journal.Lost || e.Outcome == journal.Unauthorized {
		u.failed.add(e.At, e.At)
		u.status = e.Status
	}
	u.unanswered.addIf(e.Outcome == journal.HungUp, e.At)
}

// failedUntied is true of a call of our own client that shows on the wire only as such a request, which the upstream failed.
func (l *ledger) failedUntied(c *call) bool {
	u := &c.upstream.untied
	return !l.Foreign && c.requests == 0 && (u.failed.overlaps(c.started, c.ended+spanGap) ||
		c.outcome == journal.TimedOut && u.unanswered.overlaps(c.ended-noticing, c.ended+noticing))
}
