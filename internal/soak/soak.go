// Package soak watches a long run for growth and drift, and keeps its result on disk as it goes.
package soak

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/mcpquake/mcpquake/internal/run"
	"github.com/mcpquake/mcpquake/internal/scenario"
	"github.com/mcpquake/mcpquake/results"
)

const (
	defaultLength = time.Minute
	// The default load is an open loop, so that latency is compared at one rate all along.
	builtInRate, foreignRate = 200, 50
	// Checkpoints are a hundredth of the time so far apart, up to this.
	longestCheckpointGap = 30 * time.Second
)

// Run is run.Run with a soak's defaults, checkpoints, metrics and trend checks.
func Run(ctx context.Context, sc *scenario.Scenario, opts run.Options) (*results.Result, error) {
	w := &watcher{folder: opts.Folder}
	var err error
	if sc.Soak.PprofURL != "" {
		if w.profiler, err = newProfiler(sc.Soak.PprofURL); err != nil {
			return nil, &run.UsageError{Message: err.Error()}
		}
		opts.Probe = w.profiler.probe
	}
	if sc.Soak.MetricsAddr != "" {
		if w.exporter, err = newExporter(sc.Soak.MetricsAddr); err != nil {
			return nil, err
		}
		defer w.exporter.close()
		opts.Progress.Note(fmt.Sprintf("Metrics: http://%s/metrics", w.exporter.address))
	}
	if opts.Folder != nil {
		opts.Progress.Note("Checkpoints: " + opts.Folder.Path())
	}
	opts.Watch = w.watch

	result, err := run.Run(ctx, withDefaults(sc), opts)
	if result == nil {
		return nil, err
	}
	result = judged(result)
	result.Notes = append(result.Notes, blindSpots(result)...)
	return result, err
}

func withDefaults(given *scenario.Scenario) *scenario.Scenario {
	sc := *given
	if len(sc.Stages) > 0 {
		return &sc
	}
	if sc.Duration == 0 && sc.Calls == 0 {
		sc.Duration = defaultLength
	}
	if sc.Rate == 0 && sc.Concurrency == 0 {
		if sc.Rate = foreignRate; sc.Upstreams[0].BuiltIn() {
			sc.Rate = builtInRate
		}
	}
	return &sc
}

// blindSpots says what the trend checks could not see, lest a pass be taken to cover it.
func blindSpots(r *results.Result) (notes []string) {
	for _, arm := range r.Arms {
		switch {
		case arm.Wire == nil:
			notes = append(notes, fmt.Sprintf("The %s arm is only timed. To watch its processes without faults, use the chaos arm with --fault none.", arm.Name))
		case len(arm.Resources) > 0 && !slices.ContainsFunc(arm.Resources, func(s results.Series) bool { return s.Who == "upstream" }):
			notes = append(notes, fmt.Sprintf("The upstream was not sampled in the %s arm, so its leaks were not looked for. Let mcpquake start it, or give --pprof-url.", arm.Name))
		}
	}
	return notes
}

// watcher takes the runner's snapshots. Its exporter and profiler may be nil.
type watcher struct {
	folder   *results.Folder
	exporter *exporter
	profiler *profiler

	snapshots int
	savedAt   time.Time
}

// probePatience is the snapshots, of about a second each, within which --pprof-url must have answered once.
const probePatience = 5

func (w *watcher) watch(snapshot *results.Result) error {
	// Better to say so now than after a night of not looking.
	if w.snapshots++; w.snapshots == probePatience && w.profiler != nil {
		if err := w.profiler.failure(); err != nil {
			return fmt.Errorf("cannot read --pprof-url: %w", err)
		}
	}
	result := judged(snapshot)
	if w.exporter != nil {
		w.exporter.update(result)
	}
	if w.folder == nil || time.Since(w.savedAt) < min(time.Since(result.Started)/100, longestCheckpointGap) {
		return nil
	}
	w.savedAt = time.Now()
	return w.folder.Checkpoint(result)
}
