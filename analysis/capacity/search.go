// Package capacity searches for the highest rate that holds an SLO, and plans instances from it.
package capacity

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/mcpquake/mcpquake/results"
)

const (
	// precision is how close a rate that holds and one that breaks must come.
	precision = 1.05
	// swamped is the share of the offered rate below which a break is surely no accident.
	swamped = 0.8
	// MostPerS is the highest rate that a search offers.
	MostPerS = 1e6
)

// Trial is a rate to offer, and for how long.
type Trial struct {
	RatePerS float64
	Length   time.Duration
	// Confirms marks the long trial of the rate that the search has settled on.
	Confirms bool
}

// Search doubles the rate until the SLO breaks, bisects, and confirms the
// answer in a longer trial. It has no clock: the caller says how much time is left.
type Search struct {
	budget time.Duration
	first  float64
	// holds is the highest rate believed to hold, and breaks the lowest believed not to; 0 is none.
	holds, breaks float64
	// doubted is a rate that broke once, perhaps by a hiccup of the machine.
	doubted float64
	// ceiling is the throughput of the last trial that swamped the server.
	ceiling float64
	// retreat is how far to step back when a confirmation breaks; 0 until one has.
	retreat float64
	// Each of these second looks is taken once.
	lookedBeyond, reachedUp bool
	confirmed               bool
	steps                   []results.Step
}

// NewSearch starts at the rate first, and sizes its trials for the budget.
func NewSearch(first float64, budget time.Duration) *Search {
	// The first trial must fit its four calls into a small part of the budget.
	return &Search{first: min(max(first, 4/(budget/10).Seconds()), MostPerS), budget: budget}
}

// Next returns the next trial, or false when the search is over.
func (s *Search) Next(left time.Duration) (Trial, bool) {
	short, long := s.budget/30, s.budget/6
	if s.confirmed && !s.reachedUp && s.holds < 0.9*s.ceiling && left >= long {
		// The server has served far more, and there is time to see whether hiccups held the answer down.
		return Trial{RatePerS: 0.95 * s.ceiling, Length: long, Confirms: true}, true
	}
	if s.confirmed || left < 2*short {
		return Trial{}, false
	}
	if s.holds == 0 {
		rate := s.first
		if s.breaks > 0 {
			rate = cmp.Or(s.doubted, s.breaks/4)
		}
		// A trial of fewer calls says nothing.
		length := max(short, time.Duration(min(4/rate, 1e6)*float64(time.Second)))
		return Trial{RatePerS: rate, Length: length}, length <= min(left, s.budget/3)
	}
	// Keep time for a second confirmation.
	found := s.breaks > 0 && s.breaks/s.holds <= precision || s.holds >= MostPerS
	if found && s.ceiling == 0 && s.breaks > 0 && !s.lookedBeyond && s.retreat == 0 && left >= 2*long {
		// The server was never swamped, so make sure that the breaks were not hiccups.
		return Trial{RatePerS: min(1.5*s.breaks, MostPerS), Length: short}, true
	}
	if found || s.retreat > 0 || left < 2*long {
		return Trial{RatePerS: s.holds, Length: min(long, left), Confirms: true}, left >= long/2
	}
	switch {
	case s.doubted > 0:
		return Trial{RatePerS: s.doubted, Length: short}, true
	case s.breaks == 0:
		return Trial{RatePerS: min(2*s.holds, MostPerS), Length: short}, true
	}
	// What a swamped server got through is a better guess than the middle.
	for _, guess := range []float64{0.95 * s.ceiling, 1.04 * s.ceiling, 1.09 * s.ceiling, 1.25 * s.ceiling} {
		if guess > s.holds*1.02 && guess < s.breaks/1.02 {
			return Trial{RatePerS: guess, Length: 3 * short / 2}, true
		}
	}
	return Trial{RatePerS: math.Sqrt(s.holds * s.breaks), Length: 3 * short / 2}, true
}

// Record takes the outcome of the trial that Next returned.
func (s *Search) Record(trial Trial, step results.Step) {
	rate := trial.RatePerS
	s.steps = append(slices.DeleteFunc(s.steps, func(old results.Step) bool { return old.RatePerS == rate }), step)
	wasDoubted := s.doubted == rate
	s.doubted = 0
	switch {
	case s.confirmed:
		if s.reachedUp = true; step.Held {
			s.holds, s.breaks = rate, s.lowestBreakAbove(rate)
		}
	case s.breaks > 0 && rate > s.breaks:
		if s.lookedBeyond = !step.Held; step.Held {
			s.holds, s.breaks = rate, 0
		}
	case step.Held:
		s.holds, s.confirmed = rate, trial.Confirms
	case trial.Confirms:
		s.retreat = max(2*s.retreat, 0.05)
		s.breaks, s.holds = rate, rate*max(1-s.retreat, 0.5)
	case step.ThroughputPerS < swamped*rate && (wasDoubted || s.breaks == 0 && step.ThroughputPerS > 0.9*s.holds && s.holds > 0):
		s.breaks, s.ceiling = rate, step.ThroughputPerS
	case wasDoubted || s.ceiling > 0 && rate > s.ceiling || s.breaks > 0 && s.breaks/s.holds < 1.2:
		s.breaks = rate
	default:
		s.doubted = rate
	}
}

func (s *Search) lowestBreakAbove(rate float64) (lowest float64) {
	for _, step := range s.steps {
		if !step.Held && step.RatePerS > rate && (lowest == 0 || step.RatePerS < lowest) {
			lowest = step.RatePerS
		}
	}
	return lowest
}

// Answer fills in what the trials so far have shown.
func (s *Search) Answer() results.Capacity {
	c := results.Capacity{Confirmed: s.confirmed, FailsAtPerS: s.breaks, Curve: slices.Clone(s.steps)}
	slices.SortFunc(c.Curve, func(a, b results.Step) int { return cmp.Compare(a.RatePerS, b.RatePerS) })
	quickest := math.Inf(1)
	for _, step := range c.Curve {
		if !step.Held || step.RatePerS > s.holds {
			continue
		}
		c.MaxRatePerS = step.RatePerS
		// The knee is the last rate at which calls hardly queue.
		if quickest = min(quickest, step.P50MS); step.P50MS <= 1.5*quickest {
			c.KneePerS = step.RatePerS
		}
	}
	return c
}
