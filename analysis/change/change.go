// Package change finds where a series of figures changed, by E-Divisive: Matteson and James,
// "A Nonparametric Approach for Multiple Change Point Analysis of Multivariate Data" (2014).
package change

import (
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/stat/combin"
)

const (
	// Shortest is the fewest values on each side of a change.
	Shortest = 3
	// mostShuffles bounds the time, and with it how small a chance can be shown.
	mostShuffles = 5000
)

// Points returns the index of the first value after each change, in order. A series of independent
// values with no change gets one with a chance of alpha. The same series always gives the same answer.
func Points(values []float64, alpha float64) (points []int) {
	random := rand.New(rand.NewPCG(1, 1))
	shuffles := min(int(math.Ceil(10/alpha)), mostShuffles)
	tolerated := int(alpha*float64(shuffles+1)) - 1
	s := splitter{sums: make([]float64, (len(values)+1)*(len(values)+1))}
	for {
		edges := slices.Concat([]int{0}, points, []int{len(values)})
		at, energy := s.best(values, edges)
		if energy <= 0 {
			return points
		}
		// If nothing changed between the points found so far, any order there is as likely as the real one.
		shuffled, matched := slices.Clone(values), 0
		for range shuffles {
			for i := 1; i < len(edges); i++ {
				part := shuffled[edges[i-1]:edges[i]]
				random.Shuffle(len(part), func(a, b int) { part[a], part[b] = part[b], part[a] })
			}
			if _, byChance := s.best(shuffled, edges); byChance >= energy*(1-1e-9) {
				matched++
			}
			if matched > max(tolerated, 0) {
				return points
			}
		}
		points = append(points, at)
		slices.Sort(points)
	}
}

// Needs is the fewest values in which Points can find a change: only then is the cleanest step, in their middle, unlikely enough.
func Needs(alpha float64) int {
	n := 2 * Shortest
	for 2/float64(combin.Binomial(n, n/2)) > max(alpha, 1.0/mostShuffles)/2 {
		n++
	}
	return n
}

// splitter keeps its table between shuffles.
type splitter struct{ sums []float64 }

// best returns the strongest split within any of the stretches between the edges.
func (s splitter) best(values []float64, edges []int) (at int, energy float64) {
	for i := 1; i < len(edges); i++ {
		if split, e := s.split(values[edges[i-1]:edges[i]]); e > energy {
			at, energy = edges[i-1]+split, e
		}
	}
	return at, energy
}

// split sets values[:at] against values[at:end], for every end, so that a later change cannot hide an earlier one.
func (s splitter) split(values []float64) (at int, energy float64) {
	// sum(i, j) adds up the distances from each of the first i values to each of the first j.
	width := len(values) + 1
	sum := func(i, j int) float64 { return s.sums[i*width+j] }
	clear(s.sums[:width])
	for i, a := range values {
		row := 0.0
		s.sums[(i+1)*width] = 0
		for j, b := range values {
			row += math.Abs(a - b)
			s.sums[(i+1)*width+j+1] = sum(i, j+1) + row
		}
	}
	for cut := Shortest; cut+Shortest <= len(values); cut++ {
		for end := cut + Shortest; end <= len(values); end++ {
			m, n := float64(cut), float64(end-cut)
			left, between := sum(cut, cut), sum(cut, end)-sum(cut, cut)
			right := sum(end, end) - left - 2*between
			if e := m * n / (m + n) * (2*between/(m*n) - left/(m*(m-1)) - right/(n*(n-1))); e > energy {
				at, energy = cut, e
			}
		}
	}
	return at, energy
}
