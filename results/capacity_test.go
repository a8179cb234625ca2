package results

import (
	"fmt"
	"strings"
	"testing"
)

func TestACapacityInAgentsHasItsSLOAndPlanOnThePage(t *testing.T) {
	r := &Result{Verb: "capacity", Capacity: &Capacity{Arm: "pooled", SLO: "p99<80ms", BoundsMS: map[string]float64{"p99<80ms": 80},
		MaxAgents: 290, FailsAtAgents: 305, MaxRatePerS: 1200, Confirmed: true, LimitedBy: "upstream", Plan: &Plan{Agents: 5000, Instances: 26},
		Curve: []Step{{Agents: 305, P50MS: 2, P99MS: 9}, {Agents: 290, RatePerS: 1200, ThroughputPerS: 1200, P50MS: 2, P99MS: 8, Held: true}}}}
	var page strings.Builder
	if err := Render(&page, r, "html"); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"290 agents at once within", "fails at 305 agents", "instances for 5,000 agents at once, pooled", "SLO p99&lt;80ms", "by agents at once"} {
		if !strings.Contains(page.String(), want) {
			t.Errorf("the page lacks %q", want)
		}
	}
	if !strings.Contains(page.String(), "One instance of the server holds 290 agents at once within p99&lt;80ms; for 5,000 agents at once, run 26 instances.") {
		t.Errorf("the page opens with %q", r.lead())
	}
	r.Capacity.Replicas = 3
	if !strings.HasPrefix(r.lead(), "3 instances of the server together hold 290 agents") {
		t.Errorf("of three replicas it says %q", r.lead())
	}
	r.Capacity.Confirmed = false
	if words := fmt.Sprint(r.lead(), r.tiles(), r.Capacity.facts()); !strings.Contains(r.lead(), "290 to 305 agents") || strings.Contains(words, "instances") {
		t.Errorf("unconfirmed, it says %s", words)
	}
	if strings.Contains(page.String(), "or more") {
		t.Error("a limit that was reached is shown as a lower bound")
	}
}
