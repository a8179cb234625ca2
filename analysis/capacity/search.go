// Package capacity searches for the highest load that holds an SLO, and plans instances from it.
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
	precision = 1.06
	// swamped is the share of the offered rate below which what a server served is all that it can.
	swamped = 0.95
	// MostPerS is the highest rate that a search offers.
	MostPerS = 1e6
)

// Trial is a rate to offer, and for how long.
type Trial struct {
	RatePerS float64
	Length   time.Duration
	// Ramp is the time over which agents arrive, before Length begins.
	Ramp time.Duration
	// Confirms marks a long trial, whose rate is the answer if it holds.
	Confirms bool
}

// Search climbs until the SLO breaks, goes to what the swamped server served or else bisects, and
// confirms the answer in a longer trial. It has no clock: the caller says how much time is left.
type Search struct {
	// Latency is how long a call takes when none queues; a trial lasts several times that.
	Latency time.Duration
	// Calls is how many a trial must make for the SLO to be judged.
	Calls int64
	// Agents makes the rates whole numbers of agents at once, Calls a number of journeys, and Latency the
	// length of one that waits for nothing. Agents wait for their replies, so what they are served shows no ceiling.
	Agents bool

	budget time.Duration
	first  float64
	trials []outcome
	// standing has the trials that no later one has contradicted.
	standing []outcome
}

type outcome struct {
	Trial
	results.Step
}

func (o outcome) rate() float64 { return o.Trial.RatePerS }

// NewSearch starts at the rate first, and sizes its trials for the budget.
func NewSearch(first float64, budget time.Duration) *Search {
	return &Search{first: first, budget: budget}
}

// bounds is the highest trial that held and the lowest that broke. Either may be the zero outcome.
func (s *Search) bounds() (holds, breaks outcome) {
	for _, o := range s.standing {
		if o.Held && o.rate() >= holds.rate() {
			holds = o
		} else if !o.Held && (breaks.rate() == 0 || o.rate() <= breaks.rate()) {
			breaks = o
		}
	}
	return holds, breaks
}

// overran is true of a trial that broke with more offered than served.
func (s *Search) overran(o outcome) bool {
	return !o.Held && !s.Agents && o.ThroughputPerS < swamped*o.rate()
}

// refused is true of a trial in which so many calls failed that it was no hiccup.
func (o outcome) refused() bool { return o.ErrorShare >= 1-swamped }

// ceiling is what the server served when it was least swamped, or 0. A server that refuses
// calls may serve more when it need not, so its figure is only good for a guess above what holds.
func (s *Search) ceiling(holds float64) (served float64) {
	lowest := math.Inf(1)
	for _, o := range s.standing {
		if s.overran(o) && o.rate() <= lowest && (!o.refused() || o.ThroughputPerS > 1.1*holds) {
			lowest, served = o.rate(), o.ThroughputPerS
		}
	}
	return served
}

// count is the trials so far that match.
func (s *Search) count(match func(outcome) bool) (n int) {
	for _, o := range s.trials {
		if match(o) {
			n++
		}
	}
	return n
}

func seconds(s float64) time.Duration { return time.Duration(min(s, 1e9) * float64(time.Second)) }

// enough is how long a trial must last to make the calls that the SLO needs, however they are spaced.
func (s *Search) enough(rate float64) time.Duration {
	calls := float64(s.Calls) + 2.5*math.Sqrt(float64(s.Calls))
	if s.Agents {
		return seconds(calls / rate * s.journey(rate).Seconds())
	}
	return seconds(calls / rate)
}

// Needs is a budget in which the rate could be confirmed with the calls that the SLO needs.
func (s *Search) Needs(rate float64) time.Duration {
	quick, _, long := s.lengths()
	return max(2*s.enough(rate), 2*s.cost(s.trial(rate, long, true))+8*s.cost(s.trial(rate, quick, false)), s.budget*3/2)
}

// lengths are those of a trial that climbs, of one near the answer, and of one that confirms it.
func (s *Search) lengths() (quick, near, long time.Duration) {
	if s.Agents {
		return s.budget / 60, s.budget / 48, s.budget / 10
	}
	return max(s.budget/50, 2*s.Latency), max(s.budget/24, 4*s.Latency), max(s.budget/6, 6*s.Latency)
}

// cost adds the wait for the last call or journey.
func (s *Search) cost(t Trial) time.Duration { return t.Ramp + t.Length + max(t.Ramp, s.Latency) }

