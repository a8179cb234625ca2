package run

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/mcpquake/mcpquake/analysis"
	"github.com/mcpquake/mcpquake/chaos"
	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/results"
)

type faultPlan struct {
	chaos.Plan
	traits []chaos.Traits
}

const (
	// nominal is the length of the schedule when the load is a number of calls at no set rate.
	nominal = 10 * time.Second
	// soakCycle is how often a soak's faults come round. A process must live long enough to show a trend.
	soakCycle = 5 * time.Minute
	// restAtMost bounds the wait for a quiet stretch that is long enough to judge.
	restAtMost = 6 * time.Second
)

func defaultFaults(sc *scenario.Scenario) []scenario.Fault {
	kinds := []string{"kill", "restart", "rotate-token", "cancel"}
	switch {
	case sc.Audit != nil:
		kinds = []string{"kill", "restart", "expire-session", "reset", "cancel"}
	case !slices.ContainsFunc(sc.Upstreams, scenario.Upstream.Owned):
		return nil
	}
	var faults []scenario.Fault
	for _, kind := range kinds {
		faults = append(faults, scenario.Fault{Kind: kind, Upstream: -1})
	}
	return faults
}

// traitsOf is what can be said before anything runs. It assumes sessions and tokens where they may turn out to exist.
func (r *runner) traitsOf(u scenario.Upstream) chaos.Traits {
	owned := u.Owned()
	return chaos.Traits{Stdio: u.Transport == scenario.Stdio, BuiltIn: u.BuiltIn(), Owned: owned, Restartable: owned || u.RestartCmd != "",
		Sessions: u.Protocol != "2026-07-28", Tokens: u.TokenEnv == "", Foreign: r.sc.Audit != nil || r.Driver != nil}
}

// aim returns the upstreams that the fault applies to or, if there are none, why.
func aim(f scenario.Fault, traits []chaos.Traits) (upstreams []int, obstacle string) {
	for i, each := range traits {
		if f.Upstream >= 0 && f.Upstream != i {
			continue
		}
		if obstacle = chaos.Obstacle(f.Kind, each); obstacle == "" {
			upstreams = append(upstreams, i)
		}
	}
	return upstreams, obstacle
}

// refuseImpossibleFaults spares the user the measured arms before a refusal. An audit skips such faults instead.
func (r *runner) refuseImpossibleFaults() error {
	var traits []chaos.Traits
	for _, u := range r.sc.Upstreams {
		traits = append(traits, r.traitsOf(u))
	}
	for _, f := range r.sc.Faults {
		if upstreams, obstacle := aim(f, traits); upstreams == nil && !traits[0].Foreign {
			return usage("fault %s cannot apply: %s", f.Kind, obstacle)
		}
	}
	return nil
}

// faultPlan runs after discovery, which shows whether there are sessions to lose.
func (t *trial) faultPlan(ctx context.Context) (faultPlan, error) {
	sc := t.sc
	plan := faultPlan{Plan: chaos.Plan{Seed: sc.Seed, Duration: cmp.Or(lengthOf(t.stages), nominal), Overlap: sc.Overlap}}
	if sc.Verb == "soak" {
		// Samples thin out as a run goes on, and a lifetime must keep enough of them.
		plan.Cycle = max(soakCycle, plan.Duration/16)
	}
	for _, u := range t.site.upstreams {
		traits := t.traitsOf(sc.Upstreams[u.index])
		traits.Tokens = u.credentials.renewable()
		if sc.Faults == nil && u.TokenCmd != "" && traits.Owned {
			if again, err := u.tokenFromCommand(ctx, 0); err != nil || again == u.credentials.current()[0].Access {
				traits.Tokens = false
				t.note("The token command gives the same token each time, so no token was rotated.")
			}
		}
		t.observer.look(func() { traits.Sessions = t.observer.judge.Sessions(u.index) })
		// A subject may answer discovery by itself, and connect only for a call.
		traits.Sessions = traits.Sessions || t.foreign() && t.noHandshakeYet()
		plan.traits = append(plan.traits, traits)
	}
	faults := sc.Faults
	if faults == nil {
		faults = defaultFaults(sc)
	}
	for _, f := range faults {
		upstreams, obstacle := aim(f, plan.traits)
		switch {
		case upstreams != nil:
			plan.Specs = append(plan.Specs, t.specOf(f, upstreams, plan.Duration))
		case t.foreign():
			t.note(fmt.Sprintf("Fault %s was skipped: %s.", f.Kind, obstacle))
		case sc.Faults != nil:
			return plan, usage("fault %s cannot apply: %s", f.Kind, obstacle)
		}
	}
	return plan, nil
}

func (t *trial) noHandshakeYet() (none bool) {
	t.observer.look(func() {
		wire := t.observer.judge.Wire()
		none = wire.Connections == 0 && wire.Initializes == 0 && (wire.Processes == 0 || !t.site.upstreams[0].stdio())
	})
	return none
}

