package ab

import (
	"encoding/json"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/mcpquake/mcpquake/internal/base/hist"
	"github.com/mcpquake/mcpquake/results"
)

// build is a simulated server on a simulated machine.
type build struct {
	slower, tail, errors, stalls float64
}

// noise is log-normal, and one slice in ten is hit by a neighbour as well.
func noise(random *rand.Rand, size float64) float64 {
	factor := math.Exp(size * random.NormFloat64())
	if random.IntN(10) == 0 {
		factor *= 1 + 10*size*random.Float64()
	}
	return factor
}

// values are one slice's metrics. Histograms are too slow to simulate hundreds of gates with.
func (b build) values(random *rand.Rand, size float64) [metrics]float64 {
	cost := (1 + b.slower) * noise(random, size)
	return [metrics]float64{cost, 3 * cost * noise(random, size), 1000 / cost, 0}
}

func simulateGate(random *rand.Rand, head build, size float64) results.Verdict {
	p := NewPaired(0.05)
	_ = p.head.all.Latency.RecordValues(1e6, 1e5)
	for p.pairs = 1; p.pairs <= 80; p.pairs++ {
		b, h := build{}.values(random, size), head.values(random, size)
		for m := range metrics {
			p.base.values[m], p.head.values[m] = append(p.base.values[m], b[m]), append(p.head.values[m], h[m])
		}
		if o, certain := p.look(); certain {
			return o.Verdict()
		}
	}
	return p.Finish().Verdict()
}

func TestPairedErrorRates(t *testing.T) {
	const gates = 100
	for _, c := range []struct {
		name          string
		slower, noise float64
		verdict       results.Verdict
		fewest, most  int
	}{
		{name: "same build, quiet", noise: 0.03, verdict: results.Pass, fewest: 99, most: gates},
		{name: "same build, very noisy", noise: 0.25, verdict: results.Fail, most: 1},
		{name: "at the margin, fails", slower: 0.05, noise: 0.1, verdict: results.Fail, most: 4},
		{name: "at the margin, passes", slower: 0.05, noise: 0.1, verdict: results.Pass, most: 2},
		{name: "20% slower, noisy", slower: 0.2, noise: 0.1, verdict: results.Fail, fewest: 98, most: gates},
		{name: "faster", slower: -0.3, noise: 0.1, verdict: results.Pass, fewest: gates, most: gates},
	} {
		random := rand.New(rand.NewPCG(1, 1))
		found := 0
		for range gates {
			if simulateGate(random, build{slower: c.slower}, c.noise) == c.verdict {
				found++
			}
		}
		if found < c.fewest || found > c.most {
			t.Errorf("%s: %d of %d gates were %s", c.name, found, gates, c.verdict)
		}
	}
}

func (b build) slice(pair int, calls int64) Slice {
	s := Slice{Latency: hist.New(), Errors: int64(b.errors * float64(calls)), Elapsed: time.Duration(1e8 * (1 + b.slower))}
	ok := calls - s.Errors
	_ = s.Latency.RecordValues(int64(1e6*(1+b.slower)), ok-ok/20)
	_ = s.Latency.RecordValues(int64(3e6*(1+b.slower+b.tail)), ok/20)
	if pair%8 == 0 {
		s.Elapsed += time.Duration(1e8 * b.stalls)
	}
	return s
}

func TestPairedNamesTheMetric(t *testing.T) {
	for name, c := range map[string]struct {
		head   build
		calls  int64
		want   string
		atPair int
	}{
		"same":        {build{}, 1000, "pass pass pass pass", 16},
		"slower":      {build{slower: 0.2}, 1000, "fail fail fail pass", 16},
		"tail":        {build{tail: 0.1}, 1000, "pass fail pass pass", 16},
		"errors":      {build{errors: 0.02}, 1000, "pass pass pass fail", 16},
		"dead":        {build{errors: 1}, 1000, "inconclusive inconclusive inconclusive fail", 16},
		"rare stalls": {build{stalls: 3}, 1000, "pass pass inconclusive pass", 30},
		"few calls":   {build{}, 20, "pass inconclusive pass inconclusive", 30},
	} {
		p := NewPaired(0.05)
		var o Outcome
		for certain := false; !certain; {
			if o, certain = p.Add(build{}.slice(p.pairs, c.calls), c.head.slice(p.pairs, c.calls)); p.pairs == 30 {
				o, certain = p.Finish(), true
			}
		}
		if got := verdicts(t, o); got != c.want || p.pairs != c.atPair {
			t.Errorf("%s: %s after %d pairs, want %s after %d", name, got, p.pairs, c.want, c.atPair)
		}
	}
	if got := verdicts(t, NewPaired(0.05).Finish()); strings.Contains(got, "pass") {
		t.Errorf("no pairs gave %s", got)
	}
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
		v := b.values(random, size)
		arms = append(arms, results.Arm{
			Calls:          results.Calls{OK: 5000},
			Latency:        results.Latency{P50: v[p50], P99: v[p99], Samples: 5000},
			ThroughputPerS: v[throughput],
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
