package capacity

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"time"

	"github.com/shirou/gopsutil/v4/cpu"

	model "github.com/mcpquake/mcpquake/analysis/capacity"
	"github.com/mcpquake/mcpquake/internal/base/hist"
	"github.com/mcpquake/mcpquake/internal/base/progress"
	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/internal/engine/load"
	"github.com/mcpquake/mcpquake/loadgen"
	"github.com/mcpquake/mcpquake/results"
)

// search is one arm's.
type search struct {
	sc *scenario.Scenario
	// budget is that of all arms.
	budget     time.Duration
	arm        string
	objective  objective
	progress   *progress.Display
	generators Generators

	// idle is the warm-up, of one call at a time.
	idle   load.Slice
	trials []trial

	// result is nil until the upstream has answered.
	result *results.Result
	answer results.Capacity
	// holds and breaks are the trials on either side of the answer. Either may be the zero trial.
	holds, breaks trial
	// shown is the trial at the answer's rate.
	shown results.Arm
	// needs is a budget that would confirm the answer.
	needs time.Duration
	notes []string
}

type trial struct {
	model.Trial
	load.Slice
	// broke says how the SLO broke, and limit how the generator held the trial down.
	broke, limit string
	// served is in calls a second, and cores is the server's CPU at that rate.
	served, cores float64
	// unsettled is true if it broke nothing, but its figures disagree with each other.
	unsettled bool
}

func (t trial) held() bool { return t.broke == "" }

func (s *search) word(t trial) string {
	if s.inAgents() {
		return text.Count(int(t.RatePerS), "agent")
	}
	return text.Figure(t.RatePerS) + " calls/s"
}

func (s *search) run(ctx context.Context, deadline time.Time) error {
	began := time.Now()
	bar := s.progress.Begin(s.arm, time.Until(deadline))
	defer bar.Done()
	return s.withRig(ctx, s.sc, s.arm, func(rig Rig) (err error) {
		s.result = rig.Result()
		warm := loadgen.Stage{Concurrency: 1, Duration: max(min(time.Second, time.Until(deadline)/30), time.Millisecond)}
		if s.sc.Warmup != nil {
			warm.Duration = max(*s.sc.Warmup, time.Millisecond)
		}
		if s.idle, err = rig.Slice(ctx, warm); err != nil || s.idle.OK == 0 {
			s.conclude(rig)
			return err
		}

		deadline = deadline.Add(-s.pricingTakes())
		share := max(time.Until(deadline), time.Millisecond)
		steps := s.plan(share)
		s.expect(steps, rig.Arm(s.idle))
		for next, ok := steps.Next(share); ok; next, ok = steps.Next(time.Until(deadline)) {
			var step results.Step
			if step, err = s.try(ctx, rig, next); err != nil {
				break
			}
			steps.Record(next, step)
			if step.Unsettled && step.JourneyMS <= 1.25*load.Millis(steps.Latency) {
				// Nothing queued, so some journeys are far longer than the mean.
				steps.Latency *= 2
			}
			if step.Held {
				s.expect(steps, rig.Arm(s.trials[len(s.trials)-1].Slice))
			}
			bar.Update(progress.Status{Elapsed: time.Since(began), RatePerS: step.ThroughputPerS, P99MS: step.P99MS})
		}
		if s.answer = steps.Answer(); s.answer.MaxRatePerS > 0 {
			arms := time.Duration(len(s.sc.Arms))
			s.needs = (s.budget + arms*(steps.Needs(s.answer.MaxRatePerS)-share) + 10*time.Second).Truncate(10 * time.Second)
		}
		s.conclude(rig)
		if err == nil && s.answer.Confirmed {
			err = s.priceOperations(ctx, rig)
		}
		return err
	})
}

// plan starts from what the warm-up showed.
func (s *search) plan(budget time.Duration) *model.Search {
	if s.inAgents() {
		first := firstAgents
		if budget < journeysInBudget/2*s.sc.Journeys.Pauses() {
			// There is time for only a few trials.
			first *= 4
		}
		steps := model.NewSearch(float64(cmp.Or((s.sc.Concurrency+3)/4, first)), budget)
		steps.Agents, steps.Latency = true, s.journeyLength()
		return steps
	}
	// At half the pace of one caller nothing queues, so the curve starts flat.
	steps := model.NewSearch(s.idle.Throughput()/2, budget)
	steps.Latency = time.Duration(s.idle.Latency.ValueAtQuantile(50))
	return steps
}

