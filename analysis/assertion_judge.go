package analysis

import (
	"cmp"
	"fmt"
	"math"
	"strings"

	"github.com/mcpquake/mcpquake/internal/base/hist"
	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/results"
)

const assertionPrefix = "assert "

// Judge checks the assertion against an arm, whichever arm it names. It is
// inconclusive when the arm holds too little to tell.
func (a Assertion) Judge(arm results.Arm) results.Check {
	check := results.Check{Name: assertionPrefix + a.String(), Rule: a.String(), Verdict: results.Inconclusive}
	var value float64
	var known bool
	part, unit := a.partOf(arm)
	switch {
	case unit == "":
		check.Summary = "no call was made under the name " + text.Line(a.operation, 60)
	case a.metric == latencyMetric:
		value, known, check.Summary = a.measureLatency(part, unit)
	case a.metric == errorsMetric:
		value, known, check.Summary = a.measureErrors(part.Calls, unit)
	case a.metric == throughputMetric:
		value, known, check.Summary = measureThroughput(part, unit)
	case a.metric == recoveryMetric:
		value, known, check.Summary = measureRecovery(arm.Faults)
	}
	if arm.Name != "" {
		check.Summary = "in " + arm.Name + ", " + check.Summary
	}
	switch {
	case known && a.holds(value):
		check.Verdict = results.Pass
	case known && a.stallsExplain(arm, part, value):
		check.Summary += ", but this machine kept mcpquake from running for " + text.Millis(arm.Generator.StalledMS)
	case known && a.lagExplains(arm.Generator, value):
		check.Summary += ", but mcpquake itself ran up to " + text.Millis(arm.Generator.OwnLag(a.percentile, value)) + " late at that percentile"
	case known && a.machineExplains(part.Calls):
		check.Summary += ", but this machine failed " + text.Number(part.Calls.FailedBy.Machine) + " of them"
	case known && arm.Generator != nil && arm.Generator.Shortage != "":
		check.Summary += ", but " + arm.Generator.Shortage
	case known:
		check.Verdict = results.Fail
	}
	return check
}

// partOf narrows an arm to the assertion's operation or journey, and says what its calls are. That is "" if it has no such part.
func (a Assertion) partOf(arm results.Arm) (_ results.Arm, unit string) {
	if a.operation == "" {
		return arm, "call"
	}
	narrowed := func(c results.Calls, l results.Latency, histogram string) results.Arm {
		return results.Arm{Calls: c, Latency: l, Histograms: results.Histograms{Latency: histogram},
			ThroughputPerS: arm.ThroughputPerS * float64(c.OK) / float64(max(arm.Calls.OK, 1)), ThroughputBasis: arm.ThroughputBasis}
	}
	for _, op := range arm.Operations {
		if op.Name == a.operation {
			return narrowed(op.Calls, op.Latency, op.Histograms.Latency), "call"
		}
	}
	for _, j := range cmp.Or(arm.Journeys, &results.Journeys{}).ByName {
		if j.Name == a.operation {
			return narrowed(j.AsCalls(), j.Duration, j.Histogram), "journey"
		}
	}
	return arm, ""
}

// JudgeIn is Judge for an arm of a run. It does not blame the server for a load that
// was never sent, and points out an arm with faults that it leaves unjudged.
func (a Assertion) JudgeIn(result *results.Result, arm results.Arm) results.Check {
	check := a.Judge(arm)
	if g := arm.Generator; g != nil && g.Late > 0 {
		check.Verdict, check.Summary = results.Inconclusive, check.Summary+", but this machine could not send at the rate"
	}
	switch {
	case a.metric != throughputMetric:
	case result.Shard != nil:
		check.Verdict, check.Summary = results.Skipped, "merge judges this, on all shards together"
	case check.Verdict == results.Fail && result.Partial != "":
		check.Verdict, check.Summary = results.Inconclusive, check.Summary+", but some of the load is missing"
	}
	if a.arm != "" || a.metric == recoveryMetric || arm.Name != "pooled" {
		return check
	}
	for _, other := range result.Arms {
		if a.arm = other.Name; hasFaults(other.Name) && len(other.Faults) > 0 {
			check.Summary += fmt.Sprintf("; to judge the calls under faults, write '%s'", a)
			break
		}
	}
	return check
}

