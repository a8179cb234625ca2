// Package merge joins generators' results into one and judges it, for the merge
// verb and the fleet alike.
package merge

import (
	"strings"

	"github.com/mcpquake/mcpquake/analysis"
	"github.com/mcpquake/mcpquake/results"
)

// Results merges parts, and judges each assertion again on the whole: a
// throughput that no shard reaches alone may hold for all of them together.
func Results(parts []*results.Result) (*results.Result, error) {
	merged, err := results.Merge(parts)
	if err != nil {
		return nil, err
	}
	analysis.Rejudge(merged)
	if merged.Partial != "" {
		excuseThroughput(merged)
	}
	merged.Decide()
	return merged, nil
}

// excuseThroughput keeps load that went missing from being blamed on the upstream.
func excuseThroughput(r *results.Result) {
	for _, arm := range r.Arms {
		for i := range arm.Checks {
			if c := &arm.Checks[i]; c.Verdict == results.Fail && strings.HasPrefix(strings.ToLower(c.Name), "assert throughput") {
				c.Verdict, c.Summary = results.Inconclusive, c.Summary+", but some of the load is missing"
			}
		}
	}
}
