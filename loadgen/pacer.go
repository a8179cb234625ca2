package loadgen

import (
	"math"
	"math/rand/v2"
)

// A Pacer spaces the calls of an open loop. It has no clock: it counts in mean
// gaps, and the stage's rate turns those into time.
type Pacer interface {
	// Gap is the distance to a stage's call n, counted from 0, from the one before it or from the start.
	Gap(n int64) float64
}

// Even spaces calls evenly. Its value delays them by that fraction of a gap, so that shards interleave.
type Even float64

// Gap implements Pacer.
func (phase Even) Gap(n int64) float64 {
	if n == 0 {
		return math.Mod(float64(phase), 1)
	}
	return 1
}

// Poisson spaces calls at random, as independent users arrive. It serves one run at a time.
func Poisson(seed int64) Pacer { return poisson{rand.New(rand.NewPCG(uint64(seed), 0))} }

type poisson struct{ *rand.Rand }

func (p poisson) Gap(int64) float64 { return p.ExpFloat64() }