// Rejudge judges a result's assertions again, on its arms as they now stand.
// It leaves the result's own verdict to the caller.
func Rejudge(result *results.Result) {
	for _, arm := range result.Arms {
		for i, check := range arm.Checks {
			if expr, ok := strings.CutPrefix(check.Name, assertionPrefix); ok {
				if a, err := ParseAssertion(expr); err == nil {
					arm.Checks[i] = a.JudgeIn(result, arm)
				} else {
					arm.Checks[i] = results.Check{Name: check.Name, Verdict: results.Inconclusive, Summary: err.Error()}
				}
			}
		}
	}
}

func (a Assertion) measureLatency(arm results.Arm, unit string) (ms float64, known bool, summary string) {
	name, _, _ := strings.Cut(a.expr, a.operator)
	l := arm.Latency
	if l.Samples == 0 {
		return 0, false, "no " + unit + " succeeded, so there is no latency to judge"
	}
	if need := hist.SamplesFor(a.percentile); l.Samples < need {
		// However few the calls, a median beyond an upper bound puts every higher percentile beyond it.
		if a.operator[0] == '<' && a.percentile > 50 && l.Samples >= 10 && !a.holds(l.P50) {
			return l.P50, true, fmt.Sprintf("even p50 is %s, over %s", text.Millis(l.P50), text.Count(l.Samples, unit))
		}
		return 0, false, fmt.Sprintf("%s needs %s, and there were %s", name, text.Count(need, "successful "+unit), text.Number(l.Samples))
	}
	ms, listed := map[float64]float64{50: l.P50, 90: l.P90, 99: l.P99, 99.9: l.P999, 100: l.Max}[a.percentile]
	if !listed {
		h, err := hist.Decode(arm.Histograms.Latency)
		if err != nil || h.TotalCount() == 0 {
			return 0, false, name + " needs the latency histogram, which is missing or damaged"
		}
		ms = hist.Millis(h, a.percentile)
	}
	return ms, true, fmt.Sprintf("%s is %s, over %s", name, text.Millis(ms), text.Count(l.Samples, unit))
}

// measureErrors leaves out cancelled calls, which the run itself ended.
func (a Assertion) measureErrors(c results.Calls, unit string) (percent float64, known bool, summary string) {
	bad := c.Failed + c.Shed
	all := c.OK + bad
	if all == 0 {
		return 0, false, "no " + unit + " ran to its end"
	}
	percent = 100 * float64(bad) / float64(all)
	summary = fmt.Sprintf("%s%% errors: %s failed and %s shed, of %s",
		text.Figure(percent), text.Number(c.Failed), text.Number(c.Shed), text.Count(all, unit))
	if need := math.Ceil(100 / a.bound); bad == 0 && a.bound > 0 && float64(all) < need {
		return 0, false, fmt.Sprintf("none of %s failed, but it takes %s to show a share that small", text.Count(all, unit), text.Figure(need))
	}
	return percent, true, summary
}

func measureThroughput(arm results.Arm, unit string) (perSecond float64, known bool, summary string) {
	if arm.Calls.Scheduled == arm.Calls.Cancelled {
		return 0, false, "no " + unit + " ran to its end"
	}
	return arm.ThroughputPerS, true, strings.TrimSpace(text.Figure(arm.ThroughputPerS) + " " + unit + "s/s " + arm.ThroughputBasis)
}

func measureRecovery(faults []results.Fault) (ms float64, known bool, summary string) {
	var slowest string
	landed := 0
	for _, f := range faults {
		if f.Missed {
			continue
		}
		if f.RecoveryMS == nil {
			return math.Inf(1), true, fmt.Sprintf("no call succeeded after the %s at %s", f.Kind, text.Millis(f.AtMS))
		}
		if landed++; *f.RecoveryMS >= ms {
			ms, slowest = *f.RecoveryMS, f.Kind
		}
	}
	if landed == 0 {
		return 0, false, "no fault landed, so there is no recovery to judge"
	}
	return ms, true, fmt.Sprintf("the slowest recovery from %s took %s (%s)", text.Count(landed, "fault"), text.Millis(ms), slowest)
}
