package soak

import (
	"slices"

	"github.com/mcpquake/mcpquake/analysis/trend"
	"github.com/mcpquake/mcpquake/results"
)

// Judged returns r with the trend checks added, and leaves r as it is.
func Judged(r *results.Result) *results.Result {
	out := *r
	out.Arms, out.Notes = slices.Clone(r.Arms), slices.Clone(r.Notes)
	for i := range out.Arms {
		arm := &out.Arms[i]
		arm.Checks = slices.Clone(arm.Checks)
		for _, check := range append(trends(*arm), trend.Latency(*arm)) {
			if at := slices.IndexFunc(arm.Checks, func(c results.Check) bool { return c.Name == check.Name }); at >= 0 {
				arm.Checks[at] = fold(arm.Checks[at], check)
			} else {
				arm.Checks = append(arm.Checks, check)
			}
		}
	}
	out.Decide()
	return &out
}

var mildestFirst = []results.Verdict{results.Skipped, results.Pass, results.Warn, results.Inconclusive, results.Fail}

// fold joins the runner's check of the end state with a trend of the same name. The worse one speaks.
func fold(own, trend results.Check) results.Check {
	switch worse := slices.Index(mildestFirst, trend.Verdict) - slices.Index(mildestFirst, own.Verdict); {
	case worse > 0:
		return trend
	case worse == 0:
		own.Summary += "; " + trend.Summary
		own.Evidence = slices.Concat(own.Evidence, trend.Evidence)
	case trend.Verdict == results.Skipped && trend.Fix != "":
		own.Summary += "; " + unmeasured
	}
	return own
}
