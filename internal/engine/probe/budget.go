package probe

import (
	"time"

	"github.com/mcpquake/mcpquake/analysis"
)

// left is the time that the probes still have. The rest is for the load, which starts a server of its own.
func (p *prober) left() time.Duration {
	const forLoad = 7 * time.Second
	kept := forLoad + p.startup
	if p.sc.Front || len(p.sc.Only) > 0 {
		kept = 0
	}
	return time.Until(p.began.Add(p.sc.Budget - min(kept, p.sc.Budget/5)))
}

// until is when a part of the audit must end that may take that share of the budget.
func (p *prober) until(share float64) time.Time { return p.untilLeaving(share, 0) }

// untilLeaving keeps a further share for what follows. The fewer checks --only names, the more each gets.
func (p *prober) untilLeaving(share, kept float64) time.Time {
	if n := len(p.sc.Only); n > 0 {
		share *= max(1, 3/float64(n))
	}
	part := func(share float64) time.Duration { return time.Duration(share * float64(p.sc.Budget)) }
	// A measurement ends with a spell of idleness.
	forSpell := min(3*time.Second, part(0.05))
	return time.Now().Add(min(part(share), p.left()-forSpell-part(kept)))
}

// forChurn is the share that the measurements of tools must leave for those of sessions.
func (p *prober) forChurn() float64 {
	if p.overHTTP() != nil || p.ours() != nil || !p.wants(analysis.SessionsAreFreed) {
		return 0
	}
	return churnShare / 2
}
