package ab

import (
	"encoding/json"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/mcpquake/mcpquake/results"
)

// build is a simulated server. Each field is how much worse it is than a plain one.
type build struct {
	slower, tail, errors, cpu, parallel float64
	// last and lastErrors are of the last of five operations, which only a mix has.
	last, lastErrors float64
	mix              bool
}

// noise is log-normal, and one sample in ten is hit by a neighbour as well.
func noise(random *rand.Rand, size float64) float64 {
	factor := math.Exp(size * random.NormFloat64())
	if random.IntN(10) == 0 {
		factor *= 1 + 10*size*random.Float64()
	}
	return factor
}

func verdicts(t *testing.T, o Outcome) string {
	if _, err := json.Marshal(o); err != nil {
		t.Error(err)
	}
	var words []string
	for _, c := range o.Checks {
		words = append(words, string(c.Verdict))
	}
	return strings.Join(words, " ")
}

func (b build) runs(random *rand.Rand, n int, size float64) (arms []results.Arm) {
	for range n {
		cost := (1 + b.slower) * noise(random, size)
		arms = append(arms, results.Arm{
			Calls:          results.Calls{OK: 5000},
			Latency:        results.Latency{P50: cost, P99: 3 * cost * noise(random, size), Samples: 5000},
			ThroughputPerS: 1000 / cost,
		})
	}
	return arms
}

func TestRuns(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	count := func(head build, n int, size float64, v results.Verdict) (found int) {
		for range 100 {
			if Runs(build{}.runs(random, n, size), head.runs(random, n, size), 0.05).Verdict() == v {
				found++
			}
		}
		return found
	}
	if n := count(build{slower: 0.05}, 5, 0.1, results.Fail); n > 4 {
		t.Errorf("a build at the margin failed %d of 100", n)
	}
	if n := count(build{slower: 0.3}, 6, 0.02, results.Fail); n < 95 {
		t.Errorf("a slower build failed %d of 100", n)
	}
	if n := count(build{}, 10, 0.005, results.Pass); n < 95 {
		t.Errorf("the same build passed %d of 100", n)
	}

	o := Runs(build{}.runs(random, 1, 0), build{slower: 1}.runs(random, 9, 0), 0.05)
	first := o.Comparison.Metrics[0]
	if verdicts(t, o) != strings.TrimSpace(strings.Repeat("inconclusive ", 4)) || first.Low != nil ||
		math.Abs(first.Change-1) > 1e-9 || !strings.Contains(o.Checks[0].Summary, "needs 4 runs") {
		t.Errorf("one base run gave %+v", o)
	}
}
