package capacity

import (
	"context"
	"fmt"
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
	journeysInBudget = 40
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

// journeyLength is the mean, with calls as quick as those of the warm-up.
func (s *search) journeyLength() time.Duration {
	var agents int64
	for _, j := range s.idle.Journeys {
		agents += j.OK + j.Failed + j.Cancelled
	}
	return s.sc.Journeys.Pauses() + time.Duration(s.idle.Latency.Mean()*float64(s.idle.OK)/float64(max(agents, 1)))
}

// crowd has the agents arrive over one journey's length, which is the pace at which they later replace each other.
func crowd(agents int, length, journey time.Duration) (stages []loadgen.Stage) {
	step := min(journey, length*4/5) / stairs
	for i := 1; i < stairs && step >= time.Millisecond; i++ {
		stages = append(stages, loadgen.Stage{Concurrency: (agents*i + stairs - 1) / stairs, Duration: step})
		length -= step
	}
	return append(stages, loadgen.Stage{Concurrency: agents, Duration: length})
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
	t.Slice, err = rig.Slice(ctx, crowd(agents, next.Length, s.journeyLength())...)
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
		t.broke = turnedAway(t.Slice)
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

// steadyRate is the calls a second that so many agents make, without the trial's start and end.
func steadyRate(t trial) float64 {
	var completed, seconds float64
	for _, j := range t.Journeys {
		if j.OK > 0 {
			completed, seconds = completed+float64(j.OK), seconds+float64(j.OK)*j.Latency.Mean()/1e9
		}
	}
	if completed == 0 || t.Failed > 0 && !t.held() {
		return t.Throughput()
	}
	return t.RatePerS * float64(t.OK) / seconds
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
