package analysis

import (
	"math"

	"github.com/mcpquake/mcpquake/internal/base/hist"
	"github.com/mcpquake/mcpquake/results"
)

// Bound is in milliseconds, in percent, or in calls a second.
func (a Assertion) Bound() float64 { return a.bound }

// Needs is about how many calls an arm like this one must make for the assertion to be judged.
func (a Assertion) Needs(like results.Arm) int64 {
	var need float64
	switch {
	case a.metric == latencyMetric:
		need = float64(hist.SamplesFor(a.percentile))
	case a.metric == errorsMetric && a.bound > 0:
		need = math.Ceil(100 / a.bound)
	}
	if part, unit := a.partOf(like); unit != "" && part.Calls.Scheduled > 0 {
		need *= float64(like.Calls.Scheduled) / float64(part.Calls.Scheduled)
	}
	return int64(min(need, 1e15))
}
