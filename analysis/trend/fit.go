package trend

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distuv"
)

const (
	// warmUp is the share of each lifetime that is left out, up to longestWarmUp seconds.
	warmUp        = 1.0 / 3
	longestWarmUp = 1800
	// A lifetime is cut into blocks, whose values are far less correlated than neighbouring readings.
	fewestBlocks, mostBlocks = 4, 12
	// fewestSeconds of readings, over all lifetimes, are needed to say anything.
	fewestSeconds = 10
)

// reading is a value at a time in seconds.
type reading struct {
	at, value float64
	lifetime  int
}

// slope is growth a second, with the half-width of its 95% interval.
type slope struct{ rate, reach float64 }

// shape is how a series moves after warm-up, within its lifetimes.
type shape struct {
	whole, early, late slope
	// span is the longest stretch that was judged, in seconds. Settling begins anew with
	// each lifetime, so lifetimes make a slope surer but do not add up to more growth.
	span float64
	// level is the value at the end of warm-up.
	level     float64
	lifetimes int
	gradual   bool
}

// shapeOf takes each block's quantile: 0 is the floor under a collector's saw-teeth.
func shapeOf(readings []reading, quantile float64) (s shape, ok bool) {
	var whole, early, late [][]reading
	var levels []float64
	var seconds float64
	for len(readings) > 0 {
		n := 1
		for n < len(readings) && readings[n].lifetime == readings[0].lifetime {
			n++
		}
		blocks, span := blocksOf(readings[:n], quantile)
		readings = readings[n:]
		if blocks == nil {
			continue
		}
		half := len(blocks) / 2
		whole, early, late = append(whole, blocks), append(early, blocks[:half]), append(late, blocks[half:])
		levels = append(levels, blocks[0].value)
		s.span, seconds = max(s.span, span), seconds+span
	}
	if seconds < fewestSeconds {
		return s, false
	}
	s.whole, s.early, s.late = fit(whole), fit(early), fit(late)
	s.level, s.lifetimes, s.gradual = stat.Mean(levels, nil), len(whole), gradual(whole)
	return s, !math.IsNaN(s.whole.rate + s.early.rate + s.late.rate)
}

func blocksOf(life []reading, quantile float64) (blocks []reading, span float64) {
	first, last := life[0].at, life[len(life)-1].at
	warm := first + min(warmUp*(last-first), longestWarmUp)
	from := slices.IndexFunc(life, func(r reading) bool { return r.at >= warm })
	if from < 0 || len(life)-from < fewestBlocks {
		return nil, 0
	}
	life = life[from:]
	count := min(len(life), mostBlocks)
	for i := range count {
		block := slices.Clone(life[i*len(life)/count : (i+1)*len(life)/count])
		slices.SortStableFunc(block, func(a, b reading) int { return cmp.Compare(a.value, b.value) })
		blocks = append(blocks, block[int(quantile*float64(len(block)))])
	}
	return blocks, last - life[0].at
}

// fit finds one slope for all groups, each of which has its own intercept.
func fit(groups [][]reading) slope {
	var xs, ys []float64
	for _, group := range groups {
		var at, value float64
		for _, r := range group {
			at, value = at+r.at/float64(len(group)), value+r.value/float64(len(group))
		}
		for _, r := range group {
			xs, ys = append(xs, r.at-at), append(ys, r.value-value)
		}
	}
	_, rate := stat.LinearRegression(xs, ys, nil, true)
	freedom := float64(len(xs) - len(groups) - 1)
	if freedom < 1 {
		return slope{rate, math.Inf(1)}
	}
	var residual, spread float64
	for i, x := range xs {
		miss := ys[i] - rate*x
		residual, spread = residual+miss*miss, spread+x*x
	}
	t := distuv.StudentsT{Sigma: 1, Nu: freedom}.Quantile(0.975)
	return slope{rate, t * math.Sqrt(residual/freedom/spread)}
}

// gradual reports whether the growth is more than a step or two, as bursts leave behind.
func gradual(groups [][]reading) bool {
	var growth, steepest float64
	for _, group := range groups {
		var rises []float64
		for i, r := range group[1:] {
			rises = append(rises, r.value-group[i].value)
		}
		slices.Sort(rises)
		growth += group[len(group)-1].value - group[0].value
		steepest += rises[len(rises)-1] + rises[len(rises)-2]
	}
	return steepest < 0.85*growth
}

// rising is true of growth that is sure, and is not dying away.
func (s shape) rising() bool {
	return s.gradual && s.whole.rate > s.whole.reach && s.late.rate > s.whole.rate/2 && s.late.rate > 0.6*s.early.rate
}

// sustained is true if it has been rising all along.
func (s shape) sustained() bool { return s.rising() && s.early.rate > s.whole.rate/4 }