// expect tells the search how many calls, or journeys, the SLO needs of a trial like this one.
func (s *search) expect(steps *model.Search, like results.Arm) {
	if steps.Calls = s.objective.needs(like); like.Journeys != nil {
		steps.Calls = 1 + steps.Calls*like.Journeys.Started/max(like.Calls.Scheduled, 1)
	}
}

func (s *search) try(ctx context.Context, rig Rig, next model.Trial) (_ results.Step, err error) {
	t := trial{Trial: next}
	before, _ := cpu.Times(false)
	switch {
	case !s.inAgents():
		if t.Slice, err = rig.Slice(ctx, loadgen.Stage{Rate: next.RatePerS, Concurrency: s.sc.Concurrency, Duration: next.Length}); err == nil {
			t.broke, t.limit = s.behind(next, t.Slice), s.capped(t.Slice)
		}
	case s.vanishes() && s.startsAnother():
		err = s.withRig(ctx, s.sc, s.arm, func(fresh Rig) (err error) {
			t, err = s.tryAgents(ctx, fresh, next)
			return err
		})
	default:
		t, err = s.tryAgents(ctx, rig, next)
	}
	if err != nil {
		return results.Step{}, err
	}
	after, _ := cpu.Times(false)

	arm := rig.Arm(t.Slice)
	broke, excuse := s.objective.broken(arm)
	t.broke, t.limit = cmp.Or(broke, t.broke), cmp.Or(t.Limit(), t.limit, crowded(t.Slice, before, after), excuse)
	t.served = t.Throughput()
	if s.inAgents() {
		t.served = steadyRate(t)
	}
	t.cores = t.served * t.UpstreamCPU.Seconds() / float64(max(callsOf(t.Slice), 1))
	if why := s.disagreement(t); why != "" && t.held() {
		t.broke, t.unsettled = "it did not settle: "+why, true
		t.limit = cmp.Or(t.limit, t.broke+"; raise --duration")
	}
	s.trials = append(s.trials, t)
	step := results.Step{RatePerS: next.RatePerS, ThroughputPerS: t.served, P50MS: arm.Latency.P50, P99MS: arm.Latency.P99,
		ErrorShare: float64(t.Failed+t.Shed) / float64(max(t.Scheduled, 1)), Held: t.held(), Unsettled: t.unsettled, Cores: t.cores}
	if s.inAgents() {
		step.JourneyMS = load.Millis(s.journeyAmong(t))
	} else if kept := t.Throughput() * next.Length.Seconds() / float64(max(t.Scheduled, 1)); s.sc.Poisson && kept > 0.95 {
		// Chance sent more or fewer than the rate, which says nothing of the server.
		step.ThroughputPerS = kept * next.RatePerS
	}
	return step, nil
}

// callsOf counts those that ended, other than handshakes.
func callsOf(slice load.Slice) int64 {
	handshakes := slice.Of(scenario.Handshake)
	return slice.OK + slice.Failed - handshakes.OK - handshakes.Failed
}

// disagreement checks a trial against itself.
func (s *search) disagreement(t trial) string {
	if local := !t.Elsewhere && s.sc.Shard.Count <= 1; local && t.cores > 1.1*float64(runtime.NumCPU()) {
		return fmt.Sprintf("its rate would take %s cores of this machine's %d", text.Figure(t.cores), runtime.NumCPU())
	}
	if s.inAgents() {
		return s.unsettled(t)
	}
	return ""
}

// behind notices a queue that grows, which would break any SLO in the end, however short the trial.
func (s *search) behind(t model.Trial, slice load.Slice) string {
	backlog := t.Length / 20
	if t.Confirms {
		backlog = t.Length / 50
	}
	behind := slice.Elapsed - t.Length
	// A few slow calls also end late, but only a queue holds up the median.
	typical := time.Duration(s.idle.Latency.ValueAtQuantile(50))
	queued := time.Duration(slice.Latency.ValueAtQuantile(50))-typical > behind/4
	if queued && behind > backlog+time.Duration(s.idle.Latency.ValueAtQuantile(90))-typical {
		return "the server fell " + text.Duration(behind) + " behind"
	}
	return ""
}

