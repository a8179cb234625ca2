package run

import (
	"context"

	"github.com/mcpquake/mcpquake/internal/base/version"
	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/internal/engine/load"
	"github.com/mcpquake/mcpquake/internal/engine/upstream"
)

// The former names that package fleet still uses.
type (
	UsageError = scenario.UsageError
	Rig        = load.Generator
	Slice      = load.Slice
	Endpoint   = upstream.Endpoint
	Deed       = upstream.Step
	Fleet      struct{ *upstream.Fleet }
)

var Version, ShardOf, Abreast = version.String, load.ShardOf, load.SumOfShards

func (f Fleet) Open(ctx context.Context, sc *scenario.Scenario, arm string) (*Rig, error) {
	return load.Open(ctx, sc, arm, upstream.Options{Fleet: f.Fleet})
}
