// Package soak watches a long run for growth and drift, and keeps its result on disk as it goes.
package soak

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/mcpquake/mcpquake/analysis/trend"
	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/internal/engine/load"
	"github.com/mcpquake/mcpquake/internal/engine/run"
	"github.com/mcpquake/mcpquake/internal/engine/upstream"
	"github.com/mcpquake/mcpquake/results"
)

const (
	defaultLength = time.Minute
	// Checkpoints are a hundredth of the time so far apart, up to this.
	longestCheckpointGap = 30 * time.Second
	// shortestPageGap is for report.html, which costs more to draw.
	shortestPageGap = 5 * time.Second
)

// Run is run.Run with a soak's defaults, checkpoints, metrics and trend checks.
func Run(ctx context.Context, sc *scenario.Scenario, opts run.Options) (*results.Result, error) {
	w, err := newWatcher(sc, opts)
	if err != nil {
		return nil, err
	}
	defer w.close()
	if sc.Soak.PprofURL != "" {
		if w.profiler, err = newProfiler(sc.Soak.PprofURL); err != nil {
			return nil, &scenario.UsageError{Message: err.Error()}
		}
		opts.Probe = w.profiler.probe
	}
	opts.Watch, opts.Sustained = w.watch, true

	result, err := run.Run(ctx, withDefaults(sc), opts)
	if result == nil {
		return nil, err
	}
	if err == nil && result.Partial == "" {
		err = w.followUp(ctx, sc, result, opts)
	}
	result = Judged(result)
	// In a fleet, the first shard watches the upstream for all.
	if opts.Fleet == nil || sc.Shard.Index == 1 {
		result.Notes = append(result.Notes, blindSpots(result)...)
	}
	return result, err
}

// followUp adds to the result what each arm's load does apart. An interruption only ends that early.
func (w *watcher) followUp(ctx context.Context, sc *scenario.Scenario, result *results.Result, opts run.Options) error {
	if opts.Fleet != nil || sc.Shard.Count > 1 {
		if sc.Soak.FollowUp > 0 && slices.ContainsFunc(result.Arms, func(arm results.Arm) bool { return trend.Grew(arm.Resources) }) {
			result.Notes = append(result.Notes, "No part of the load was run apart, since other shards' calls would be among the readings. A soak on one machine does that.")
		}
		return nil
	}
	sofar := Judged(result)
	sofar.Partial = "still running"
	sofar.Decide()
	w.savedAt, w.drawnAt = time.Time{}, time.Time{}
	if err := w.publish(sofar); err != nil {
		return err
	}
	defer func() { result.DurationMS = load.Millis(time.Since(result.Started)) }()
	for i := range result.Arms {
		var err error
		result.Arms[i].Apart, err = follow(ctx, sc, result.Arms[i], opts.Progress)
		if ctx.Err() != nil {
			result.Partial = "interrupted"
			return nil
		}
		if err != nil {
			return err
		}
	}
	return nil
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
		// An open loop, so that latency is compared at one rate all along.
		sc.Rate = upstream.DefaultsFor(given).SustainedRate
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
			notes = append(notes, fmt.Sprintf("The server was not measured in the %s arm, so its leaks were not looked for. Let mcpquake start it, or give --metrics-url or --pid.", arm.Name))
		}
		notes = append(notes, sessionNotes(arm)...)
		for _, s := range arm.Resources {
			if len(s.Gaps) > 0 {
				notes = append(notes, gapsOf(s)+".")
			}
		}
	}
	return notes
}

// watcher takes the runner's snapshots. Its exporter and profiler may be nil.
type watcher struct {
	folder   *results.Folder
	exporter *exporter
	profiler *profiler
	// next, if set, is the caller's own Watch.
	next func(*results.Result) error

	snapshots        int
	savedAt, drawnAt time.Time
}

func newWatcher(sc *scenario.Scenario, opts run.Options) (w *watcher, err error) {
	w = &watcher{folder: opts.Folder, next: opts.Watch}
	if sc.Soak.MetricsAddr != "" {
		if w.exporter, err = newExporter(sc.Soak.MetricsAddr); err != nil {
			return nil, err
		}
		opts.Progress.Note(fmt.Sprintf("Metrics: http://%s/metrics", w.exporter.address))
	}
	if opts.Folder != nil {
		opts.Progress.Note("Checkpoints: " + opts.Folder.Path())
	}
	return w, nil
}

func (w *watcher) close() {
	if w.exporter != nil {
		w.exporter.close()
	}
}

// Publish gives a soak that runs elsewhere its checkpoints and metrics here. show takes its judged results.
func Publish(sc *scenario.Scenario, opts run.Options) (show func(*results.Result) error, stop func(), err error) {
	w, err := newWatcher(sc, opts)
	if err != nil {
		return nil, nil, err
	}
	return w.publish, w.close, nil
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
	result := Judged(snapshot)
	if w.next != nil {
		if err := w.next(result); err != nil {
			return err
		}
	}
	return w.publish(result)
}

func (w *watcher) publish(result *results.Result) error {
	if w.exporter != nil {
		w.exporter.update(result)
	}
	if w.folder == nil || time.Since(w.savedAt) < min(time.Since(result.Started)/100, longestCheckpointGap) {
		return nil
	}
	w.savedAt = time.Now()
	if time.Since(w.drawnAt) < shortestPageGap {
		return w.folder.Checkpoint(result)
	}
	w.drawnAt = w.savedAt
	return w.folder.Save(result)
}
