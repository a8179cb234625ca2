package capacity

import (
	"fmt"
	"math"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/results"
)

// Plan says how many instances carry a rate with one of them lost, each leaving
// the fraction headroom of its capacity unused. It is nil unless a rate was confirmed.
func Plan(c results.Capacity, ratePerS, headroom float64) *results.Plan {
	return planFor(c, results.Plan{RatePerS: ratePerS, Headroom: headroom}, ratePerS, c.MaxRatePerS, "calls/s")
}

// PlanAgents is Plan for a number of agents at once.
func PlanAgents(c results.Capacity, agents int, headroom float64) *results.Plan {
	return planFor(c, results.Plan{Agents: agents, Headroom: headroom}, float64(agents), float64(c.MaxAgents), "agents")
}

func planFor(c results.Capacity, plan results.Plan, wanted, measured float64, unit string) *results.Plan {
	measured /= float64(max(c.Replicas, 1))
	usable := measured * (1 - plan.Headroom)
	if usable <= 0 || !c.Confirmed {
		return nil
	}
	// The small term keeps an exact fit from being rounded up.
	working := int(min(math.Ceil(wanted/usable-1e-9), math.MaxInt32-1))
	plan.Instances, plan.Assumptions = max(working, 1)+1, []string{
		fmt.Sprintf("each instance takes at most %s %s: the %s measured, less %.4g%% headroom", text.Figure(usable), unit, text.Figure(measured), 100*plan.Headroom),
		"one instance is spare, so that the rest carry the load when one is lost",
		"load is spread evenly, and the instances share no bottleneck such as a database",
		"production has the calls, arrival pattern and hardware of this run",
	}
	if c.LimitedBy == "generator" {
		plan.Assumptions = append(plan.Assumptions, "the server's own limit was not reached, so fewer instances may do")
	}
	return &plan
}
