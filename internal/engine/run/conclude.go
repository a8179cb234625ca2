package run

import (
	"time"

	"github.com/mcpquake/mcpquake/analysis"
	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/internal/engine/load"
	"github.com/mcpquake/mcpquake/results"
)

// conclude judges the assertions and decides.
func conclude(sc *scenario.Scenario, result *results.Result) {
	result.DurationMS = load.Millis(time.Since(result.Started))
	for _, expr := range sc.Asserts {
		assertion, err := analysis.ParseAssertion(expr)
		if err != nil {
			continue
		}
		for i := range result.Arms {
			if arm := &result.Arms[i]; assertion.About(arm.Name, sc.Arms) {
				arm.Checks = append(arm.Checks, assertion.JudgeIn(result, *arm))
			}
		}
	}
	sc.Decide(result)
}
