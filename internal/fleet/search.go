package fleet

import (
	"context"
	"errors"

	"github.com/mcpquake/mcpquake/internal/scenario"
	"github.com/mcpquake/mcpquake/results"
)

func (s *shard) search(context.Context, *scenario.Scenario) (*results.Result, error) {
	return nil, errors.ErrUnsupported
}
