// Package run executes a scenario. It is the one runner: audit, gate, soak and
// capacity are loops around it, or around the generators of package load.
package run

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/mcpquake/mcpquake/internal/base/progress"
	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/internal/engine/load"
	"github.com/mcpquake/mcpquake/internal/engine/tapped"
	"github.com/mcpquake/mcpquake/internal/engine/timed"
	"github.com/mcpquake/mcpquake/internal/engine/upstream"
	"github.com/mcpquake/mcpquake/results"
)

// Options are all optional.
type Options struct {
	// Folder gets the logs, the journal and a checkpoint after each arm. Saving the final result is the caller's job.
	Folder   *results.Folder
	Progress *progress.Display
	// Status hears what a progress bar would show.
	Status func(arm string, total time.Duration, status progress.Status)
	// Watch gets a partial result about once a second during a tapped arm. Its error ends the run.
	Watch func(*results.Result) error
	// Probe reads the upstream's goroutines and heap, or returns zeros. port is the first upstream's.
	Probe func(ctx context.Context, port string) (goroutines, heapBytes int64)
	// Sustained is for a run that is watched for trends: its faults come round in cycles, and it is sampled more often.
	Sustained bool

	// Driver, with DriverEnv, replaces the driver of a tapped arm by a program
	// that holds someone else's client. That client is judged as a foreign one.
	Driver, DriverEnv []string
	// Ready, if set, is called before each stretch of load, so that shards can start together.
	Ready func(context.Context) error
	// Fleet, if set, shares the HTTP upstreams and their process faults with other shards.
	Fleet *upstream.Fleet
}

// Run executes the scenario's arms. Once any load has run it returns a result,
// also beside an error; one that is not whole says so, and cannot pass.
func Run(ctx context.Context, sc *scenario.Scenario, opts Options) (*results.Result, error) {
	r := &runner{sc: sc, Options: opts, result: load.NewResult(sc)}
	if r.Ready == nil {
		r.Ready = func(context.Context) error { return nil }
	}
	err := Misrouted(r.result, sc.Arms[0], r.runArms(ctx))
	if len(r.result.Arms) == 0 && (scenario.IsUsage(err) || ctx.Err() == nil) {
		return nil, err
	}
	switch {
	case ctx.Err() != nil:
		r.result.Partial, err = "interrupted", nil
	case err != nil:
		r.result.Partial = text.Line(err.Error(), 600)
		if load.IsHalt(err) {
			err = nil
		}
	}
	conclude(sc, r.result)
	return r.result, err
}

type runner struct {
	Options
	sc     *scenario.Scenario
	result *results.Result
}

// runArms runs the timed arms together, and then each tapped one.
func (r *runner) runArms(ctx context.Context) error {
	output := load.Output{Folder: r.Folder, Progress: r.Progress, Status: r.Status}
	tapping := tapped.Options{Output: output, Fleet: r.Fleet, Ready: r.Ready, Probe: r.Probe, Driver: r.Driver, DriverEnv: r.DriverEnv, Sustained: r.Sustained}
	if r.Watch != nil {
		tapping.Watch = func(sofar load.Outcome) error { return r.Watch(r.snapshot(sofar)) }
	}
	var timedArms, tappedArms []string
	for _, name := range r.sc.Arms {
		if !scenario.Tapped(name) {
			timedArms = append(timedArms, name)
			continue
		}
		if err := tapped.Refuse(r.sc, name, tapping); err != nil {
			return err
		}
		tappedArms = append(tappedArms, name)
	}
	if len(timedArms) > 0 {
		outcome, err := timed.Run(ctx, r.sc, timedArms, timed.Options{Output: output, Servers: upstream.Options{Fleet: r.Fleet}, Ready: r.Ready})
		if err := r.keep(outcome, err); err != nil {
			return err
		}
	}
	for _, name := range tappedArms {
		outcome, err := tapped.Run(ctx, r.sc, name, tapping)
		if err := r.keep(outcome, err); err != nil {
			return err
		}
	}
	return nil
}

// keep takes in arms that have ended in err, and saves the result so far, lest the run be killed or the disk fill up.
func (r *runner) keep(outcome load.Outcome, err error) error {
	add(r.result, outcome)
	// A sustained run's watcher saves it all along, with its trends.
	if err != nil || r.Folder == nil || r.Sustained || len(r.result.Arms) == len(r.sc.Arms) {
		return err
	}
	return r.Folder.Checkpoint(r.snapshot(load.Outcome{}))
}

func add(result *results.Result, outcome load.Outcome) {
	result.Arms = append(result.Arms, outcome.Arms...)
	result.Overhead, result.Depth = cmp.Or(outcome.Overhead, result.Overhead), cmp.Or(outcome.Depth, result.Depth)
	if outcome.Workload.Upstream != "" {
		result.Workload = outcome.Workload
	}
	for _, line := range outcome.Notes {
		if !slices.Contains(result.Notes, line) {
			result.Notes = append(result.Notes, line)
		}
	}
}

// snapshot is the result so far, with an arm that is under way. It shares nothing that either will change.
func (r *runner) snapshot(sofar load.Outcome) *results.Result {
	result := *r.result
	result.Arms, result.Notes, result.Partial = slices.Clone(result.Arms), slices.Clone(result.Notes), "still running"
	add(&result, sofar)
	for i := range result.Arms {
		arm := &result.Arms[i]
		arm.Checks, arm.Operations = slices.Clone(arm.Checks), slices.Clone(arm.Operations)
	}
	conclude(r.sc, &result)
	return &result
}
