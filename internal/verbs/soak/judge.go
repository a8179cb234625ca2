package soak

import (
	"slices"
	"strings"

	"github.com/mcpquake/mcpquake/analysis/trend"
	"github.com/mcpquake/mcpquake/results"
)

// Judged returns r with the trend checks added, and leaves r as it is.
func Judged(r *results.Result) *results.Result {
	out := *r
	out.Arms, out.Notes = slices.Clone(r.Arms), slices.Clone(r.Notes)
	for i := range out.Arms {
		arm := &out.Arms[i]
		for _, check := range append(trends(*arm), trend.Latency(*arm)) {
			arm.Add(check)
			// A check of the client's end state must not pass for the server as well.
			at := slices.IndexFunc(arm.Checks, func(c results.Check) bool { return c.Name == check.Name })
			if strings.HasPrefix(check.Summary, unmeasured) && arm.Checks[at].Verdict != results.Skipped {
				arm.Checks[at].Summary += "; " + unmeasured
			}
		}
	}
	out.Decide()
	return &out
}
