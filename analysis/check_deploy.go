package analysis

import (
	"fmt"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

var deployLosesNothingCheck = definition{
	name:    "deploy-loses-nothing",
	rule:    "No call fails because of a deploy.",
	judges:  results.Server,
	harm:    "Whoever has a call under way at a release gets an error, and cannot tell whether the tool ran.",
	fix:     "Take a replica out of rotation before it is stopped. On SIGTERM, finish the calls in flight, end the listening streams, and then exit.",
	applies: func(s Setup) bool { return s.Planned.Has(journal.Deploys) },
	new:     func(l *ledger) check { return &deployLosesNothing{base: base{ledger: l}} },
}

type deployLosesNothing struct {
	base
	// served counts the calls that succeeded during a deploy, and resent those of them that were cut off first.
	served, resent int64
	// excused counts those that failed for a cause that is not the deploy.
	excused int64
}

// during reports whether a fault with any of the effects touched the call.
func (c *call) during(effects, but journal.Effects) bool {
	for _, f := range c.upstream.costs.recent {
		if f.began.Effects.Has(effects) && !f.began.Effects.Has(but) && f.began.At <= c.ended && f.touches(c) {
			return true
		}
	}
	return false
}

func (k *deployLosesNothing) callClosed(c *call) {
	const spoiling = journal.Disrupts | journal.StopsClient
	switch {
	case !c.during(journal.Deploys, 0) || c.outcome == journal.Cancelled:
	case c.outcome == journal.OK:
		k.served++
		if c.requests-c.unrun > 1 {
			k.resent++
		}
	case c.lostTo == nil || c.during(spoiling, journal.Deploys):
		k.excused++
	case c.outcome == journal.TimedOut:
		k.flagSlow(c.started, c.ended, fmt.Sprintf("call %d was never answered", c.id), c.history...)
	default:
		k.flag(fmt.Sprintf("call %d was lost: %s", c.id, quote(c)), c.history...)
	}
}

func (k *deployLosesNothing) conclude() results.Check {
	if verdict, ok := k.faults.unjudged("deploy", journal.Deploys); ok {
		return verdict
	}
	if k.served == 0 || k.excused > k.served {
		return inconclusive("too few calls could be judged: %s succeeded, and %s failed for other causes", text.Number(k.served), text.Number(k.excused))
	}
	var sessions int64
	for _, f := range k.faults.kept {
		if f.began.Effects.Has(journal.Deploys) {
			sessions += f.lostSessions
		}
	}
	summary := fmt.Sprintf("%s during and after %s, and none lost", text.Count(k.served, "call"), text.Count(k.faults.hit.with(journal.Deploys), "deploy"))
	if sessions > 0 {
		summary += fmt.Sprintf("; %s lost, which many clients do not renew", text.Count(sessions, "session"))
	}
	if k.resent > 0 {
		summary += fmt.Sprintf("; %s succeeded only when sent again", text.Number(k.resent))
	}
	if k.excused > 0 {
		summary += fmt.Sprintf("; %s failed for other causes", text.Number(k.excused))
	}
	return pass("%s", summary)
}
