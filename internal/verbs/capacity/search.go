package capacity

import (
	"cmp"
	"context"
	"fmt"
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
	sc         *scenario.Scenario
	arm        string
	objective  objective
	progress   *progress.Display
	generators Generators

	// idle is the warm-up, of one call at a time.
	idle load.Slice
	// trials holds the latest at each rate.
	trials map[float64]trial

	// result is nil until the upstream has answered.
	result *results.Result
	answer results.Capacity
	// shown is the trial at the answer's rate.
	shown results.Arm
	notes []string
}

type trial struct {
	load.Slice
	// broke says how the SLO broke, and limit how the generator held the trial down.
	broke, limit string
}

func (s *search) run(ctx context.Context, deadline time.Time) error {
	began := time.Now()
	bar := s.progress.Begin(s.arm, time.Until(deadline))
	defer bar.Done()
	return s.withRig(ctx, s.sc, s.arm, func(rig Rig) (err error) {
		s.result, s.trials = rig.Result(), map[float64]trial{}
		warm := loadgen.Stage{Concurrency: 1, Duration: max(min(time.Second, time.Until(deadline)/30), time.Millisecond)}
		if s.sc.Warmup != nil {
			warm.Duration = max(*s.sc.Warmup, time.Millisecond)
		}
		s.idle, err = rig.Slice(ctx, warm)

		// At a quarter of the pace of one caller nothing queues, so the curve starts flat.
		steps := model.NewSearch(s.idle.Throughput()/4, time.Until(deadline))
		for err == nil && s.idle.OK > 0 {
			next, ok := steps.Next(time.Until(deadline))
			if !ok {
				break
			}
			var step results.Step
			if step, err = s.try(ctx, rig, next); err == nil {
				steps.Record(next, step)
				bar.Update(progress.Status{Elapsed: time.Since(began), RatePerS: step.ThroughputPerS, P99MS: step.P99MS})
			}
		}
		s.answer = steps.Answer()
		s.conclude(rig)
		return err
	})
}

func (s *search) try(ctx context.Context, rig Rig, next model.Trial) (results.Step, error) {
	before, _ := cpu.Times(false)
	slice, err := rig.Slice(ctx, loadgen.Stage{Rate: next.RatePerS, Concurrency: s.sc.Concurrency, Duration: next.Length})
	if err != nil {
		return results.Step{}, err
	}
	after, _ := cpu.Times(false)

	arm := rig.Arm(slice)
	t := trial{Slice: slice, broke: s.objective.broken(arm), limit: cmp.Or(slice.Limit(), s.capped(slice), crowded(slice, before, after))}
	// A queue that grows would break any SLO in the end, however short the trial.
	backlog := next.Length / 10
	if next.Confirms {
		backlog = next.Length / 50
	}
	behind := slice.Elapsed - next.Length
	// A few slow calls also end late, but only a queue holds up the median.
	queued := time.Duration(slice.Latency.ValueAtQuantile(50)-s.idle.Latency.ValueAtQuantile(50)) > behind/4
	if t.broke == "" && queued && behind > backlog+time.Duration(s.idle.Latency.ValueAtQuantile(90)) {
		t.broke = "the server fell " + text.Duration(behind) + " behind"
	}
	s.trials[next.RatePerS] = t
	return results.Step{
		RatePerS: next.RatePerS, ThroughputPerS: slice.Throughput(), P50MS: arm.Latency.P50, P99MS: arm.Latency.P99,
		ErrorShare: float64(slice.Failed+slice.Shed) / float64(max(slice.Scheduled, 1)), Held: t.broke == "",
	}, nil
}

// capped notices calls that were shed although the server was as quick as ever.
func (s *search) capped(slice load.Slice) string {
	if slice.Shed > 0 && hist.Millis(slice.Service, 50) < 1.2*hist.Millis(s.idle.Service, 50) {
		return "the cap on calls in flight was the limit; raise --concurrency"
	}
	return ""
}

// crowded notices a trial that needed CPU while other programs left none.
func crowded(slice load.Slice, before, after []cpu.TimesStat) string {
	if len(before) == 0 || len(after) == 0 || slice.DriverCPU+slice.UpstreamCPU < slice.Wall/4 {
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
	broken, reached := s.trials[a.FailsAtPerS]
	a.LimitedBy = "generator"
	switch {
	case reached && broken.limit == "":
		a.LimitedBy = "upstream"
	case reached:
		s.notes = append(s.notes, fmt.Sprintf("At %s calls/s in the %s arm, %s.", text.Figure(a.FailsAtPerS), s.arm, broken.limit))
	case a.MaxRatePerS > 0:
		s.notes = append(s.notes, fmt.Sprintf("No rate that was tried in the %s arm broke the SLO; raise --duration to go higher.", s.arm))
	}

	rate := cmp.Or(a.MaxRatePerS, a.FailsAtPerS)
	best, tried := s.trials[rate]
	if !tried {
		s.shown = rig.Arm(s.idle)
		return
	}
	s.shown = rig.Arm(best.Slice)
	basis := "at " + text.Figure(rate) + " calls/s"
	s.shown.Load.RatePerS, s.shown.LatencyBasis, s.shown.ThroughputBasis = rate, basis, basis
	if a.MaxRatePerS > 0 {
		s.priceCalls(best.Slice)
	}
}