// journey is how long one should take among so many agents. Once a server serves all that it can, each further agent lengthens every journey.
func (s *Search) journey(agents float64) time.Duration {
	length, nearest := s.Latency, math.Inf(1)
	for _, o := range s.trials {
		took, distance := seconds(o.JourneyMS/1000), math.Abs(math.Log(agents/o.rate()))
		if took > s.Latency*5/4 && !o.refused() && distance <= nearest {
			length, nearest = max(s.Latency, seconds(took.Seconds()*agents/o.rate())), distance
		}
	}
	return length
}

func (s *Search) trial(rate float64, length time.Duration, confirms bool) Trial {
	var ramp time.Duration
	if rate = min(rate, MostPerS); s.Agents {
		// They arrive over one journey, which is the pace at which they later replace each other.
		rate = max(1, math.Round(rate))
		ramp = s.journey(rate)
		length = max(length, ramp)
		if confirms {
			length = max(length, 2*ramp)
		}
	} else {
		// A trial of fewer calls says nothing.
		length = max(length, seconds(4/rate))
	}
	// Where the SLO needs more calls than the budget has room for, the search still says what it can.
	if need := s.enough(rate); confirms && need <= s.budget*2/3 {
		length = max(length, need)
	}
	return Trial{RatePerS: rate, Length: length, Ramp: ramp, Confirms: confirms}
}

// Next returns the next trial, or false when the search is over.
func (s *Search) Next(left time.Duration) (Trial, bool) {
	t, ok := s.propose(left)
	holds, _ := s.bounds()
	if _, _, long := s.lengths(); ok && s.Agents && !t.Confirms && holds.Held && !holds.Confirms {
		// More agents may make far longer journeys, which must leave time for an answer.
		if answer := s.trial(holds.rate(), long, true); s.cost(t)+s.cost(answer) > left {
			t = answer
		}
	}
	// A first answer is worth a shorter confirmation; a better one is not.
	if room := left - (s.cost(t) - t.Length); t.Confirms && !holds.Confirms && room >= t.Length/2 {
		t.Length = min(t.Length, room)
	}
	return t, ok && s.cost(t) <= left
}

func (s *Search) propose(left time.Duration) (Trial, bool) {
	quick, near, long := s.lengths()
	holds, breaks := s.bounds()
	low, high, ceiling := holds.rate(), breaks.rate(), s.ceiling(holds.rate())
	between := func(rate float64) bool { return rate > low*1.02 && rate < high/1.02 }
	narrow := low >= MostPerS || high > 0 && (high <= low*precision || s.Agents && high <= low+1)
	once := s.count(func(o outcome) bool { return !o.Held && o.rate() >= high/precision && o.rate() <= high*precision }) == 1
	// One break that the server kept up with may be a hiccup of the machine.
	queued := s.Agents && !breaks.Unsettled && seconds(breaks.JourneyMS/1000) > 3*s.Latency
	doubted := once && !s.overran(breaks) && !breaks.refused() && !queued
	guess := math.Sqrt(low * high)
	if between(0.97 * ceiling) {
		guess = 0.97 * ceiling
	}

	switch {
	case len(s.trials) == 0 && s.Agents:
		return s.trial(s.first, quick, false), true
	case len(s.trials) == 0:
		// The first trial must fit its calls into a small part of the budget.
		return s.trial(max(s.first, 4/(s.budget/10).Seconds()), quick, false), true
	case holds.Confirms:
		return s.improve(holds, breaks, guess, narrow)
	case low == 0 && doubted && !breaks.Confirms:
		return s.trial(high, quick, false), true
	case low == 0 && !breaks.Confirms:
		t := s.trial(high/4, quick, false)
		if between(0.97*ceiling) && once {
			t = s.trial(guess, near, false)
		}
		return t, t.RatePerS < high && t.Length <= s.budget/3
	case breaks.Confirms:
		// Each confirmation that breaks doubles the step back.
		back := 0.04 * math.Pow(2, float64(s.count(func(o outcome) bool { return o.Confirms && !o.Held })-1))
		if left < 2*s.cost(s.trial(high, long, true)) {
			back *= 2
		}
		rate := min(high*max(1-back, 0.5), cmp.Or(0.97*ceiling, high))
		t := s.trial(max(rate, low), long, true)
		if s.Agents && t.RatePerS >= high {
			t.RatePerS = high - 1
		}
		return t, t.RatePerS > 0
	}

	// Time is kept for a second confirmation, unless there would be no answer worth confirming.
	reserve := s.cost(s.trial(max(low, 0.97*ceiling), long, true))
	if high > 0 && (high < 1.5*low || between(0.97*ceiling)) {
		reserve *= 2
	}
	hurried := left < reserve+s.cost(s.trial(low, near, false))
	switch {
	case hurried && between(0.97*ceiling):
		return s.trial(guess, long, true), true
	case hurried || low >= MostPerS:
		return s.trial(low, long, true), true
	case high == 0:
		return s.trial(low*s.stride(holds), quick, false), true
	case between(0.97 * ceiling):
		return s.trial(guess, near, false), true
	case doubted && high > 1.5*low:
		return s.trial(high, quick, false), true
	case low > 0.94*ceiling && between(1.12*ceiling) && once:
		// The ceiling rests on one short trial. This tests it, and finds a rate that breaks near the answer.
		return s.trial(1.12*ceiling, near, false), true
	case narrow && doubted && ceiling == 0:
		return s.trial(1.5*high, quick, false), true
	case narrow || low > 0.94*ceiling && low < 1.02*ceiling:
		if ceiling > 0 && low > 0.985*ceiling {
			// So near, a queue would take longer to show than any trial lasts.
			low = 0.97 * ceiling
		}
		return s.trial(low, long, true), true
	}
	return s.trial(guess, near, false), true
}

