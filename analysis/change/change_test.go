package change

import (
	"math/rand/v2"
	"slices"
	"testing"
)

// series has 30 values with 2% of noise, which are a tenth higher from each odd step to the next.
func series(random *rand.Rand, steps ...int) []float64 {
	values := make([]float64, 30)
	for i := range values {
		passed, _ := slices.BinarySearch(steps, i+1)
		values[i] = 0.1*float64(passed%2) + 0.02*random.NormFloat64()
	}
	return values
}

func TestStepsAreFoundWhereTheyAre(t *testing.T) {
	random := rand.New(rand.NewPCG(7, 0))
	for _, steps := range [][]int{{15}, {5}, {26}, {10, 20}} {
		exact := 0
		for range 10 {
			if slices.Equal(Points(series(random, steps...), 0.005), steps) {
				exact++
			}
		}
		if exact < 9 {
			t.Errorf("steps at %v were found in %d of 10 series", steps, exact)
		}
	}
}

func TestNoiseIsNoChange(t *testing.T) {
	random, alarms := rand.New(rand.NewPCG(8, 0)), 0
	for range 500 {
		values := series(random)
		values[random.IntN(len(values))] += random.ExpFloat64()
		alarms += len(Points(values, 0.01))
	}
	if alarms > 10 {
		t.Errorf("%d changes in 500 series that have none, where 5 are expected", alarms)
	}
	for _, values := range [][]float64{nil, {1, 2}, make([]float64, 30)} {
		if got := Points(values, 0.01); got != nil {
			t.Errorf("%v changes at %v", values, got)
		}
	}
}

func TestSmallStepsAddUp(t *testing.T) {
	var values []float64
	for _, level := range []float64{0, 0.03, 0.06} {
		values = append(values, slices.Repeat([]float64{level}, 10)...)
	}
	if got := Shifts(values, 0.01, 0.05); !slices.Equal(got, []Shift{{20, 0, 0.06}}) {
		t.Errorf("got %v", got)
	}
	if got := Shifts(values[:20], 0.01, 0.05); got != nil {
		t.Errorf("a step within the margin gave %v", got)
	}
}
