package leak

import "math"

// Gauge is how to judge something that can grow over time.
type Gauge struct {
	// Quantile stands for a block of readings. The floor, 0, lies under saw-teeth and bursts.
	Quantile float64
	// Tolerance is the growth that means nothing, and the most that settling explains.
	Tolerance func(Growth) (noise, settling float64)
}

// The gauges of a process tree.
var (
	Bytes      = Gauge{0, bytesOverTime}
	Goroutines = Gauge{0, counted(100)}
	Threads    = Gauge{0, counted(32)}
	Children   = Gauge{0, counted(fewChildren)}
	// Descriptors may be a difference of two counts, which errs both ways.
	Descriptors = Gauge{0.5, counted(fewDescriptors)}
)

const (
	megabyte                    = 1e6
	fewDescriptors, fewChildren = 32, 8
)

// young is what a process of this size may add while its heap finds its size.
// V8's is the largest that was measured: a sound server on Node 26 went from 91 to 231 MB.
func young(start float64) float64 { return min(max(3*start, 24*megabyte), 160*megabyte) }

// hasty raises an allowance where there was less than enough to go by.
func hasty(had, enough float64) float64 { return max(1, math.Sqrt(enough/had)) }

func bytesOverTime(g Growth) (noise, settling float64) {
	// Warm-up follows the work done, which at a low rate takes many minutes.
	warming := young(g.Start) * min(1, 600/g.Span)
	// A collector may let a heap double before it runs, but does not wait long.
	garbage := g.Start * min(1, 120/g.Span)
	settling = max(warming*hasty(g.Life, 30), garbage, 8*megabyte, 0.1*g.Level)
	return max(min(warming, 64*megabyte)/8, 2*megabyte), settling
}

func counted(few float64) func(Growth) (noise, settling float64) {
	return func(g Growth) (noise, settling float64) { return max(few/4, 0.02*g.Level), max(few, 0.1*g.Level) }
}
