package ab

import (
	"fmt"
	"math"
	"slices"
	"time"

	hdr "github.com/HdrHistogram/hdrhistogram-go"
	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/mcpquake/mcpquake/internal/base/hist"
	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/results"
)

// fewestPairs is what a signed-rank interval needs at the last look's confidence.
const fewestPairs = 10

// fewestErrorPairs is lower, because a head that hangs leaves time for few pairs.
const fewestErrorPairs = 3

// looks are the numbers of pairs at which a comparison may stop early. They
// share half of the error rate, and the last look has the other half.
var looks = [...]int{16, 24, 36, 54, 100, 200}

// Slice is a short stretch of load on one side.
type Slice struct {
	// Latency holds the successful calls.
	Latency *hdr.Histogram
	// Errors counts the calls that failed or were shed.
	Errors  int64
	Elapsed time.Duration
}

func (s Slice) calls() int64 { return s.Latency.TotalCount() + s.Errors }

func (s Slice) value(m metric) float64 {
	switch m {
	case p50:
		return hist.Millis(s.Latency, 50)
	case p99:
		return hist.Millis(s.Latency, 99)
	case throughput:
		return float64(s.Latency.TotalCount()) / max(s.Elapsed, 1).Seconds()
	}
	return float64(s.Errors) / float64(max(s.calls(), 1))
}

// side is what one build has shown so far.
type side struct {
	values [metrics][]float64
	all    Slice
	// tail gathers slices until they have calls enough for a p99.
	tail *hdr.Histogram
}

// Paired compares slices that were taken in pairs, each pair in random order,
// so that what the machine does hits both sides alike.
type Paired struct {
	margin     float64
	pairs      int
	base, head side
}

// NewPaired tolerates a slowdown of margin, a fraction.
func NewPaired(margin float64) *Paired {
	newSide := func() side { return side{all: Slice{Latency: hist.New()}, tail: hist.New()} }
	return &Paired{margin: margin, base: newSide(), head: newSide()}
}

// Add takes a pair. If that makes the answer certain, it returns it and true.
func (p *Paired) Add(base, head Slice) (Outcome, bool) {
	p.pairs++
	sides := map[*side]Slice{&p.base: base, &p.head: head}
	for s, slice := range sides {
		s.all.Latency.Merge(slice.Latency)
		s.tail.Merge(slice.Latency)
		s.all.Errors += slice.Errors
		s.all.Elapsed += slice.Elapsed
	}
	for s, slice := range sides {
		if base.calls() > 0 && head.calls() > 0 {
			s.values[errorShare] = append(s.values[errorShare], slice.value(errorShare))
		}
		if base.Latency.TotalCount() > 0 && head.Latency.TotalCount() > 0 {
			s.values[p50] = append(s.values[p50], slice.value(p50))
			s.values[throughput] = append(s.values[throughput], slice.value(throughput))
		}
	}
	if min(p.base.tail.TotalCount(), p.head.tail.TotalCount()) >= hist.SamplesFor(99) {
		for s := range sides {
			s.values[p99] = append(s.values[p99], hist.Millis(s.tail, 99))
			s.tail.Reset()
		}
	}
	return p.look()
}

func (p *Paired) look() (Outcome, bool) {
	if !slices.Contains(looks[:], p.pairs) {
		return Outcome{}, false
	}
	outcome := p.judge((1 - confidence) / 2 / float64(len(looks)))
	return outcome, outcome.Verdict() != results.Inconclusive
}

// Finish is the last look, for when time has run out.
func (p *Paired) Finish() Outcome { return p.judge((1 - confidence) / 2) }

func (p *Paired) judge(alpha float64) Outcome {
	alpha /= float64(metrics)
	o := Outcome{Comparison: results.Comparison{Margin: p.margin, Confidence: confidence, BaseSamples: p.pairs, HeadSamples: p.pairs}}
	for m := range metrics {
		o.add(p.estimate(m, alpha))
	}
	return o
}

func (p *Paired) estimate(m metric, alpha float64) estimate {
	base, head := p.base.values[m], p.head.values[m]
	e := estimate{metric: m, base: p.base.all.value(m), head: p.head.all.value(m)}
	e.overall = m.change(e.base, e.head)
	e.change = e.overall
	changes := make([]float64, len(base))
	for i := range changes {
		changes[i] = m.change(base[i], head[i])
	}

	enough := len(changes) >= fewestPairs
	switch {
	case m == errorShare && len(changes) >= fewestErrorPairs:
		enough = true
		// Errors come in bursts, so the pair is the sample, and a burst is no outlier to discard.
		n := float64(len(changes))
		mean, deviation := stat.MeanStdDev(changes, nil)
		reach := max(studentT(n-1, alpha)*stat.StdErr(deviation, n), unseen(p.head.all.calls(), alpha))
		e.change, e.low, e.high = mean, max(mean-reach, -1), min(mean+reach, 1)
	case enough:
		e.base, e.head = median(base), median(head)
		if e.change, e.low, e.high, enough = hodgesLehmann(changes, alpha); !enough {
			e.change = median(changes)
		}
	}
	if !enough {
		e.lacks = fmt.Sprintf("an interval needs %d pairs with successful calls on both sides, and there were %d", fewestPairs, len(changes))
		if m == p99 {
			e.lacks = fmt.Sprintf("an interval needs %d stretches of %s on each side, and there were %d",
				fewestPairs, text.Count(hist.SamplesFor(99), "successful call"), len(changes))
		}
	}
	return e
}

// hodgesLehmann is the centre of the values, with the interval of the signed-rank
// test. It assumes only symmetry, which random order provides, and a few slices
// that the machine spoiled do not move it.
func hodgesLehmann(values []float64, alpha float64) (centre, low, high float64, ok bool) {
	n := float64(len(values))
	// In the far tails the normal approximation errs on the wide side.
	cut := int(math.Floor(n*(n+1)/4 - distuv.UnitNormal.Quantile(1-alpha/2)*math.Sqrt(n*(n+1)*(2*n+1)/24)))
	if cut < 0 {
		return 0, 0, 0, false
	}
	var means []float64
	for i, a := range values {
		for _, b := range values[i:] {
			means = append(means, (a+b)/2)
		}
	}
	slices.Sort(means)
	return means[len(means)/2], means[cut], means[len(means)-1-cut], true
}

func studentT(freedom, alpha float64) float64 {
	return distuv.StudentsT{Sigma: 1, Nu: freedom}.Quantile(1 - alpha/2)
}
