package timed

import (
	"math"
	"slices"
	"time"

	"github.com/mcpquake/mcpquake/loadgen"
)

const (
	// holdable is the share of an arm's throughput at which its latency is measured.
	holdable = 0.4
	// forP99 is a few more calls than a p99 needs, and patience the time that an arm with no --duration may take to make them.
	forP99   = 110
	patience = 20 * time.Second
)

// paces gives each arm the load at which to measure its latency, from their throughputs. That is one
// rate which all can hold, unless it yields too few calls for a p99: then each arm has its own.
// An arm may go on past length for them, up to longest.
func paces(throughputs []float64, length, longest time.Duration) (stages []loadgen.Stage) {
	shared := roundRate(holdable * slices.Min(throughputs))
	for _, throughput := range throughputs {
		stage := loadgen.Stage{Rate: shared, Duration: length}
		if shared*length.Seconds() < forP99 {
			stage.Rate = roundRate(min(holdable*throughput, 5*forP99/length.Seconds()))
		}
		if needed := time.Duration(forP99 / stage.Rate * float64(time.Second)); needed > length && needed <= longest {
			stage.Duration = needed
		}
		stages = append(stages, stage)
	}
	return stages
}

// roundRate keeps two significant digits.
func roundRate(rate float64) float64 {
	unit := math.Pow(10, math.Floor(math.Log10(rate))-1)
	return math.Round(rate/unit) * unit
}
