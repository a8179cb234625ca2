package audit

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/internal/engine/probe"
	"github.com/mcpquake/mcpquake/internal/engine/run"
	"github.com/mcpquake/mcpquake/internal/engine/upstream"
	"github.com/mcpquake/mcpquake/results"
)

// probeUnhindered is probeServer, and once more with nothing behind the server if our proxy may be why that failed.
// It returns the scenario that holds from then on.
func probeUnhindered(ctx context.Context, sc *scenario.Scenario, opts run.Options, result *results.Result) (*scenario.Scenario, probe.Met, error) {
	began := time.Now()
	met, err := probeServer(ctx, sc, nil, opts, result, probe.Run)
	_, backends := upstream.WithBackends(ctx)
	why, hindered := errors.AsType[probe.Hindrance](err)
	// A silent server that has not touched the proxy is not worth a second wait.
	unmet := err != nil && len(result.Arms) == 0 && (len(backends.List()) > 0 || time.Since(began) < sc.StartTimeout)
	switch {
	case sc.Backends == "" || ctx.Err() != nil || scenario.IsUsage(err) || !hindered && !unmet:
		return sc, met, err
	case sc.FailsBackends() && hindered:
		return sc, met, fmt.Errorf("mcpquake cannot stand behind this server, as a backend fault needs: %w", err)
	case sc.FailsBackends():
		return sc, met, err
	case !hindered:
		why = "the server starts without its proxy, and not with it"
	}
	plain := *sc
	plain.Backends, plain.StoodAside = "", string(why)
	if opts.Folder != nil {
		opts.Folder.DiscardJournal(results.ProbesArm)
	}
	met, err = probeServer(ctx, &plain, nil, opts, result, probe.Run)
	result.Notes = append(result.Notes, "mcpquake stood aside, since "+plain.StoodAside+". Nothing was replayed, and no backend was failed.")
	return &plain, met, err
}
