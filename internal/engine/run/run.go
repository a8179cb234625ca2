// Package run executes a scenario. It is the one runner: audit, gate, soak and
// capacity are loops around it.
package run

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/mcpquake/mcpquake/analysis"
	"github.com/mcpquake/mcpquake/internal/base/progress"
	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/loadgen"
	"github.com/mcpquake/mcpquake/results"
)

// Options are all optional.
type Options struct {
	// Folder gets the interval logs and the journal. Saving the result is the caller's job.
	Folder   *results.Folder
	Progress *progress.Display
	// Watch gets a partial result about once a second during an observed arm. Its error ends the run.
	Watch func(*results.Result) error
	// Probe reads the upstream's goroutines and heap, or returns zeros. port is the first upstream's.
	Probe func(ctx context.Context, port string) (goroutines, heapBytes int64)

	// Driver, with DriverEnv, replaces the driver of an observed arm by a program
	// that holds someone else's client. That client is judged as a foreign one.
	Driver, DriverEnv []string
	// Ready, if set, is called before each stretch of load, so that shards can start together.
	Ready func(context.Context) error
	// Fleet, if set, shares the HTTP upstreams and their process faults with other shards.
	Fleet *Fleet
}

// Run executes the scenario's arms. Once any load has run it returns a result,
// also beside an error; one that is not whole says so, and cannot pass.
func Run(ctx context.Context, sc *scenario.Scenario, opts Options) (*results.Result, error) {
	r := &runner{sc: sc, Options: opts, result: newResult(sc)}
	err := r.refuseImpossibleFaults()
	for _, arm := range sc.Arms {
		if observed(arm) {
			err = cmp.Or(err, requireDescriptors(sc, trialStages(sc, arm), true))
		}
	}
	if measured := slices.DeleteFunc(slices.Clone(sc.Arms), observed); len(measured) > 0 && err == nil {
		err = r.measure(ctx, measured)
	}
	for _, arm := range sc.Arms {
		if observed(arm) && err == nil {
			err = r.observe(ctx, arm)
		}
	}
	if _, misused := errors.AsType[*UsageError](err); len(r.result.Arms) == 0 && (misused || ctx.Err() == nil) {
		return nil, err
	}
	switch {
	case ctx.Err() != nil:
		r.result.Partial, err = "interrupted", nil
	case err != nil:
		r.result.Partial = text.Line(err.Error(), 300)
	}
	r.conclude(r.result)
	return r.result, err
}

type runner struct {
	sc *scenario.Scenario
	Options
	result *results.Result
}

func observed(arm string) bool { return arm == scenario.Chaos || arm == scenario.PerCallChaos }

func newResult(sc *scenario.Scenario) *results.Result {
	r := &results.Result{Format: results.Format, Seed: sc.Seed, Verb: sc.Verb, Version: Version(), Repeat: sc.Repeat,
		Started: time.Now().UTC(), Machine: results.ThisMachine(), Notes: slices.Clone(sc.Notes)}
	if sc.Shard.Count > 1 {
		r.Shard = &results.Shard{Index: sc.Shard.Index, Count: sc.Shard.Count}
	}
	return r
}

// learn takes in what a rig's discovery found.
func (r *runner) learn(rig *Rig) {
	r.result.Workload = rig.workload
	r.note(rig.notes...)
}

func (r *runner) note(lines ...string) {
	for _, line := range lines {
		if !slices.Contains(r.result.Notes, line) {
			r.result.Notes = append(r.result.Notes, line)
		}
	}
}

func (r *runner) ready(ctx context.Context) error {
	if r.Ready == nil {
		return nil
	}
	return r.Ready(ctx)
}

// conclude judges the assertions and decides. One on recovery is about the arms
// with faults; any other is about the pooled arm or, without one, about each.
func (r *runner) conclude(result *results.Result) {
	result.DurationMS = millis(time.Since(result.Started))
	for _, expr := range r.sc.Asserts {
		assertion, err := analysis.ParseAssertion(expr)
		if err != nil {
			continue
		}
		about := func(arm string) bool { return arm == scenario.Pooled }
		if strings.HasPrefix(assertion.String(), "recovery") {
			about = observed
		}
		for i := range result.Arms {
			if arm := &result.Arms[i]; about(arm.Name) || !slices.ContainsFunc(r.sc.Arms, about) {
				check := assertion.Judge(*arm)
				if r.sc.Shard.Count > 1 && strings.HasPrefix(assertion.String(), "throughput") {
					check.Verdict, check.Summary = results.Skipped, "merge judges this, on all shards together"
				}
				arm.Checks = append(arm.Checks, check)
			}
		}
	}
	result.Decide()
}

// stagesOf returns this shard's part of the load that was asked for, given defaults for what was not.
func stagesOf(sc *scenario.Scenario, concurrency int, duration time.Duration) []loadgen.Stage {
	var stages []loadgen.Stage
	for _, stage := range sc.Stages {
		stages = append(stages, loadgen.Stage{Rate: stage.Rate, Concurrency: stage.Concurrency, Duration: stage.Duration})
	}
	if stages == nil {
		stage := loadgen.Stage{Rate: sc.Rate, Concurrency: sc.Concurrency, Duration: sc.Duration, Calls: sc.Calls}
		if stage.Rate == 0 {
			stage.Concurrency = cmp.Or(stage.Concurrency, concurrency)
		}
		if stage.Calls == 0 {
			stage.Duration = cmp.Or(stage.Duration, duration)
		}
		stages = []loadgen.Stage{stage}
	}
	for i := range stages {
		stages[i] = ShardOf(sc, stages[i])
	}
	return stages
}

// ShardOf returns this shard's part of a stage. The parts of all shards add up to the whole.
func ShardOf(sc *scenario.Scenario, stage loadgen.Stage) loadgen.Stage {
	index, count := int64(max(sc.Shard.Index, 1)), int64(max(sc.Shard.Count, 1))
	// Zero means no bound, so a shard never gets less than one.
	part := func(whole int64) int64 { return max((whole+count-index)/count, min(whole, 1)) }
	stage.Rate /= float64(count)
	stage.Concurrency, stage.Calls = int(part(int64(stage.Concurrency))), part(stage.Calls)
	return stage
}

func loadOf(sc *scenario.Scenario, stages []loadgen.Stage) results.Load {
	load := results.Load{RatePerS: stages[0].Rate, Concurrency: stages[0].Concurrency}
	if len(sc.Stages) > 0 {
		var parts []string
		for _, stage := range sc.Stages {
			parts = append(parts, fmt.Sprintf("%s for %s", describeStage(loadgen.Stage{Rate: stage.Rate, Concurrency: stage.Concurrency}), stage.Duration))
		}
		load = results.Load{Stages: strings.Join(parts, ", ")}
	}
	if sc.Poisson {
		load.Arrivals = "poisson"
	}
	return load
}

func describeStage(stage loadgen.Stage) string {
	switch {
	case stage.Rate > 0 && stage.Rate == math.Round(stage.Rate):
		return text.Number(int64(stage.Rate)) + " calls/s"
	case stage.Rate > 0:
		return text.Figure(stage.Rate) + " calls/s"
	}
	return text.Number(stage.Concurrency) + " in flight"
}

func basisOf(stages []loadgen.Stage) string {
	if len(stages) > 1 {
		return "over " + text.Count(len(stages), "stage")
	}
	return "at " + describeStage(stages[0])
}