// capped notices calls that were shed although the server was as quick as ever.
func (s *search) capped(slice load.Slice) string {
	if slice.Shed > 0 && hist.Millis(slice.Service, 50) < 1.2*hist.Millis(s.idle.Service, 50) {
		return "the cap on calls in flight was the limit; raise --concurrency"
	}
	return ""
}

// crowded notices a trial that needed CPU, or was kept waiting for it, while other programs left none.
func crowded(slice load.Slice, before, after []cpu.TimesStat) string {
	waited := slice.Stalled > slice.Wall/20
	if slice.Lag != nil && slice.Latency != nil {
		waited = waited || hist.Millis(slice.Lag, 90) > max(5, hist.Millis(slice.Latency, 90)/4)
	}
	if len(before) == 0 || len(after) == 0 || !waited && slice.DriverCPU+slice.UpstreamCPU < slice.Wall/4 {
		return ""
	}
	b, a := before[0], after[0]
	idle := a.Idle + a.Iowait - b.Idle - b.Iowait
	busy := a.User + a.Nice + a.System + a.Irq + a.Softirq + a.Steal - (b.User + b.Nice + b.System + b.Irq + b.Softirq + b.Steal)
	if share := busy / (busy + idle); share >= 0.85 {
		return fmt.Sprintf("this machine's CPU was the limit: it was %.0f%% busy, other programs included", 100*share)
	}
	return ""
}

func (s *search) conclude(rig Rig) {
	a := &s.answer
	var highest trial
	for _, t := range s.trials {
		switch {
		case t.held() && t.RatePerS == a.MaxRatePerS:
			s.holds = t
		case !t.held() && t.RatePerS == a.FailsAtPerS:
			s.breaks = t
		}
		if t.held() && t.RatePerS > highest.RatePerS {
			highest = t
		}
	}
	a.LimitedBy = "generator"
	switch {
	case a.FailsAtPerS > 0 && s.breaks.limit == "":
		a.LimitedBy = "upstream"
	case s.breaks.unsettled:
		s.note("At %s in the %s arm, %s.", s.word(s.breaks), s.arm, s.breaks.limit)
	case a.FailsAtPerS == 0 && a.MaxRatePerS > 0:
		s.note("No load that was tried in the %s arm broke the SLO; raise --duration to go higher.", s.arm)
	}
	if highest.RatePerS > a.MaxRatePerS {
		why := "the time ran out before that was confirmed; raise --duration"
		if b := s.breaks; b.RatePerS > 0 && b.RatePerS <= highest.RatePerS {
			why = fmt.Sprintf("a trial of %s for %s broke the SLO: %s", s.word(b), text.Duration(b.Length), b.broke)
		} else if b.RatePerS > 0 && !s.inAgents() && b.Failed == 0 && b.Throughput() < 1.03*highest.RatePerS {
			why = fmt.Sprintf("it served only %s calls/s when offered %s, so that rate is too near its limit to last", text.Figure(b.Throughput()), text.Figure(b.RatePerS))
		}
		s.note("In the %s arm %s held for %s, but %s.", s.arm, s.word(highest), text.Duration(highest.Length), why)
	}

	if s.inAgents() {
		countAgents(a)
	}
	if s.breaks.unsettled {
		// The server was not seen to fail there.
		a.FailsAtPerS, a.FailsAtAgents = 0, 0
	}
	if s.vanishes() {
		s.note("Some agents leave without closing their sessions. The server must also hold those until it expires them, which may be long after a trial's end.")
	}

	best := s.holds
	if best.RatePerS == 0 {
		best = s.breaks
	}
	if best.RatePerS == 0 {
		s.shown = rig.Arm(s.idle)
		return
	}
	s.shown = rig.Arm(best.Slice)
	basis := "at " + s.word(best)
	s.shown.Load.RatePerS, s.shown.LatencyBasis, s.shown.ThroughputBasis = best.RatePerS, basis, basis
	if s.inAgents() {
		s.shown.Load, s.shown.ThroughputPerS = results.Load{Concurrency: int(best.RatePerS)}, best.served
	}
	a.Confirmed = a.Confirmed && s.objective.unjudged(s.shown) == ""
	a.GaveOut = s.gaveOut(rig)
	if a.MaxRatePerS > 0 {
		s.priceCalls(best)
	}
}

func (s *search) note(format string, args ...any) {
	s.notes = append(s.notes, fmt.Sprintf(format, args...))
}
