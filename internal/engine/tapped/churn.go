package tapped

import (
	"context"
	"fmt"

	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/internal/engine/churn"
	"github.com/mcpquake/mcpquake/internal/engine/load"
	"github.com/mcpquake/mcpquake/internal/engine/observe"
	"github.com/mcpquake/mcpquake/results"
)

// prepareChurn goes without a churn that the user did not ask for, if the server cannot take it.
func (a *arm) prepareChurn(ctx context.Context) error {
	soak := a.sc.Soak
	for _, u := range a.servers.Servers {
		if soak.Churn == 0 || u.Stdio() {
			continue
		}
		c, err := churn.New(ctx, u, a.sc.Timeout, soak.SessionTTL > 0)
		switch {
		case err == nil:
			a.churns = append(a.churns, c)
		case ctx.Err() != nil:
			return ctx.Err()
		case soak.ChosenChurn:
			a.notes = append(a.notes, a.servers.Secrets.Scrub(fmt.Sprintf("No sessions were churned, so what each leaves behind was not looked for: %v.", err)))
		default:
			return scenario.Usagef("cannot churn the sessions of %s: %v", u.Title, a.servers.Scrubbed(err))
		}
	}
	return nil
}

// sessions is nil unless a soak churns or abandons them.
func (a *arm) sessions() *results.Sessions {
	sum := results.Sessions{TTLMS: load.Millis(a.sc.Soak.SessionTTL)}
	for _, u := range a.servers.Servers {
		if a.Sustained && a.sc.Journeys.Vanish() && u.Spec.Transport == scenario.HTTP {
			a.observer.Look(func(s *observe.State) { sum.Abandons = sum.Abandons || s.Sessions(u.Index) })
		}
	}
	if len(a.churns) == 0 && !sum.Abandons {
		return nil
	}
	for _, c := range a.churns {
		sum.Add(c.Tally())
	}
	sum.Error = a.servers.Secrets.Scrub(sum.Error)
	return &sum
}
