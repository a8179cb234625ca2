package tapped

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/mcpquake/mcpquake/chaos"
	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/internal/engine/gateway"
	"github.com/mcpquake/mcpquake/internal/engine/load"
	"github.com/mcpquake/mcpquake/internal/engine/observe"
	"github.com/mcpquake/mcpquake/internal/engine/upstream"
	"github.com/mcpquake/mcpquake/results/journal"
)

type faultPlan struct {
	chaos.Plan
	traits []chaos.Traits
}

const (
	// nominal is the length of the schedule when the load is a number of calls at no set rate.
	nominal = 10 * time.Second
	// faultCycle is how often a sustained arm's faults come round. A process must live long enough to show a trend.
	faultCycle = 5 * time.Minute
	// restAtMost bounds the wait for a quiet stretch that is long enough to judge.
	restAtMost = 6 * time.Second
)

func defaultFaults(sc *scenario.Scenario) []scenario.Fault {
	kinds := []string{"kill", "restart", "rotate-token", "cancel"}
	switch {
	case gateway.Suffice(sc):
		return nil
	case sc.Audit != nil:
		kinds = []string{"kill", "restart", "expire-session", "reset", "cancel"}
		if slices.ContainsFunc(sc.Upstreams, func(u scenario.Upstream) bool { return sc.Audit.Hands(scenario.PartClientSecret, u.Name) }) {
			kinds = append(kinds, "expire-token")
		}
	case !slices.ContainsFunc(sc.Upstreams, scenario.Upstream.Owned):
		return nil
	case sc.Soak.SessionTTL > 0:
		// A restart would forget the sessions that the server is to expire.
		kinds = []string{"rotate-token", "cancel"}
	}
	var faults []scenario.Fault
	for _, kind := range kinds {
		faults = append(faults, scenario.Fault{Kind: kind, Upstream: -1})
	}
	return faults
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

// refuseImpossibleFaults spares the user the timed arms before a refusal. An audit goes on without such a fault, and cannot pass.
func refuseImpossibleFaults(sc *scenario.Scenario, foreign bool) error {
	var traits []chaos.Traits
	for _, u := range sc.Upstreams {
		traits = append(traits, upstream.TraitsOf(u))
	}
	for _, f := range sc.Faults {
		if upstreams, obstacle := aim(f, traits); upstreams == nil && !foreign {
			return scenario.Usagef("fault %s cannot apply: %s", f.Kind, obstacle)
		}
	}
	return nil
}

// faultPlan runs after discovery, which shows whether there are sessions to lose.
func (a *arm) faultPlan(ctx context.Context) (faultPlan, error) {
	sc := a.sc
	plan := faultPlan{Plan: chaos.Plan{Seed: sc.Seed, Duration: cmp.Or(load.LengthOf(a.stages), nominal), Overlap: sc.Overlap}}
	if a.Sustained {
		// Samples thin out as a run goes on, and a lifetime must keep enough of them.
		plan.Cycle = max(faultCycle, plan.Duration/16)
	}
	for _, u := range a.servers.Servers {
		traits := u.Traits
		traits.Tokens, traits.Foreign, traits.SelfRefreshing = u.Credentials.Renewable(), a.foreign(), u.FetchesTokens()
		if sc.Faults == nil && traits.Owned && u.TokenNeverChanges(ctx) {
			traits.Tokens = false
			a.notes = append(a.notes, "The token command gives the same token each time, so no token was rotated.")
		}
		a.observer.Look(func(s *observe.State) { traits.Sessions = s.Sessions(u.Index) })
		// A subject may answer discovery by itself, and connect only for a call.
		traits.Sessions = traits.Sessions || a.foreign() && a.noHandshakeYet()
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
			plan.Specs = append(plan.Specs, a.specOf(f, upstreams, plan.Duration))
		case a.foreign() && sc.Faults != nil:
			chaos.Forgo(chaos.Spec{Kind: f.Kind}, obstacle, a.observer.Record)
		case a.foreign():
			a.notes = append(a.notes, fmt.Sprintf("Fault %s was skipped: %s.", f.Kind, obstacle))
		case sc.Faults != nil:
			return plan, scenario.Usagef("fault %s cannot apply: %s", f.Kind, obstacle)
		}
	}
	return plan, nil
}

func (a *arm) noHandshakeYet() (none bool) {
	a.observer.Look(func(s *observe.State) {
		wire := s.Wire()
		none = wire.Connections == 0 && wire.Initializes == 0 && (wire.Processes == 0 || !a.servers.Servers[0].Stdio())
	})
	return none
}

// final is true of a fault that stops an audited program, which does not come back.
func (a *arm) final(spec chaos.Spec) bool {
	return a.subject != nil && spec.Effects().Has(journal.StopsClient)
}

func (a *arm) specOf(f scenario.Fault, upstreams []int, duration time.Duration) chaos.Spec {
	spec := chaos.Spec{Kind: f.Kind, At: f.At, Every: f.Every, Count: f.Count, For: f.For, Share: f.Share,
		Backend: f.Backend, Status: f.Status, By: f.By, Upstreams: upstreams}
	if a.final(spec) {
		// Nothing can follow it, so it waits for the others; see inject.
		spec.At, spec.Every, spec.Count = cmp.Or(f.At, new(duration*9/10)), 0, 1
	}
	// Each upstream gets its share of the default faults, as far as an audit's minute allows.
	if a.sc.Faults == nil && !a.Sustained {
		if spec.Count = len(upstreams); a.subject != nil && spec.Effects().Has(journal.CancelsCalls) {
			spec.Count = 1
		} else if a.subject != nil {
			spec.Count = min(spec.Count, 2)
		}
	}
	return spec
}