func (t *trial) specOf(f scenario.Fault, upstreams []int, duration time.Duration) chaos.Spec {
	spec := chaos.Spec{Kind: f.Kind, At: f.At, Every: f.Every, Count: f.Count, For: f.For, Share: f.Share, Upstreams: upstreams}
	if f.Kind == "shutdown" && t.subject != nil {
		// Nothing can follow it, so it waits for the others; see conduct.
		spec.At, spec.Every, spec.Count = cmp.Or(f.At, new(duration*9/10)), 0, 1
	}
	// Each upstream gets its share of the default faults.
	if t.sc.Faults == nil && t.sc.Verb != "soak" {
		spec.Count = len(upstreams)
	}
	return spec
}

// conduct injects the faults, and returns once the load may end.
func (t *trial) conduct(ctx context.Context, plan faultPlan) error {
	o := t.observer
	arena := chaos.Arena{Record: o.record, Reach: t.reach(plan), Settle: func(ctx context.Context) { o.until(ctx, o.judge.Settled) }}
	for _, u := range t.site.upstreams {
		arena.Targets = append(arena.Targets, t.target(u, plan.traits[u.index]))
		if len(plan.Specs) > 0 && t.policy() != analysis.PerCall {
			t.taps[u.index].Gather(t.gatherWindow(), func() { t.awaitRace(ctx) })
		}
	}
	t.share(ctx, &arena)
	last := plan.Plan
	if t.subject != nil {
		final := func(s chaos.Spec) bool { return s.Kind == "shutdown" }
		last.Specs = slices.DeleteFunc(slices.Clone(plan.Specs), func(s chaos.Spec) bool { return !final(s) })
		plan.Specs = slices.DeleteFunc(plan.Specs, final)
	} else {
		last.Specs = nil
	}
	if err := chaos.Run(ctx, plan.Plan, arena); err != nil {
		return err
	}
	if err := chaos.Run(ctx, t.encore(plan.Plan), arena); err != nil {
		return err
	}
	t.rest(ctx)
	return chaos.Run(ctx, last, arena)
}

// provokes names the fault that gives each check its evidence.
var provokes = map[string]string{"drains-on-shutdown": "shutdown", "cancel-isolated": "cancel",
	"no-stale-token": "rotate-token", "fresh-catalogue": "upgrade", "one-initialize-per-restart": "kill"}

// encore repeats, one at a time, the faults whose evidence others have spoiled by overlapping them.
func (t *trial) encore(plan chaos.Plan) chaos.Plan {
	again := chaos.Plan{Seed: plan.Seed}
	// Shards must all run the same faults.
	if !plan.Overlap || t.sc.Shard.Count > 1 {
		return again
	}
	var report analysis.Report
	t.observer.look(func() { report = t.observer.judge.Report() })
	for _, check := range report.Checks {
		i := slices.IndexFunc(plan.Specs, func(s chaos.Spec) bool { return s.Kind == provokes[check.Name] })
		if check.Verdict == results.Inconclusive && i >= 0 {
			again.Specs = append(again.Specs, chaos.Spec{Kind: plan.Specs[i].Kind, Upstreams: plan.Specs[i].Upstreams})
		}
	}
	return again
}

// awaitRace holds a handshake until a second call waits for it, so that the check has its chance to fail.
func (t *trial) awaitRace(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, min(time.Second, t.sc.Timeout/4))
	defer cancel()
	t.observer.until(ctx, func() bool { return !t.observer.judge.Lonely() })
}

// gatherWindow is long enough for several calls of one key to arrive.
func (t *trial) gatherWindow() time.Duration {
	window := 30 * time.Millisecond
	for _, stage := range t.stages {
		if stage.Rate > 0 {
			window = max(window, time.Duration(6*float64(t.keys())/stage.Rate*float64(time.Second)))
		}
	}
	return min(window, 500*time.Millisecond, t.sc.Timeout/8)
}

// reach follows the clock or, if the load is a number of calls at no set rate, their progress.
func (t *trial) reach(plan faultPlan) func(context.Context, time.Duration) bool {
	o := t.observer
	timed := slices.ContainsFunc(plan.Specs, func(s chaos.Spec) bool { return s.At != nil || s.Every > 0 })
	return func(ctx context.Context, at time.Duration) bool {
		first := false
		reached := o.until(ctx, func() bool {
			first = o.faults == 0
			if stage := t.stages[0]; stage.Calls > 0 && stage.Rate == 0 && !timed {
				return float64(o.started) >= float64(stage.Calls)*float64(at)/float64(nominal)
			}
			return o.loadBegan > 0 && o.folded >= o.loadBegan+at
		})
		if reached && first && !timed {
			t.rest(ctx)
		}
		return reached
	}
}

// rest lets a closed loop on a slow machine make enough calls for connections-reused to judge.
func (t *trial) rest(ctx context.Context) {
	if stage := t.stages[len(t.stages)-1]; stage.Rate > 0 || stage.Calls > 0 {
		return
	}
	o := t.observer
	limit := o.clock.Now() + restAtMost
	o.until(ctx, func() bool { return o.judge.Rested() || o.folded > limit })
}
