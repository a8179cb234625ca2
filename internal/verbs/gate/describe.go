package gate

import (
	"fmt"
	"runtime"
	"slices"
	"strings"

	"github.com/mcpquake/mcpquake/analysis/ab"
	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/loadgen"
	"github.com/mcpquake/mcpquake/results"
)

// describe is the result without its comparison.
func (g *gate) describe() *results.Result {
	result, head := g.sides[0].Result(), g.sides[1].Result()
	if base := result.Workload.Protocol; base != head.Workload.Protocol {
		note(result, "base speaks MCP %s and head %s; --protocol pins one", base, head.Workload.Protocol)
	}
	result.Workload = bothWorkloads(result.Workload, head.Workload)
	for _, s := range g.sides {
		result.Arms = append(result.Arms, g.armOf(s))
	}
	note(result, "%s", g.method())
	switch {
	case g.unpinned != nil:
		note(result, "The builds could not be held to one CPU (%s), so they only took turns, which is noisier.", text.Line(g.unpinned.Error(), 100))
	case g.unseen && !g.broken:
		note(result, "The server's process is not one that mcpquake can see, so its CPU is not compared and the builds only took turns, which is noisier.")
	}
	if g.sc.Journeys.Pauses() > g.sides[0].sc.Journeys.Pauses() {
		note(result, "The agents did not pause after their calls, so that the time went to measuring.")
	}
	if g.starts < g.rounds && g.sc.Upstreams[0].Owned() {
		note(result, "Each build ran as %s, since starting and warming up takes %s. One lucky process can then decide; a --duration of 8 times that has them started in every round.",
			text.Count(g.starts, "instance"), text.Duration(g.startTakes))
	}
	if g.retried {
		note(result, "Head was slower on the first instances, which could have been luck. The verdict is that of fresh ones.")
	}
	if head := g.sides[1].all; head.Failed > head.OK {
		note(result, "most of head's calls failed, so check --tool and --args")
	}
	for _, op := range result.Arms[0].Operations {
		if op.Calls.OK == 0 && op.Calls.Failed > 0 {
			note(result, "Every call of %s failed on base, so its speed is not compared.", text.Plain(op.Name))
		}
	}
	return result
}

// armOf counts every measured call, but takes latency and throughput from a build that had the machine to itself.
func (g *gate) armOf(s *side) results.Arm {
	shown := s.all
	shown.Latency, shown.Service, shown.Timeline = s.turns.Latency, s.turns.Service, s.turns.Timeline
	shown.Operations = slices.Clone(shown.Operations)
	for i, op := range shown.Operations {
		if j := slices.IndexFunc(s.turns.Operations, func(t loadgen.Tally) bool { return t.Name == op.Name }); j >= 0 {
			shown.Operations[i].Latency = s.turns.Operations[j].Latency
		}
	}
	arm := s.Arm(shown)
	s.Judge(arm, s.all).Book(&arm)
	arm.Name, arm.Load = s.name, results.Load{RatePerS: g.sc.Rate, Concurrency: g.sc.Concurrency}
	if g.sc.Poisson {
		arm.Load.Arrivals = "poisson"
	}
	arm.LatencyBasis, arm.ThroughputBasis, arm.ThroughputPerS = g.word(g.turns), g.word(g.turns), s.turns.Throughput()
	if g.parallel != nil {
		arm.ThroughputBasis, arm.ThroughputPerS = g.word(g.parallel), s.parallel.Throughput()
	}
	return arm
}

// troubles are what any run would hold against head. Whether it is worse than base is for the comparison
// to say, so a failure here only warns: it keeps two builds that fail alike from passing in silence.
func (g *gate) troubles(head results.Arm) (checks []results.Check) {
	for _, check := range g.sides[1].Judge(head, g.sides[1].all).Checks {
		if check.Verdict == results.Fail {
			check.Verdict = results.Warn
		}
		if check.Verdict == results.Warn || check.Verdict == results.Inconclusive {
			check.Judges = ""
			checks = append(checks, check)
		}
	}
	return checks
}

// method says under which load each metric was taken, since the figures differ with it.
func (g *gate) method() string {
	parts := []string{"The builds took turns " + g.word(g.turns)}
	if g.shared != nil {
		parts = []string{parts[0] + " for p50", "shared one CPU " + g.word(g.shared) + " each for cpu, throughput and p99"}
	}
	if g.parallel != nil {
		parts = append(parts, "took turns "+g.word(g.parallel)+" for parallel-throughput")
	}
	if !g.sc.Upstreams[0].Owned() {
		return strings.Join(parts, "; ") + ". A server that is given by its URL is not started again, so one lucky process can decide."
	}
	return fmt.Sprintf("%s. Each had %s.", strings.Join(parts, "; "), text.Count(g.starts, "start"))
}

// discountParallel takes back a pass for parallelism, if base computes and hardly had more than one core to do it on.
func (g *gate) discountParallel(outcome ab.Outcome) {
	base := g.sides[0].parallel
	cores := (base.UpstreamCPU + base.DriverCPU).Seconds() / base.Elapsed.Seconds()
	// A quota leaves CPUs idle that base cannot have, so it must also have filled most of one.
	starved := cores < 0.8 || cores+g.idle.Seconds()/g.idleOver.Seconds() < 1.3 || runtime.NumCPU() == 1
	i := slices.IndexFunc(outcome.Comparison.Metrics, func(d results.Difference) bool {
		return d.Metric == "parallel-throughput" && d.Verdict == results.Pass
	})
	if i >= 0 && g.computes && starved {
		outcome.Comparison.Metrics[i].Verdict, outcome.Checks[i].Verdict = results.Skipped, results.Skipped
		outcome.Checks[i].Summary += fmt.Sprintf("; but this machine gave base only %.1f cores, so work that no longer runs in parallel would not have shown", cores)
	}
}

// doubt names what is in doubt, and what to do about it.
func (g *gate) doubt(outcome ab.Outcome) string {
	var names []string
	for _, d := range outcome.Comparison.Metrics {
		if d.Verdict == results.Inconclusive {
			names = append(names, d.Metric)
		}
	}
	advice := "more time is unlikely to settle that, so raise --margin or use a quieter machine"
	if outcome.Needs > 0 {
		advice = "it needs about --duration " + max(outcome.Needs, g.budget*3/2).String()
	}
	return fmt.Sprintf("%s is not enough to judge %s; %s", g.budget, strings.Join(names, ", "), advice)
}
