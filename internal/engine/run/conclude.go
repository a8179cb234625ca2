package run

import (
	"slices"
	"strings"
	"time"

	"github.com/mcpquake/mcpquake/analysis"
	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/internal/engine/load"
	"github.com/mcpquake/mcpquake/results"
)

// conclude judges the assertions and decides. One on recovery is about the arms
// with faults; any other is about the pooled arm or, without one, about each.
func conclude(sc *scenario.Scenario, result *results.Result) {
	result.DurationMS = load.Millis(time.Since(result.Started))
	for _, expr := range sc.Asserts {
		assertion, err := analysis.ParseAssertion(expr)
		if err != nil {
			continue
		}
		about := func(arm string) bool { return arm == scenario.Pooled }
		if strings.HasPrefix(assertion.String(), "recovery") {
			about = scenario.Tapped
		}
		for i := range result.Arms {
			if arm := &result.Arms[i]; about(arm.Name) || !slices.ContainsFunc(sc.Arms, about) {
				check := assertion.Judge(*arm)
				if sc.Shard.Count > 1 && strings.HasPrefix(assertion.String(), "throughput") {
					check.Verdict, check.Summary = results.Skipped, "merge judges this, on all shards together"
				}
				arm.Checks = append(arm.Checks, check)
			}
		}
	}
	sc.Decide(result)
}
