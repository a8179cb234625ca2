package tapped

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/mcpquake/mcpquake/analysis"
	"github.com/mcpquake/mcpquake/chaos"
	"github.com/mcpquake/mcpquake/internal/engine/observe"
	"github.com/mcpquake/mcpquake/internal/engine/upstream"
	"github.com/mcpquake/mcpquake/results/journal"
)

// inject injects the faults, and returns once the load may end.
func (a *arm) inject(ctx context.Context, plan faultPlan) error {
	o := a.observer
	arena := chaos.Arena{Reach: a.reach(plan), Settle: func(ctx context.Context) { o.Until(ctx, (*observe.State).Settled) }}
	gather := sync.OnceFunc(func() {
		for _, u := range a.servers.Servers {
			if !a.perCall() && !a.handsOff(u) {
				a.taps[u.Index].Gather(a.gatherWindow(), func() { a.awaitRace(ctx) })
			}
		}
	})
	// Until a policy has been inferred, holding handshakes back might hold back every call.
	if len(plan.Specs) > 0 && !a.setup().InfersPolicy {
		gather()
	}
	arena.Record = func(e journal.Event) {
		if e.Kind == journal.FaultBegan {
			gather()
			a.servers.Servers[e.Upstream].AwaitShards(ctx, e.Fault)
		}
		o.Record(e)
	}
	for _, u := range a.servers.Servers {
		arena.Targets = append(arena.Targets, a.target(ctx, u, plan.traits[u.Index]))
	}
	last := plan.Plan
	last.Specs = slices.DeleteFunc(slices.Clone(plan.Specs), func(s chaos.Spec) bool { return !a.final(s) })
	plan.Specs = slices.DeleteFunc(plan.Specs, a.final)
	if err := chaos.Run(ctx, plan.Plan, arena); err != nil {
		return err
	}
	if err := chaos.Run(ctx, a.repeats(plan.Plan), arena); err != nil {
		return err
	}
	a.rest(ctx)
	return chaos.Run(ctx, last, arena)
}

// perCall reports whether the client opens a session for each call, by what it promised or has done so far.
func (a *arm) perCall() (is bool) {
	a.observer.Look(func(s *observe.State) { is = s.Policy() == analysis.PerCall })
	return is
}

// awaitQuiet gives a subject that starts a server for each call the time to end them.
func (a *arm) awaitQuiet(ctx context.Context) error {
	const patience = 10 * time.Second
	if a.subject == nil || !a.perCall() {
		return nil
	}
	var err error
	quiet := false
	for began := time.Now(); !quiet && err == nil && ctx.Err() == nil && time.Since(began) < patience; {
		upstream.Eventually(ctx, func() bool {
			err = a.generator.Poll()
			a.observer.Look(func(s *observe.State) { quiet = s.Children() <= analysis.WarmServers })
			return quiet || err != nil
		})
	}
	a.observer.Record(journal.Event{Kind: journal.Quieted})
	return err
}

// repeats plans again, one at a time, the faults whose evidence others have spoiled by overlapping them.
func (a *arm) repeats(plan chaos.Plan) chaos.Plan {
	again := chaos.Plan{Seed: plan.Seed}
	// Shards must all run the same faults.
	if !plan.Overlap || a.sc.Shard.Count > 1 {
		return again
	}
	for _, effect := range a.observer.Report().Wanted {
		if i := slices.IndexFunc(plan.Specs, func(s chaos.Spec) bool { return s.Effects().Has(effect) }); i >= 0 {
			again.Specs = append(again.Specs, chaos.Spec{Kind: plan.Specs[i].Kind, Upstreams: plan.Specs[i].Upstreams})
		}
	}
	return again
}

// awaitRace holds a handshake until a second call waits for it, so that the check has its chance to fail.
func (a *arm) awaitRace(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, min(time.Second, a.sc.Timeout/4))
	defer cancel()
	a.observer.Until(ctx, func(s *observe.State) bool { return !s.Lonely() })
}

// gatherWindow is long enough for several calls of one key to arrive.
func (a *arm) gatherWindow() time.Duration {
	window := 30 * time.Millisecond
	for _, stage := range a.stages {
		if stage.Rate > 0 {
			window = max(window, time.Duration(6*float64(a.keys())/stage.Rate*float64(time.Second)))
		}
	}
	return min(window, 500*time.Millisecond, a.sc.Timeout/8)
}

// reach follows the clock or, if the load is a number of calls at no set rate, their progress.
func (a *arm) reach(plan faultPlan) func(context.Context, time.Duration) bool {
	o := a.observer
	timed := slices.ContainsFunc(plan.Specs, func(s chaos.Spec) bool { return s.At != nil || s.Every > 0 })
	return func(ctx context.Context, at time.Duration) bool {
		first := false
		reached := o.Until(ctx, func(s *observe.State) bool {
			first = s.Faults == 0
			if stage := a.stages[0]; stage.Calls > 0 && stage.Rate == 0 && !timed {
				return float64(s.Started) >= float64(stage.Calls)*float64(at)/float64(nominal)
			}
			return s.LoadBegan > 0 && s.Folded >= s.LoadBegan+at
		})
		if reached && first && !timed {
			a.rest(ctx)
		}
		return reached
	}
}

// rest lets a closed loop on a slow machine make enough calls for connections-reused to judge.
func (a *arm) rest(ctx context.Context) {
	if stage := a.stages[len(a.stages)-1]; stage.Rate > 0 || stage.Calls > 0 {
		return
	}
	o := a.observer
	limit := o.Now() + restAtMost
	o.Until(ctx, func(s *observe.State) bool { return s.Rested() || s.Folded > limit })
}
