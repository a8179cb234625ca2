// Package gate decides whether a head build is slower than a base build: live, or from saved runs.
package gate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/mcpquake/mcpquake/analysis/ab"
	"github.com/mcpquake/mcpquake/internal/base/hist"
	"github.com/mcpquake/mcpquake/internal/base/progress"
	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/internal/engine/load"
	"github.com/mcpquake/mcpquake/internal/engine/run"
	"github.com/mcpquake/mcpquake/internal/engine/upstream"
	"github.com/mcpquake/mcpquake/loadgen"
	"github.com/mcpquake/mcpquake/results"
)

const (
	defaultBudget      = 40 * time.Second
	defaultConcurrency = 16
	// A busy neighbour hits both slices of a pair only if they are short: at
	// 250 ms the intervals are twice as wide.
	shortestSlice            = 50 * time.Millisecond
	fewestSlices, mostSlices = 160, 1000
	// callsPerSlice is what a slice at a fixed rate should hold, if the budget allows.
	callsPerSlice = 25
	// hopelessAfter is the pairs in which base may have no successful call before the gate gives up.
	hopelessAfter = 3
)

// side is one build, running.
type side struct {
	*load.Generator
	name string
	sum  load.Slice
}

// Run keeps both sides warm and loads them in turns, until the answer is certain or the budget is spent.
func Run(ctx context.Context, sc *scenario.Scenario, opts run.Options) (_ *results.Result, err error) {
	started, budget := time.Now(), cmp.Or(sc.Duration, defaultBudget)
	if sc.Warmup != nil && *sc.Warmup > budget*3/8 {
		return nil, &scenario.UsageError{Message: "warming up both sides would take most of the budget of " + budget.String() + "; raise --duration"}
	}
	bar := opts.Progress.Begin("gate", budget)
	defer bar.Done()

	var sides [2]*side
	for i, name := range sideNames {
		rig, openErr := load.Open(ctx, scenarioOf(sc, name), sc.Arms[0], upstream.Options{})
		if openErr != nil {
			return nil, fmt.Errorf("%s: %w", name, openErr)
		}
		defer func() { err = errors.Join(err, rig.Close()) }()
		sides[i] = &side{Generator: rig, name: name}
	}
	if base, head := sides[0].Arm(load.Slice{}).Calling, sides[1].Arm(load.Slice{}).Calling; base != head {
		return nil, &scenario.UsageError{Message: fmt.Sprintf("base would call %s and head %s; name one with --tool and --args", base, head)}
	}

	stage := loadgen.Stage{Rate: sc.Rate, Concurrency: sc.Concurrency, Duration: max(shortestSlice, budget/mostSlices)}
	if stage.Rate == 0 {
		stage.Concurrency = cmp.Or(stage.Concurrency, defaultConcurrency)
	} else {
		wanted := min(callsPerSlice/stage.Rate, budget.Seconds()/fewestSlices)
		// A slice of less than one gap would send faster than the rate.
		least := min(2/stage.Rate, budget.Seconds()/4)
		stage.Duration = max(stage.Duration, time.Duration(max(wanted, least)*float64(time.Second)))
	}
	warm := stage
	if warm.Duration = min(time.Second, budget/20); sc.Warmup != nil {
		warm.Duration = *sc.Warmup
	}
	for _, s := range sides {
		if warm.Duration > 0 && err == nil {
			_, err = s.load(ctx, warm)
		}
	}

	test := ab.NewPaired(sc.Gate.Margin)
	random := rand.New(rand.NewPCG(uint64(sc.Seed), 0))
	var outcome ab.Outcome
	var certain bool
	for pairs, lasted := 0, 2*stage.Duration; err == nil && !certain && time.Since(started)+lasted < budget; pairs++ {
		if pairs >= hopelessAfter && sides[0].sum.OK == 0 {
			break
		}
		began := time.Now()
		var pair [2]ab.Slice
		if pair, err = takePair(ctx, sides, stage, random); err == nil {
			outcome, certain = test.Add(pair[0], pair[1])
			// A pass after a second or two would miss a build that stalls now and then.
			certain = certain && (outcome.Verdict() == results.Fail || time.Since(started) >= budget/4)
			head := sides[1].sum
			bar.Update(progress.Status{Elapsed: time.Since(started), RatePerS: head.Throughput(), P99MS: hist.Millis(head.Latency, 99), Failed: head.Failed})
		}
		lasted = time.Since(began)
	}
	if !certain {
		outcome = test.Finish()
	}

	result := describe(sc, sides, stage)
	result.Started, result.DurationMS = started.UTC(), float64(time.Since(started).Milliseconds())
	switch {
	case ctx.Err() != nil:
		result.Partial, err = "interrupted", nil
	case err != nil:
		result.Partial = text.Line(err.Error(), 300)
	case outcome.Verdict() == results.Inconclusive && sides[0].sum.OK > 0:
		note(result, "the budget of %s ran out before the answer was certain; raise --duration or --margin", budget)
	}
	conclude(result, outcome)
	return result, err
}

func scenarioOf(sc *scenario.Scenario, side string) *scenario.Scenario {
	own := *sc
	if own.Driver = sc.Gate.BaseDriver; side == sideNames[1] {
		own.Upstreams, own.Driver = []scenario.Upstream{sc.Gate.Head}, sc.Gate.HeadDriver
	}
	return &own
}

func (s *side) load(ctx context.Context, stage loadgen.Stage) (load.Slice, error) {
	slice, err := s.Slice(ctx, stage)
	if err != nil {
		err = fmt.Errorf("%s: %w", s.name, err)
	}
	return slice, err
}

func takePair(ctx context.Context, sides [2]*side, stage loadgen.Stage, random *rand.Rand) (pair [2]ab.Slice, err error) {
	for _, i := range random.Perm(len(sides)) {
		slice, err := sides[i].load(ctx, stage)
		sides[i].sum.Add(slice)
		if err != nil {
			return pair, err
		}
		pair[i] = ab.Slice{Latency: slice.Latency, Errors: slice.Failed + slice.Shed, Elapsed: slice.Elapsed}
	}
	return pair, nil
}

func describe(sc *scenario.Scenario, sides [2]*side, stage loadgen.Stage) *results.Result {
	result, head := sides[0].Result(), sides[1].Result()
	if base := result.Workload.Protocol; base != head.Workload.Protocol {
		note(result, "base speaks MCP %s and head %s; --protocol pins one", base, head.Workload.Protocol)
	}
	result.Workload = bothWorkloads(result.Workload, head.Workload)
	basis := "at " + text.Number(stage.Concurrency) + " in flight"
	if stage.Rate > 0 {
		basis = "at " + text.Figure(stage.Rate) + " calls/s"
	}
	for _, s := range sides {
		arm := s.Arm(s.sum)
		arm.Name, arm.LatencyBasis, arm.ThroughputBasis = s.name, basis, basis
		if arm.Load = (results.Load{RatePerS: stage.Rate, Concurrency: stage.Concurrency}); sc.Poisson {
			arm.Load.Arrivals = "poisson"
		}
		result.Arms = append(result.Arms, arm)
	}
	if head := sides[1].sum; head.Failed > head.OK {
		note(result, "most of head's calls failed, so check --tool and --args")
	}
	return result
}
