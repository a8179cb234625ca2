package leak

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distuv"
)

// A lifetime is cut into blocks, whose values are far less correlated than neighbouring readings.
const fewestBlocks, mostBlocks = 4, 12

// slope is growth for each unit of the axis, with the half-width of its 95% interval.
type slope struct{ rate, reach float64 }

// lifetimesOf splits readings where the process changed.
func lifetimesOf(readings []Reading) (lives [][]Reading) {
	for len(readings) > 0 {
		n := 1
		for n < len(readings) && readings[n].Lifetime == readings[0].Lifetime {
			n++
		}
		lives, readings = append(lives, readings[:n]), readings[n:]
	}
	return lives
}

// blocksOf stands for each block by one reading. The quantile 0 is the floor under a collector's saw-teeth.
func blocksOf(warm []Reading, quantile float64) (blocks []Reading) {
	count := min(len(warm), mostBlocks)
	for i := range count {
		block := slices.Clone(warm[i*len(warm)/count : (i+1)*len(warm)/count])
		slices.SortStableFunc(block, func(a, b Reading) int { return cmp.Compare(a.Value, b.Value) })
		blocks = append(blocks, block[int(quantile*float64(len(block)))])
	}
	return blocks
}

// fit finds one slope for all groups, each of which has its own intercept.
func fit(groups [][]Reading) slope {
	var xs, ys []float64
	for _, group := range groups {
		var at, value float64
		for _, r := range group {
			at, value = at+r.At/float64(len(group)), value+r.Value/float64(len(group))
		}
		for _, r := range group {
			xs, ys = append(xs, r.At-at), append(ys, r.Value-value)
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
func gradual(groups [][]Reading) bool {
	var growth, steepest float64
	for _, group := range groups {
		var rises []float64
		for i, r := range group[1:] {
			rises = append(rises, r.Value-group[i].Value)
		}
		slices.Sort(rises)
		growth += group[len(group)-1].Value - group[0].Value
		steepest += rises[len(rises)-1] + rises[len(rises)-2]
	}
	return steepest < 0.85*growth
}
