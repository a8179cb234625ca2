package change

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"
)

// scatters is how many times the usual distance of a value from its median a shift must come to.
// A machine has slow spells, which no shuffle can tell from a small change.
const scatters = 3

// Shift is a lasting change, at the index of its first value.
type Shift struct {
	At            int
	Before, After float64
}

// Shifts returns the changes of over least between medians. Small steps add up until they come to that.
func Shifts(values []float64, alpha, least float64) (shifts []Shift) {
	edges := slices.Concat([]int{0}, Points(values, alpha), []int{len(values)})
	if len(edges) == 2 {
		return nil
	}
	level, scatter := medians(values[:edges[1]])
	for i := 2; i < len(edges); i++ {
		next, nextScatter := medians(values[edges[i-1]:edges[i]])
		if math.Abs(next-level) > max(least, scatters*(scatter+nextScatter)/2) {
			shifts = append(shifts, Shift{edges[i-1], level, next})
			level, scatter = next, nextScatter
		}
	}
	return shifts
}

// medians returns that of the values, and that of their distances from it.
func medians(values []float64) (level, scatter float64) {
	sorted := slices.Sorted(slices.Values(values))
	level = stat.Quantile(0.5, stat.Empirical, sorted, nil)
	for i, v := range sorted {
		sorted[i] = math.Abs(v - level)
	}
	slices.Sort(sorted)
	return level, stat.Quantile(0.5, stat.Empirical, sorted, nil)
}
