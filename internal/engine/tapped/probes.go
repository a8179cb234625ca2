package tapped

import (
	"context"

	"github.com/mcpquake/mcpquake/internal/engine/gateway"
	"github.com/mcpquake/mcpquake/internal/engine/load"
	"github.com/mcpquake/mcpquake/internal/engine/subject"
)

// probeGateway follows an audit's load, whose subject has been stopped and its leftovers judged.
func (a *arm) probeGateway(ctx context.Context) error {
	if a.subject == nil || a.sc.Audit.NoProbes || ctx.Err() != nil {
		return nil
	}
	// What it left may hold a port or a file that the next needs.
	if err := a.servers.Keeper.End(subject.Owner); err != nil {
		return err
	}
	for _, wire := range a.taps {
		wire.Close()
	}
	defer a.Progress.Begin("probes", 0).Done()
	return gateway.Run(ctx, gateway.Options{Scenario: a.sc, Observer: a.observer, Tap: Tap, Revision: a.generator.Outcome().Workload.Protocol, MostCalls: load.MostCallsInFlight()})
}
