// Package merge joins generators' results into one and judges it, for the merge
// verb and the fleet alike.
package merge

import (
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
	merged.Decide()
	return merged, nil
}
