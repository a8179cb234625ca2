package merge

import (
	"testing"

	"github.com/mcpquake/mcpquake/results"
)

func TestAssertionsAreJudgedOnTheWhole(t *testing.T) {
	for _, c := range []struct {
		name      string
		given, of int
		want      results.Verdict
	}{
		{"no shard is enough, but all are", 3, 3, results.Pass},
		{"all are not enough", 2, 2, results.Fail},
		{"the missing shard might have been", 2, 3, results.Inconclusive},
	} {
		var parts []*results.Result
		for i := range c.given {
			part := &results.Result{Shard: &results.Shard{Index: i + 1, Count: c.of}, Arms: []results.Arm{{
				Name: "pooled", Calls: results.Calls{Scheduled: 400, OK: 400}, DurationMS: 1000, ThroughputPerS: 400,
				Checks: []results.Check{{Name: "assert throughput>1000", Verdict: results.Fail}},
			}}}
			part.Decide()
			parts = append(parts, part)
		}
		merged, err := Results(parts)
		if err != nil {
			t.Fatal(err)
		}
		if merged.Verdict != c.want {
			t.Errorf("%s: got %s (%s), want %s", c.name, merged.Verdict, merged.Reason, c.want)
		}
	}
}
