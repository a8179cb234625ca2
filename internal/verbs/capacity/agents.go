package capacity

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	model "github.com/mcpquake/mcpquake/analysis/capacity"
	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/internal/engine/load"
	"github.com/mcpquake/mcpquake/loadgen"
	"github.com/mcpquake/mcpquake/results"
)

const (
	// firstAgents is where a search starts, unless the scenario says how many to expect.
	firstAgents = 16
	// journeysInBudget is how many times a journey's pauses a default search may take.
	journeysInBudget = 50
	// stairs is the steps in which a trial's agents arrive.
	stairs = 16
)

func (s *search) inAgents() bool { return len(s.sc.Journeys) > 0 }

// vanishes is true if some sessions outlast their trial, and would count against the next.
func (s *search) vanishes() bool {
	return slices.ContainsFunc(s.sc.Journeys, func(j scenario.Journey) bool { return j.Vanish > 0 })
}

// startsAnother is true if a second copy of the server can run beside the first. A fleet has one rig at a time.
func (s *search) startsAnother() bool {
	u := s.sc.Upstreams[0]
	return len(s.sc.Upstreams) == 1 && s.sc.Shard.Count <= 1 && (u.BuiltIn() || u.Owned() && strings.Contains(u.URL, "{port}"))
}

// callsOfJourney is their mean number, less the handshake.
func callsOfJourney(all scenario.Journeys) float64 {
	var calls func(steps []scenario.Step) float64
	calls = func(steps []scenario.Step) (n float64) {
		for _, step := range steps {
			once := calls(step.Parallel)
			if step.Label() != "" {
				once++
			}
			n += once * float64(step.Repeat.Min+step.Repeat.Max) / 2
		}
		return n
	}
	var sum, weights float64
	for _, j := range all {
		sum, weights = sum+j.Weight*calls(j.Steps), weights+j.Weight
	}
	return sum / weights
}

// meanOf is the mean latency of the handshakes, or of all other calls.
func meanOf(slice load.Slice, handshakes bool) time.Duration {
	var sum, n float64
	for _, op := range slice.Operations {
		if (op.Name == scenario.Handshake) == handshakes && op.Latency.Histogram != nil {
			count := float64(op.Latency.TotalCount())
			sum, n = sum+count*op.Latency.Mean(), n+count
		}
	}
	return time.Duration(sum / max(n, 1))
}

// journeyLength is the mean, with calls as quick as those of the warm-up.
func (s *search) journeyLength() time.Duration { return s.journeyAmong(trial{Slice: s.idle}) }

// crowd brings the agents in, and then holds their number for the trial's length.
func crowd(t model.Trial) (stages []loadgen.Stage) {
	agents := int(t.RatePerS)
	for i := 1; i <= stairs; i++ {
		stages = append(stages, loadgen.Stage{Concurrency: (agents*i + stairs - 1) / stairs, Duration: max(t.Ramp/stairs, time.Millisecond), Ramp: true})
	}
	return append(stages, loadgen.Stage{Concurrency: agents, Duration: t.Length})
}

func (s *search) tryAgents(ctx context.Context, rig Rig, next model.Trial) (t trial, err error) {
	t.Trial = next
	agents := int(next.RatePerS)
	// Sessions are closed by the end of a slice, so their memory is read during it.
	done := make(chan struct{})
	var reader sync.WaitGroup
	var peak int64
	reader.Go(func() {
		for ticks := time.Tick(max(next.Length/8, 10*time.Millisecond)); ; {
			select {
			case <-ticks:
				peak = max(peak, rig.Usage().Upstream.RSS)
			case <-done:
				return
			}
		}
	})
	t.Slice, err = rig.Slice(ctx, crowd(next)...)
	close(done)
	reader.Wait()
	t.UpstreamRSS = peak

	switch {
	case scenario.IsUsage(err) && len(s.trials) > 0:
		t.Add(load.Slice{})
		t.broke, t.limit, err = "it could not be run", err.Error(), nil
	case t.PeakAgents < int64(agents-agents/40) && t.Failed == 0:
		t.broke = fmt.Sprintf("only %s came at once", text.Count(t.PeakAgents, "agent"))
		t.limit = t.broke + ", which is as many as mcpquake can start here"
	default:
		t.broke = cmp.Or(turnedAway(t.Slice), s.unfinished(t), s.connecting(t), s.dragging(t))
	}
	return t, err
}

// turnedAway notices a server that is full. The few agents that it refuses may be within any SLO on errors.
func turnedAway(slice load.Slice) string {
	for _, op := range slice.Operations {
		if op.Name == scenario.Handshake && 2*op.Failed > slice.Failed {
			return text.Count(op.Failed, "agent") + " could not open a session"
		}
	}
	return ""
}

