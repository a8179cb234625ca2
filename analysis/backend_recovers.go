package analysis

import (
	"fmt"
	"maps"
	"slices"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

var backendRecoversCheck = definition{
	name:    "backend-recovers",
	rule:    "Tools that do not use a failed backend go on working, and its own work again within 60 s of its return.",
	harm:    "A moment's outage of the backend lasts until somebody restarts the server.",
	fix:     "Connect again after a failure, keep no error in a cache, and do not block other calls while one waits.",
	judges:  results.Server,
	applies: func(s Setup) bool { return s.Planned.Has(journal.FailsBackend) },
	new:     func(l *ledger) check { return &backendRecovers{base: base{ledger: l}} },
}

// backendRecovers judges the faults under load. The bound is the run's.
type backendRecovers struct {
	base
	condemned *fault
}

func (k *backendRecovers) observe(e *journal.Event, c *call) {
	if e.Kind != journal.CallEnded || c == nil || !c.failed() {
		return
	}
	for _, f := range c.upstream.healing.open {
		late := c.started > f.ended.At && c.ended > f.ended.At+k.RecoverWithin
		if late && f.recovery == nil && f.hurt[c.operation()] && c.upstream.healing.active == 0 && k.condemned != f {
			k.condemned = f
			k.flagSlow(f.ended.At, c.ended, fmt.Sprintf("%s after the %s ended, %s still fails with %s",
				text.Duration(c.ended-f.ended.At), f.began.Fault, c.operation(), quote(c)), c.history...)
		}
	}
}

func (k *backendRecovers) conclude() results.Check {
	var judged int
	var slowest float64
	for _, f := range k.faults.kept {
		switch {
		case !f.began.Effects.Has(journal.FailsBackend) || f.ended.Outcome != journal.OK:
		case f == k.condemned:
			return results.Check{Verdict: results.Inconclusive, Summary: "calls still failed after the " + f.began.Fault, Tools: slices.Sorted(maps.Keys(f.hurt))}
		case f.recovery == nil:
			return inconclusive("no call that the %s at %s had failed succeeded again before the load ended", f.began.Fault, k.when(f.began.At))
		default:
			judged, slowest = judged+1, max(slowest, *f.recovery)
		}
	}
	if judged == 0 {
		return inconclusive("every backend fault missed")
	}
	return pass("%s; the slowest recovery took %s (bound %s)", text.Count(judged, "fault"), text.Millis(slowest), k.RecoverWithin)
}
