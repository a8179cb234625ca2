package tapped

import (
	"cmp"
	"slices"
	"time"

	"github.com/mcpquake/mcpquake/analysis"
	"github.com/mcpquake/mcpquake/chaos"
	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/internal/engine/load"
	"github.com/mcpquake/mcpquake/results/journal"
)

func (a *arm) policy() analysis.Policy {
	switch {
	case a.name == scenario.PerCallChaos:
		return analysis.PerCall
	case a.sc.Audit != nil:
		return cmp.Or(analysis.Policy(a.sc.Audit.Policy), analysis.Shared)
	case len(a.sc.Journeys) > 0:
		return analysis.PerClient
	}
	return analysis.Shared
}

func (a *arm) setup() analysis.Setup {
	sc := a.sc
	setup := analysis.Setup{Foreign: a.foreign(), Policy: a.policy(), Users: a.servers.Users(),
		RecoverWithin: sc.RecoverWithin, IdleTTL: cmp.Or(sc.IdleTTL, 5*time.Minute) * 9 / 10, Crowded: sc.MaxEntries > 0 && a.keys() > sc.MaxEntries}
	setup = sc.Judging(a.name, setup)
	if sc.Audit != nil {
		setup.Audit, setup.Clients, setup.ClientTokens = analysis.GatewayAudit, sc.Clients(), sc.Audit.Subject.TokenCmd != ""
		setup.InfersPolicy = sc.Audit.Policy == ""
	}
	if setup.Foreign {
		// Its own TTL is unknown, but no sound one is shorter.
		setup.IdleTTL = time.Second
	}
	for _, u := range a.servers.Servers {
		setup.Upstreams = append(setup.Upstreams, analysis.Upstream{Name: u.Spec.Name, SelfRefreshing: u.FetchesTokens(), Stdio: u.Stdio(), BuiltIn: u.Traits.BuiltIn, Replicas: u.Spec.Replicas, Balance: u.Spec.Balance,
			Identified: u.Credentials.Renewable() && !setup.Foreign})
	}
	for _, sub := range sc.Subscriptions {
		if !a.plan.PerCall {
			setup.Subscribers += sub.Subscribers * setup.Users
		}
	}
	setup.Agents = len(sc.Journeys) > 0
	setup.Planned, setup.CanRace = a.planned(), !setup.Agents && !slices.ContainsFunc(a.servers.Servers, a.handsOff)
	for _, stage := range a.stages {
		perKey := float64(a.keys())
		setup.CanRace = setup.CanRace && (stage.Rate/perKey >= 12 || stage.Rate == 0 && float64(stage.Concurrency)/perKey >= 4) && stage.Concurrency != 1
		setup.LoadSockets = max(setup.LoadSockets, a.socketsPerCall()*max(load.Connections(sc, stage), int(stage.Rate)))
	}
	return setup
}

// socketsPerCall is how many of a subject's sockets one call in flight can explain: one at an HTTP front, one behind.
func (a *arm) socketsPerCall() (n int) {
	if a.sc.Audit != nil && a.sc.Audit.Subject.URL != "" {
		n++
	}
	if slices.ContainsFunc(a.sc.Upstreams, func(u scenario.Upstream) bool { return u.Transport != scenario.Stdio }) {
		n++
	}
	return n
}

// keys is the number of sessions that a sound client holds.
func (a *arm) keys() (n int) {
	for _, u := range a.servers.Servers {
		if u.Stdio() || a.foreign() {
			n++
		} else {
			n += a.servers.Users()
		}
	}
	return n
}

func (a *arm) mayCancel() bool {
	return !a.plan.PerCall && len(a.sc.Journeys) == 0 && (a.sc.Faults == nil && a.servers.Servers[0].Traits.Owned ||
		slices.ContainsFunc(a.sc.Faults, func(f scenario.Fault) bool { return chaos.Spec{Kind: f.Kind}.Effects().Has(journal.CancelsCalls) }))
}