// stride is long while calls do not queue.
func (s *Search) stride(holds outcome) float64 {
	if holds.P50MS > 2*s.trials[0].P50MS+1 {
		return 2
	}
	return 4
}

// improve spends spare time on a rate above the one that is confirmed.
func (s *Search) improve(holds, breaks outcome, guess float64, narrow bool) (Trial, bool) {
	quick, _, long := s.lengths()
	low, high, ceiling := holds.rate(), breaks.rate(), s.ceiling(holds.rate())
	switch {
	case low >= MostPerS:
		return Trial{}, false
	case high == 0:
		return s.trial(2*low, quick, false), true
	case low >= 0.94*ceiling && low <= ceiling:
		// It could serve hardly more, whatever the SLO.
		return Trial{}, false
	case !narrow:
		return s.trial(guess, long, true), true
	}
	// A break well under the ceiling gets one more chance, in case it was a hiccup.
	chances := s.count(func(o outcome) bool { return o.Confirms && !o.Held && o.rate() >= high })
	if ceiling > high*precision && chances < 2 {
		return s.trial(min(1.15*high, 0.97*ceiling), long, true), true
	}
	return Trial{}, false
}

// Record takes the outcome of the trial that Next returned.
func (s *Search) Record(trial Trial, step results.Step) {
	latest := outcome{trial, step}
	s.standing = slices.DeleteFunc(s.standing, func(old outcome) bool {
		if latest.Held {
			return !old.Held && old.rate() <= latest.rate() || old.Held && latest.Confirms && old.rate() > latest.rate()
		}
		// A short trial above what the server can serve only ended before its queue showed.
		beyond := s.overran(latest) && !latest.refused() && old.rate() > max(latest.ThroughputPerS, latest.rate()/1.2)
		return old.Held && !old.Confirms && (old.rate() >= latest.rate() || beyond)
	})
	s.trials, s.standing = append(s.trials, latest), append(s.standing, latest)
}

// Answer fills in what the trials so far have shown. Its rate is the highest that was confirmed, if any was.
func (s *Search) Answer() results.Capacity {
	holds, breaks := s.bounds()
	c := results.Capacity{MaxRatePerS: holds.rate(), FailsAtPerS: breaks.rate()}
	for _, o := range s.standing {
		if o.Held && o.Confirms && (!c.Confirmed || o.rate() > c.MaxRatePerS) {
			c.MaxRatePerS, c.Confirmed = o.rate(), true
		}
	}
	for _, o := range s.trials {
		c.Curve = append(slices.DeleteFunc(c.Curve, func(old results.Step) bool { return old.RatePerS == o.Step.RatePerS }), o.Step)
	}
	slices.SortFunc(c.Curve, func(a, b results.Step) int { return cmp.Compare(a.RatePerS, b.RatePerS) })
	quickest := math.Inf(1)
	for _, step := range c.Curve {
		if !step.Held || step.RatePerS > c.MaxRatePerS {
			continue
		}
		// The knee is the last rate at which calls hardly queue.
		if quickest = min(quickest, step.P50MS); step.P50MS <= 1.5*quickest {
			c.KneePerS = step.RatePerS
		}
	}
	return c
}