// unfinished notices journeys that fail. One failed call ends a whole one, so an SLO on errors alone would let many through.
func (s *search) unfinished(t trial) string {
	var ok, failed int64
	for _, j := range t.Journeys {
		ok, failed = ok+j.OK, failed+j.Failed
	}
	if float64(failed) > 5*max(s.objective.errorShare(), 0.01)*float64(ok+failed) {
		return fmt.Sprintf("%s of %s failed", text.Number(failed), text.Count(ok+failed, "journey"))
	}
	return ""
}

// connecting notices agents that queue for a session, and so put no load on the calls that the SLO may name.
func (s *search) connecting(t trial) string {
	// A handshake is up to three requests, each of which may wait as a call does.
	waited := meanOf(t.Slice, true) - meanOf(s.idle, true) - 3*max(meanOf(t.Slice, false)-meanOf(s.idle, false), 0)
	if waited > max(s.journeyAmong(t)/20, 50*time.Millisecond) {
		return "agents waited " + text.Duration(meanOf(t.Slice, true)) + " to connect, on average"
	}
	return ""
}

// dragging notices journeys that are held up in an operation of which the SLO says nothing.
func (s *search) dragging(t trial) string {
	alone, took := s.journeyLength(), s.journeyAmong(t)
	if took > 2*alone+time.Duration((1+callsOfJourney(s.sc.Journeys))*float64(s.objective.patience())) {
		return fmt.Sprintf("a journey took %s, against %s alone", text.Duration(took), text.Duration(alone))
	}
	return ""
}

// journeyAmong is how long a journey takes with calls as slow as the trial's, whether or not one ended in it.
func (s *search) journeyAmong(t trial) time.Duration {
	calls := time.Duration(callsOfJourney(s.sc.Journeys) * float64(meanOf(t.Slice, false)))
	return s.sc.Journeys.Pauses() + meanOf(t.Slice, true) + calls
}

// steadyRate is the calls a second that ended while all the agents were there. Handshakes are not among them.
func steadyRate(t trial) float64 {
	var calls int64
	for _, op := range t.Operations {
		if op.Name != scenario.Handshake {
			calls += op.InWindow
		}
	}
	return float64(calls) / max(t.Window.Seconds(), 1e-9)
}

// finished is the journeys that ended while all the agents were there, and their mean length.
func finished(t trial) (journeys int64, mean time.Duration) {
	var sum float64
	for _, j := range t.Journeys {
		if j.InWindow > 0 {
			journeys, sum = journeys+j.InWindow, sum+float64(j.InWindow)*j.Latency.Mean()
		}
	}
	return journeys, time.Duration(sum / float64(max(journeys, 1)))
}

// unsettled checks a trial by Little's law: in a steady state, the agents are the journeys that end in a second times their length.
func (s *search) unsettled(t trial) string {
	journeys, mean := finished(t)
	accounted := float64(journeys) * mean.Seconds() / max(t.Window.Seconds(), 1e-9)
	// The journeys under way at either end blur the count, the more so for few agents and a short trial.
	blur := min(s.journeyAmong(t).Seconds()/t.Window.Seconds(), 1) * (0.15 + 0.8/math.Sqrt(t.RatePerS))
	if journeys == 0 || math.Abs(accounted/t.RatePerS-1) > 0.1+blur {
		return fmt.Sprintf("the journeys that ended in %s account for %s of them", text.Duration(t.Window), text.Number(int64(accounted+0.5)))
	}
	return ""
}

// countAgents puts the search's numbers, which are of agents, where results have them.
func countAgents(a *results.Capacity) {
	a.MaxAgents, a.FailsAtAgents = int(a.MaxRatePerS), int(a.FailsAtPerS)
	a.MaxRatePerS, a.FailsAtPerS, a.KneePerS = 0, 0, 0
	for i := range a.Curve {
		step := &a.Curve[i]
		if step.Agents, step.RatePerS = int(step.RatePerS), step.ThroughputPerS; step.Agents == a.MaxAgents {
			a.MaxRatePerS = step.RatePerS
		}
	}
}

// priceAgents takes the growth between the last two trials of the climb: memory
// that a later, larger one made the server take is seldom given back.
func (s *search) priceAgents() {
	less, more := trial{Slice: s.idle}, trial{Slice: s.idle}
	for _, t := range s.trials {
		if t.RatePerS <= more.RatePerS || !t.held() {
			break
		}
		less, more = more, t
	}
	if less.UpstreamRSS > 0 {
		s.answer.BytesPerSession = bytesEach(more.UpstreamRSS-less.UpstreamRSS, int64(more.RatePerS-less.RatePerS))
	}
}
