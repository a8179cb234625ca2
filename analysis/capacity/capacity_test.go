package capacity

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/mcpquake/mcpquake/results"
)

// search runs against a queue that serves so many calls a second in 20 ms each, under
// the SLO p99<100ms, on a machine whose hiccups spoil a share of the trials.
func search(random *rand.Rand, serves, first, hiccups float64) (answer results.Capacity, left time.Duration) {
	left = 34 * time.Second
	s := NewSearch(first, left)
	for trial, ok := s.Next(left); ok; trial, ok = s.Next(left) {
		backlog := max(0, trial.RatePerS/serves-1) * trial.Length.Seconds()
		step := results.Step{RatePerS: trial.RatePerS, ThroughputPerS: min(trial.RatePerS, serves), P50MS: 20 + 500*backlog, P99MS: 20 + 1000*backlog}
		step.Held = step.P99MS < 100 && random.Float64() >= hiccups
		left -= trial.Length + time.Duration(min(backlog, 1)*float64(time.Second))
		s.Record(trial, step)
	}
	return s.Answer(), left
}

func TestSearchFindsTheLimit(t *testing.T) {
	for _, c := range []struct{ serves, first float64 }{{200, 25}, {200, 190}, {200, 3000}, {7, 2}, {30_000, 1000}} {
		got, left := search(rand.New(rand.NewPCG(1, 0)), c.serves, c.first, 0)
		if share := got.MaxRatePerS / c.serves; !got.Confirmed || share < 0.9 || share > 1.02 || got.FailsAtPerS <= got.MaxRatePerS ||
			got.KneePerS == 0 || got.KneePerS > got.MaxRatePerS || left < 0 {
			t.Errorf("%+v: got %+v with %v left", c, got, left)
		}
	}
}

func TestSearchOutlastsHiccups(t *testing.T) {
	near := 0
	for seed := range uint64(200) {
		if got, _ := search(rand.New(rand.NewPCG(seed, 0)), 200, 25, 0.1); got.Confirmed && got.MaxRatePerS > 170 && got.MaxRatePerS < 205 {
			near++
		}
	}
	if near < 180 {
		t.Errorf("%d of 200 searches came within 15%%", near)
	}
}

func TestSearchEndsWhenNothingHolds(t *testing.T) {
	if got, left := search(rand.New(rand.NewPCG(1, 0)), 200, 25, 1); got.MaxRatePerS != 0 || got.Confirmed || got.FailsAtPerS == 0 || left < 0 {
		t.Errorf("got %+v with %v left", got, left)
	}
}

func TestAPlanCountsEachReplicaAsAnInstance(t *testing.T) {
	three := results.Capacity{MaxRatePerS: 300, Confirmed: true, Replicas: 3}
	if got := Plan(three, 1000, 0).Instances; got != 11 {
		t.Errorf("%d instances, want 10 of 100 calls/s and a spare", got)
	}
}

func TestPlan(t *testing.T) {
	measured := results.Capacity{MaxRatePerS: 200, Confirmed: true}
	for rate, want := range map[float64]int{1: 2, 140: 2, 141: 3, 1400: 11} {
		if got := Plan(measured, rate, 0.3).Instances; got != want {
			t.Errorf("%v calls/s: %d instances, want %d", rate, got, want)
		}
	}
	for _, unknown := range []results.Capacity{{}, {MaxRatePerS: 200}} {
		if got := Plan(unknown, 100, 0.3); got != nil {
			t.Errorf("a plan from %+v: %+v", unknown, got)
		}
	}
}
