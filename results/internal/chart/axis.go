package chart

import (
	"math"
	"slices"

	"github.com/go-analyze/charts/chartdraw"
)

// Axis runs between round values around the data. A linear one begins at zero.
type Axis struct {
	Log bool
	// Fine lets a logarithmic axis of a few decades tick at 2 and 5 as well.
	Fine  bool
	Label func(float64) string
	// Steps are the round distances between ticks, if not 1, 2 and 5 times a power of ten.
	Steps []float64
}

// place returns NaN for a value that the axis cannot show.
func (a Axis) place(v float64) float64 {
	const smallest, largest = 1e-9, 1e15
	switch {
	case v < 0 || v > largest || a.Log && v < smallest:
		return math.NaN()
	case a.Log:
		return math.Log10(v)
	}
	return v
}

// ticks returns from two to about most+1 ticks that enclose the placed values.
func (a Axis) ticks(values []float64, most int) []chartdraw.Tick {
	low, high := 0.0, slices.Max(values)
	if a.Fine && high-slices.Min(values) <= float64(most-1)/3 {
		return a.fineTicks(slices.Min(values), high)
	}
	var step float64
	if a.Log {
		low = math.Floor(slices.Min(values))
		step = max(math.Ceil((high-low)/float64(most)), 1)
	} else {
		step = a.step(high / float64(most))
	}
	var ticks []chartdraw.Tick
	for i := 0.0; len(ticks) < 2 || ticks[len(ticks)-1].Value < high-step/1e6; i++ {
		at := low + i*step
		value := at
		if a.Log {
			value = math.Pow(10, at)
		}
		ticks = append(ticks, chartdraw.Tick{Value: at, Label: a.Label(value)})
	}
	return ticks
}

func (a Axis) fineTicks(low, high float64) []chartdraw.Tick {
	var ticks []chartdraw.Tick
	for power := int(math.Floor(low)); ; power++ {
		for _, multiple := range []float64{1, 2, 5} {
			value := multiple * math.Pow10(power)
			at := math.Log10(value)
			if at <= low {
				ticks = nil
			}
			if ticks = append(ticks, chartdraw.Tick{Value: at, Label: a.Label(value)}); at >= high && len(ticks) > 1 {
				return ticks
			}
		}
	}
}

// step is the first round distance that is at least least.
func (a Axis) step(least float64) float64 {
	if i := slices.IndexFunc(a.Steps, func(step float64) bool { return step >= least }); i >= 0 {
		return a.Steps[i]
	}
	if least < 1e-9 {
		return 1
	}
	power := math.Pow(10, math.Floor(math.Log10(least)))
	for _, multiple := range []float64{1, 2, 5} {
		if multiple*power >= least {
			return multiple * power
		}
	}
	return 10 * power
}
