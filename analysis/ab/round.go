package ab

import (
	"cmp"
	"math"
	"slices"
	"time"

	hdr "github.com/HdrHistogram/hdrhistogram-go"

	"github.com/mcpquake/mcpquake/internal/base/hist"
)

// Slice is a short stretch of load on one side.
type Slice struct {
	// Latency holds the successful calls.
	Latency *hdr.Histogram
	// Errors counts the calls that failed or were shed.
	Errors  int64
	Elapsed time.Duration
}

// Stretch is a Slice with what it cost, and its parts.
type Stretch struct {
	Slice
	// CPU is 0 where it cannot be read.
	CPU time.Duration
	// Operations is by name. It is empty if all calls are of one kind.
	Operations map[string]Slice
}

// Pair is base and head, under the same load.
type Pair [2]Stretch

// Round is all that one start of each build showed. A view that was not taken is empty.
type Round struct {
	// Shared had both builds at work at once, on one CPU. It gives cpu, throughput and p99.
	Shared []Pair
	// Turns had them one after the other. It gives each p50, and stands in for Shared.
	Turns []Pair
	// Parallel had them one after the other, with many calls in flight and every CPU.
	Parallel []Pair
	// Took includes starting them.
	Took time.Duration
}

func (s Slice) ok() int64 {
	if s.Latency == nil {
		return 0
	}
	return s.Latency.TotalCount()
}

func (s Slice) calls() int64 { return s.ok() + s.Errors }

// add leaves out the operations.
func (s *Stretch) add(next Stretch) {
	if next.ok() > 0 {
		if s.Latency == nil {
			s.Latency = hdr.Import(next.Latency.Export())
		} else {
			s.Latency.Merge(next.Latency)
		}
	}
	s.Errors += next.Errors
	s.Elapsed += next.Elapsed
	s.CPU += next.CPU
}

func sum(pairs ...Pair) (all Pair) {
	for _, pair := range pairs {
		all[0].add(pair[0])
		all[1].add(pair[1])
	}
	return all
}

// only narrows the pairs to one operation.
func only(operation string, pairs []Pair) (narrowed []Pair) {
	for _, p := range pairs {
		narrowed = append(narrowed, Pair{{Slice: p[0].Operations[operation]}, {Slice: p[1].Operations[operation]}})
	}
	return narrowed
}

// sample is one figure of base and of head, with the calls behind each.
type sample struct {
	value [2]float64
	calls [2]int64
}

// read has no calls behind it unless both sides have the figure.
func (p Pair) read(m metric) (s sample) {
	for i, side := range p {
		switch s.calls[i] = side.ok(); {
		case side.ok() == 0:
		case m == p50:
			s.value[i] = hist.Millis(side.Latency, 50)
		case m == p99:
			s.value[i] = hist.Millis(side.Latency, 99)
		case m == cpu:
			s.value[i] = side.CPU.Seconds() * 1000 / float64(side.calls())
		default:
			s.value[i] = float64(side.ok()) / max(side.Elapsed, 1).Seconds()
		}
		if s.value[i] <= 0 {
			return sample{}
		}
	}
	return s
}

func errorsOf(pairs ...Pair) (s sample) {
	for i := range s.value {
		for _, pair := range pairs {
			s.value[i] += float64(pair[i].Errors)
			s.calls[i] += pair[i].calls()
		}
		s.value[i] /= float64(max(s.calls[i], 1))
	}
	return s
}

func (s sample) fewestCalls() int64 { return min(s.calls[0], s.calls[1]) }

// typicalMedian averages the p50 of the middle half of the pairs, ranked by
// their change. The others are those in which a neighbour hit one side.
func typicalMedian(pairs []Pair) sample {
	var samples []sample
	for _, pair := range pairs {
		if s := pair.read(p50); s.fewestCalls() > 0 {
			samples = append(samples, s)
		}
	}
	slices.SortFunc(samples, func(a, b sample) int { return cmp.Compare(a.value[1]/a.value[0], b.value[1]/b.value[0]) })
	outer := (len(samples) + 1) / 4
	return average(p50, samples[outer:len(samples)-outer])
}

// average is geometric but for errors, so that the change between its two figures is the mean change.
func average(m metric, samples []sample) (mean sample) {
	for i := range mean.value {
		for _, s := range samples {
			value := s.value[i]
			if m != errorShare {
				value = math.Log(value)
			}
			mean.value[i] += value / float64(len(samples))
			mean.calls[i] += s.calls[i]
		}
		if m != errorShare && len(samples) > 0 {
			mean.value[i] = math.Exp(mean.value[i])
		}
	}
	return mean
}
