package trend

import (
	"slices"
	"sort"

	"github.com/mcpquake/mcpquake/analysis/leak"
	"github.com/mcpquake/mcpquake/results"
)

// Latency is the check no-latency-drift. It follows the median of the arm's
// timeline over the whole run, and within each lifetime of the upstream.
func Latency(arm results.Arm) results.Check {
	const name, rule = "no-latency-drift", "median latency does not keep rising after warm-up"
	median := gauge{unit: " ms", scale: 1}
	// The lower quartile of a block is not moved by a neighbour's bursts.
	median.Quantile = 0.25
	// A shared machine alone moves latency by tens of percent.
	median.Tolerance = func(g leak.Growth) (noise, settling float64) { return max(0.5, 0.15*g.Level), max(2, 0.5*g.Level) }

	var upstream []results.Sample
	if i := slices.IndexFunc(arm.Resources, func(s results.Series) bool { return s.Who == "upstream" }); i >= 0 {
		upstream = arm.Resources[i].Samples
	}
	var overall, byLifetime []leak.Reading
	for _, p := range arm.Timeline {
		if p.OK == 0 || disturbed(p, arm.Faults) {
			continue
		}
		r := leak.Reading{At: (p.AtMS + p.ForMS/2) / 1000, Value: p.P50MS}
		overall = append(overall, r)
		if i := sort.Search(len(upstream), func(i int) bool { return upstream[i].AtMS >= 1000*r.At }); i < len(upstream) {
			r.Lifetime = upstream[i].Lifetime
			byLifetime = append(byLifetime, r)
		}
	}

	whole := leak.OverTime(median.Gauge, overall)
	if whole.Shape == leak.TooFew {
		return conclude(name, rule, []finding{tooShort("p50")})
	}
	findings := []finding{median.word("p50", whole)}
	// Short lifetimes are noisy, so they can only add a failure.
	if each := leak.OverTime(median.Gauge, byLifetime); each.Shape == leak.Leaks && byLifetime[0].Lifetime != byLifetime[len(byLifetime)-1].Lifetime {
		findings = append(findings, median.word("between restarts, p50", each))
	}
	check := conclude(name, rule, findings)
	if check.Verdict == results.Fail && arm.Generator != nil && arm.Generator.Limit != "" {
		check.Verdict, check.Summary = results.Inconclusive, check.Summary+", but "+arm.Generator.Limit
	}
	return check
}

// disturbed reports whether faults, with their recovery, cover enough of a point to move its median.
func disturbed(p results.Point, faults []results.Fault) bool {
	var covered float64
	for _, f := range faults {
		end := f.AtMS + f.ForMS
		if f.RecoveryMS != nil {
			end += *f.RecoveryMS
		}
		covered += max(0, min(end, p.AtMS+p.ForMS)-max(f.AtMS, p.AtMS))
	}
	return covered > p.ForMS/3
}
