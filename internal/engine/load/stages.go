package load

import (
	"cmp"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/loadgen"
	"github.com/mcpquake/mcpquake/results"
)

// Stages returns this shard's part of the load that was asked for, given defaults for what was not.
func Stages(sc *scenario.Scenario, defaults loadgen.Stage) []loadgen.Stage {
	var stages []loadgen.Stage
	for _, stage := range sc.Stages {
		stages = append(stages, loadgen.Stage{Rate: stage.Rate, Concurrency: stage.Concurrency, Duration: stage.Duration})
	}
	if stages == nil {
		stage := loadgen.Stage{Rate: sc.Rate, Concurrency: sc.Concurrency, Duration: sc.Duration, Calls: sc.Calls}
		if stage.Rate == 0 {
			stage.Concurrency = cmp.Or(stage.Concurrency, defaults.Concurrency)
		}
		if stage.Calls == 0 {
			stage.Duration = cmp.Or(stage.Duration, defaults.Duration)
		}
		stages = []loadgen.Stage{stage}
	}
	for i := range stages {
		stages[i] = ShardOf(sc, stages[i])
	}
	return stages
}

// ShardOf returns this shard's part of a stage. The parts of all shards add up to the whole.
func ShardOf(sc *scenario.Scenario, stage loadgen.Stage) loadgen.Stage {
	index, count := int64(max(sc.Shard.Index, 1)), int64(max(sc.Shard.Count, 1))
	// Zero means no bound, so a shard never gets less than one.
	part := func(whole int64) int64 { return max((whole+count-index)/count, min(whole, 1)) }
	stage.Rate /= float64(count)
	stage.Concurrency, stage.Calls = int(part(int64(stage.Concurrency))), part(stage.Calls)
	return stage
}

// Describe is the load as a result holds it.
func Describe(sc *scenario.Scenario, stages []loadgen.Stage) results.Load {
	load := results.Load{RatePerS: stages[0].Rate, Concurrency: stages[0].Concurrency}
	if len(sc.Stages) > 0 {
		var parts []string
		for _, stage := range sc.Stages {
			parts = append(parts, fmt.Sprintf("%s for %s", describeStageOf(sc, loadgen.Stage{Rate: stage.Rate, Concurrency: stage.Concurrency}), stage.Duration))
		}
		load = results.Load{Stages: strings.Join(parts, ", ")}
	}
	if sc.Poisson {
		load.Arrivals = "poisson"
	}
	return load
}

// DescribeStage gives its rate or its concurrency.
func DescribeStage(stage loadgen.Stage) string {
	switch {
	case stage.Rate > 0 && stage.Rate == math.Round(stage.Rate):
		return text.Number(int64(stage.Rate)) + " calls/s"
	case stage.Rate > 0:
		return text.Figure(stage.Rate) + " calls/s"
	}
	return text.Number(stage.Concurrency) + " in flight"
}

func describeStageOf(sc *scenario.Scenario, stage loadgen.Stage) string {
	switch {
	case len(sc.Journeys) == 0:
		return DescribeStage(stage)
	case stage.Rate > 0:
		return fmt.Sprintf("%.6g new agents/s", stage.Rate)
	}
	return text.Count(stage.Concurrency, "agent")
}

// Basis says under what load a figure was taken.
func Basis(sc *scenario.Scenario, stages []loadgen.Stage) string {
	if len(stages) > 1 {
		return "over " + text.Count(len(stages), "stage")
	}
	return "at " + describeStageOf(sc, stages[0])
}

// LengthOf is 0 for a number of calls at no set rate.
func LengthOf(stages []loadgen.Stage) (total time.Duration) {
	for _, stage := range stages {
		if total += stage.Duration; stage.Duration == 0 && stage.Rate > 0 {
			total += time.Duration(float64(stage.Calls) / stage.Rate * float64(time.Second))
		}
	}
	return total
}
