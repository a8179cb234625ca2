// Package audit audits a user's server: it probes it, and then puts it under load.
package audit

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/mcpquake/mcpquake/analysis"
	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/internal/engine/explore"
	"github.com/mcpquake/mcpquake/internal/engine/load"
	"github.com/mcpquake/mcpquake/internal/engine/observe"
	"github.com/mcpquake/mcpquake/internal/engine/probe"
	"github.com/mcpquake/mcpquake/internal/engine/run"
	"github.com/mcpquake/mcpquake/internal/engine/upstream"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

// Run audits what the scenario names.
func Run(ctx context.Context, sc *scenario.Scenario, opts run.Options) (*results.Result, error) {
	if !sc.ServerAudit {
		return auditGateway(ctx, sc, opts)
	}
	result := load.NewResult(sc)
	ctx, _ = upstream.WithBackends(ctx)
	sc, met, err := probeUnhindered(ctx, sc, opts, result)
	if err = run.Misrouted(result, results.ProbesArm, err); len(result.Arms) == 0 {
		return nil, err
	}
	if loaded := loadOf(sc, met); err == nil && loaded != nil {
		var under *results.Result
		if under, err = run.Run(ctx, loaded, opts); under != nil {
			result.Arms, result.Partial, result.Obstacle = append(result.Arms, under.Arms...), under.Partial, cmp.Or(result.Obstacle, under.Obstacle)
			result.Notes = append(result.Notes, slices.DeleteFunc(under.Notes, func(note string) bool { return slices.Contains(result.Notes, note) })...)
		}
	}
	switch {
	case ctx.Err() != nil:
		result.Partial, err = "interrupted", nil
	case err != nil:
		result.Partial = cmp.Or(result.Partial, text.Line(err.Error(), 300))
	}
	result.DurationMS = load.Millis(time.Since(result.Started))
	sc.Decide(result)
	return result, err
}

// Replay plays a finding's steps. Whatever it finds fails the run, as it is that which was asked for.
func Replay(ctx context.Context, file *explore.File, sc *scenario.Scenario, opts run.Options) (*results.Result, error) {
	sc.ServerAudit, sc.Strict = sc.Audit == nil, true
	sc.Only = slices.Compact([]string{file.Check, string(analysis.ServerStaysUp)})
	result := load.NewResult(sc)
	play := func(ctx context.Context, opts probe.Options) (probe.Met, error) { return probe.Replay(ctx, opts, file) }
	var err error
	if sc.ServerAudit {
		_, err = probeServer(ctx, sc, nil, opts, result, play)
	} else {
		err = probeFront(ctx, sc, opts, result, play)
	}
	if len(result.Arms) == 0 {
		return nil, err
	}
	result.DurationMS = load.Millis(time.Since(result.Started))
	sc.Decide(result)
	return result, err
}

// prober makes the probes of one server.
type prober func(context.Context, probe.Options) (probe.Met, error)

// probeServer adds the probes' arm to the result, unless the server cannot be met. behind is nil unless that is a gateway.
func probeServer(ctx context.Context, sc *scenario.Scenario, behind upstream.Gateway, opts run.Options, result *results.Result, play prober) (met probe.Met, err error) {
	started := time.Now()
	set, err := upstream.Open(ctx, sc, upstream.Options{Folder: opts.Folder, Arms: results.ProbesArm, Gateway: behind})
	if err != nil {
		return met, err
	}
	defer func() { err = set.Scrubbed(errors.Join(err, set.Close())) }()
	server := set.Servers[0]
	observer, end, err := observe.Probes(opts.Folder, results.ProbesArm, observe.Options{Secrets: &set.Secrets, Full: sc.FullJournal, Setup: probe.Judging(set)})
	if err != nil {
		return met, err
	}
	server.OnStart(func(pid int) { observer.Record(journal.Event{Kind: journal.Spawned, PID: pid}) })
	bar := opts.Progress.Begin(results.ProbesArm, 0)
	met, err = play(ctx, probe.Options{Set: set, Record: observer.Record, Started: started, Began: func(check string) {
		bar.Done()
		bar = opts.Progress.Begin(check, 0)
	}})
	bar.Done()
	// Behind a balancer that scatters a session, whatever the probes found may be only that.
	if !scenario.IsUsage(err) && (len(met.Revisions) == 0 || !server.Traits.Owned) {
		if misrouted := server.Misrouted(ctx); misrouted != nil {
			met, err = probe.Met{}, misrouted
		}
	}
	if saving := end(err == nil); len(met.Revisions) == 0 || scenario.IsUsage(err) {
		return met, err
	} else if saving != nil {
		err = errors.Join(err, saving)
	}

	arm := results.Arm{Name: results.ProbesArm, DurationMS: load.Millis(observer.Now()), Checks: observer.Report().Checks}
	err = errors.Join(err, tell(arm.Checks, met.Findings, sc, opts.Folder, server.Spec.Transport))
	if met.Call.Weight > 0 {
		arm.Calling = set.Secrets.Scrub(cmp.Or(met.Calling, met.Call.String()))
	}
	result.Arms, result.Notes = []results.Arm{arm}, append(result.Notes, met.Notes...)
	result.Tools, result.Obstacle = met.Tools, met.Obstacle
	result.Workload = results.Workload{Upstream: server.Title, Server: set.Secrets.Scrub(met.Server), Transport: server.Spec.Transport,
		Protocol: text.Line(strings.Join(met.Revisions, " and "), 40), Users: set.Users()}
	return met, err
}

// loadOf is the scenario of the load that follows the probes, or nil if none should.
func loadOf(sc *scenario.Scenario, met probe.Met) *scenario.Scenario {
	told := len(sc.Mix) > 0 || len(sc.Journeys) > 0 || sc.Terms().NoTools()
	if len(sc.Arms) == 0 || len(met.Revisions) == 0 || met.Unloaded || met.Usual == 0 && (!sc.LoadAsked || !told) {
		return nil
	}
	loaded := *sc
	loaded.Upstreams = slices.Clone(sc.Upstreams)
	// This is what a client would settle on, and the server need not be asked again.
	loaded.Upstreams[0].Protocol = met.Revisions[len(met.Revisions)-1]
	if met.SSE {
		loaded.Upstreams[0].Transport = scenario.SSE
	}
	if len(sc.Mix) == 0 && len(sc.Journeys) == 0 && met.Usual > 0 {
		loaded.Mix, loaded.ChosenMix = []scenario.Operation{met.Call}, true
	}
	if sc.ChosenLoad && len(sc.Journeys) == 0 {
		// Even a server that takes calls one at a time must be able to answer them all in time.
		loaded.Concurrency = int(min(max(sc.Timeout*9/10/max(met.Usual, 1), 2), 32))
	}
	if sc.ChosenLoad && sc.Duration == 0 && sc.Calls == 0 && len(sc.Faults) == 0 && len(sc.Journeys) == 0 {
		const forP99 = 130
		loaded.Duration = min(max(met.Usual*forP99/time.Duration(loaded.Concurrency), 3*time.Second), 10*time.Second)
	}
	return &loaded
}
