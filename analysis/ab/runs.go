package ab

import (
	"fmt"
	"math"

	"gonum.org/v1/gonum/stat"

	"github.com/mcpquake/mcpquake/internal/base/hist"
	"github.com/mcpquake/mcpquake/results"
)

const fewestRuns = 4

// Runs compares whole runs that were not paired, by Welch's interval. Each arm is one sample.
func Runs(base, head []results.Arm, margin float64) Outcome {
	metrics := []metric{p50, p99, throughput, errorShare}
	alpha := (1 - confidence) / 2 / float64(len(metrics))
	o := Outcome{Comparison: results.Comparison{Margin: margin, Confidence: confidence, BaseSamples: len(base), HeadSamples: len(head)}}
	for _, m := range metrics {
		b, h := summarise(base, m), summarise(head, m)
		e := estimate{metric: m, base: b.value, head: h.value, loose: m == p99}
		if min(b.runs, h.runs) < fewestRuns {
			kind := ""
			if min(len(base), len(head)) >= fewestRuns {
				kind = " with calls enough for " + string(m)
			}
			e.lacks = fmt.Sprintf("needs %d runs%s on each side, and base has %.0f and head %.0f", fewestRuns, kind, b.runs, h.runs)
			o.add(e, results.Inconclusive, "")
			continue
		}
		variance := b.variance + h.variance
		freedom := variance * variance / (b.variance*b.variance/(b.runs-1) + h.variance*h.variance/(h.runs-1))
		e.worse = studentT(freedom, alpha) * math.Sqrt(variance)
		if m == errorShare {
			e.worse = max(e.worse, unseen(h.calls, alpha))
			if h.value == 0 {
				e.clean = h.calls
			}
		}
		e.better = e.worse
		o.add(e, e.judge(margin, false), "")
	}
	return o
}

// summary is one metric on one side. The variance is of the mean, and but for errors, of logarithms.
type summary struct {
	runs, value, variance float64
	calls                 int64
}

func summarise(arms []results.Arm, m metric) (s summary) {
	var values []float64
	for _, arm := range arms {
		bad := arm.Calls.Failed + arm.Calls.Shed
		s.calls += arm.Calls.OK + bad
		switch l := arm.Latency; {
		case m == p50 && l.P50 > 0:
			values = append(values, math.Log(l.P50))
		case m == p99 && l.P99 > 0 && l.Samples >= hist.SamplesFor(99):
			values = append(values, math.Log(l.P99))
		case m == throughput && arm.ThroughputPerS > 0:
			values = append(values, math.Log(arm.ThroughputPerS))
		case m == errorShare && arm.Calls.OK+bad > 0:
			values = append(values, float64(bad)/float64(arm.Calls.OK+bad))
		}
	}
	s.runs = float64(len(values))
	if s.runs == 0 {
		return s
	}
	s.value, s.variance = stat.MeanVariance(values, nil)
	s.variance = max(s.variance, resolution*resolution) / s.runs
	if m != errorShare {
		s.value = math.Exp(s.value)
	}
	return s
}
