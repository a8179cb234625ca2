package analysis

import (
	"fmt"
	"maps"
	"slices"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

// BackendRecovers is a check of a server.
const BackendRecovers journal.Check = "backend-recovers"

var backendRecoversCheck = onlyIf(func(s Setup) bool { return s.Probes || s.Planned.Has(journal.FailsBackend) }, ofServer(definition{
	name: string(BackendRecovers),
	rule: "Tools that do not use a failed backend go on working, and its own work again within 60 s of its return.",
	note: "That leaves time for a circuit breaker.",
	harm: "A moment's outage of the backend takes the whole server with it, or lasts until somebody restarts that.",
	fix:  "Connect again after a failure, keep no error in a cache, and do not block other calls while one waits.",
	new:  func(l *ledger) check { return &backendRecovers{base: base{ledger: l}} },
}, func(k *trail) results.Check {
	verdict := k.judgeBehind("tools worked again once their backend was back", func(e journal.Event, b *journal.Behind) (string, bool) {
		switch {
		case e.Outcome == journal.OK:
			return "", e.Probe.Step == journal.Aftermath
		// Our own calls may have used up a limit, or outlived a token.
		case e.Status == 401 || e.Status == 429 || b.Status != 429 && journal.Refusal(e.Status, e.Text) == journal.Throttled:
			return "", false
		case e.Probe.Step == journal.Bystander:
			return fmt.Sprintf("while %s waited for %s, a tool that does not use that stopped working", b.Tool, b.Host), true
		case e.Outcome == journal.Broken:
			return fmt.Sprintf("the server broke down under %s when %s", b.Tool, conductOf(b)), true
		}
		return fmt.Sprintf("%s had not worked again %s after %s for a moment", b.Tool, text.Duration(e.Probe.Took), conductOf(b)), true
	})
	// A wait that was cut short might not have ended.
	if verdict.Verdict == results.Pass && k.untried != nil && k.untried.Outcome == journal.TimedOut {
		return whyUntried(k.untried)
	}
	return verdict
}))

func onlyIf(also func(Setup) bool, d definition) definition {
	applies := d.applies
	d.applies = func(s Setup) bool { return applies(s) && also(s) }
	return d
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
