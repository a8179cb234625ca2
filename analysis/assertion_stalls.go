package analysis

import (
	"github.com/mcpquake/mcpquake/internal/base/hist"
	"github.com/mcpquake/mcpquake/results"
)

// stallsExplain reports whether an assertion that the value breaks might have
// held, had our own processes not been kept from running. part is the arm's calls that it is about.
func (a Assertion) stallsExplain(arm, part results.Arm, value float64) bool {
	if arm.Generator == nil || arm.Generator.StalledMS == 0 || arm.DurationMS == 0 {
		return false
	}
	stalled := arm.Generator.StalledMS
	// The calls that a stall holds up take as long again to work off.
	touched := min(2*stalled/arm.DurationMS, 1)
	switch a.metric {
	case throughputMetric:
		return a.holds(value / max(1-stalled/arm.DurationMS, 1e-9))
	case recoveryMetric:
		return a.holds(max(value-stalled, 0))
	case latencyMetric:
		// Each call may be late by the stalls, but only so many calls may be.
		all, err := hist.Decode(part.Histograms.Latency)
		return a.holds(max(value-stalled, quickestMS)) && (err != nil || touched == 1 || a.holds(hist.Millis(all, max(a.percentile-100*touched, 0))))
	}
	return false
}

// quickestMS is less than any call takes, whatever is taken off it.
const quickestMS = 0.001

// machineExplains reports whether a limit on errors would have held without the calls that this machine failed.
func (a Assertion) machineExplains(c results.Calls) bool {
	return a.metric == errorsMetric && c.FailedBy.Machine > 0 && a.holds(100*float64(c.Failed+c.Shed-c.FailedBy.Machine)/float64(c.OK+c.Failed+c.Shed))
}

// lagExplains reports whether a limit on latency would have held without the generator's own lateness.
func (a Assertion) lagExplains(g *results.Generator, ms float64) bool {
	if a.metric != latencyMetric {
		return false
	}
	lag := g.OwnLag(a.percentile, ms)
	return lag > 0 && a.holds(max(ms-lag, quickestMS))
}
