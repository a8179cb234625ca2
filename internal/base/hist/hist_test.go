package hist

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

func TestJoinedCountsAreTheMergedHistogram(t *testing.T) {
	dice := rand.New(rand.NewPCG(1, 2))
	first, second := New(), New()
	for range 2000 {
		Record(first, time.Duration(dice.Int64N(1<<dice.IntN(44))))
		Record(second, time.Duration(dice.Int64N(int64(time.Millisecond))))
	}
	joined := slices.Concat(CountsOf(first), CountsOf(second)).AddTo(New())
	if first.Merge(second); joined.TotalCount() != 4000 || !joined.Equals(first) {
		t.Errorf("%d values up to %d, want 4000 up to %d", joined.TotalCount(), joined.Max(), first.Max())
	}
}
