package load

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/internal/engine/driver"
	"github.com/mcpquake/mcpquake/loadgen"
)

// Apart makes about stage.Calls calls of one operation and no other, stage.Concurrency at once and at no more than
// stage.Rate if that is set. With journeys, each of those callers first takes the steps that lead to it.
func (g *Generator) Apart(ctx context.Context, operation string, stage loadgen.Stage) (Slice, error) {
	if len(g.servers.Scenario.Journeys) == 0 {
		whole := g.mix
		defer func() { g.mix = whole }()
		g.mix = slices.DeleteFunc(slices.Clone(whole), func(op scenario.Operation) bool { return op.Label() != operation })
		if len(g.mix) == 0 {
			return Slice{}, errors.New("the mix has no operation " + operation)
		}
		if stage.Rate > 0 {
			// An open loop would shed what is over the cap.
			stage.Concurrency = 0
		}
		return g.Slice(ctx, stage)
	}
	agents := loadgen.Stage{Concurrency: int(min(int64(stage.Concurrency), stage.Calls)), Calls: stage.Calls}
	focus := driver.Focus{Operation: operation}
	if operation != scenario.Handshake {
		agents.Calls = int64(agents.Concurrency)
		focus.Repeat = int(stage.Calls / agents.Calls)
	}
	if stage.Rate > 0 {
		focus.Pause = time.Duration(float64(agents.Concurrency) / stage.Rate * float64(time.Second))
	}
	if err := g.Call("Focus", focus, nil); err != nil {
		return Slice{}, err
	}
	slice, err := g.Slice(ctx, agents)
	return slice, errors.Join(err, g.Call("Focus", driver.Focus{}, nil))
}

// Of is the figures of one operation.
func (s Slice) Of(operation string) loadgen.Tally {
	if i := slices.IndexFunc(s.Operations, func(t loadgen.Tally) bool { return t.Name == operation }); i >= 0 {
		return s.Operations[i]
	}
	return loadgen.Tally{}
}
