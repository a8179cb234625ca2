package audit

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/mcpquake/mcpquake/analysis"
	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/internal/engine/gateway"
	"github.com/mcpquake/mcpquake/internal/engine/load"
	"github.com/mcpquake/mcpquake/internal/engine/probe"
	"github.com/mcpquake/mcpquake/internal/engine/run"
	"github.com/mcpquake/mcpquake/internal/engine/subject"
	"github.com/mcpquake/mcpquake/internal/engine/tapped"
	"github.com/mcpquake/mcpquake/results"
)

// auditGateway judges the program as a client of our servers, and then its front as the server that it is.
func auditGateway(ctx context.Context, sc *scenario.Scenario, opts run.Options) (result *results.Result, err error) {
	result = load.NewResult(sc)
	frontOnly := len(sc.Only) > 0 && !slices.ContainsFunc(sc.Only, func(check string) bool { return !analysis.JudgesFront(check) })
	if !frontOnly {
		result, err = run.Run(ctx, sc, opts)
	}
	why, wanted := gateway.Unprobed(sc.Audit), len(sc.Only) == 0 || slices.ContainsFunc(sc.Only, analysis.JudgesFront)
	// The probes open in another way than the load, and can name what killed it.
	first := err
	_, crashed := errors.AsType[subject.Crash](err)
	if crashed && result == nil && why == "" && wanted && !sc.Audit.NoProbes {
		result = load.NewResult(sc)
		result.Obstacle, err = "the load could not begin: "+text.Line(err.Error(), 300), nil
	}
	switch {
	case err != nil || result.Partial != "" || !wanted:
		return result, err
	case frontOnly && (why != "" || sc.Audit.NoProbes):
		return nil, scenario.Usagef("--only names checks of the front, which is not probed: %s", cmp.Or(why, "--no-probes was given"))
	case sc.Audit.NoProbes:
		return result, nil
	case why != "":
		result.Notes = append(result.Notes, "The front was not probed as a server: "+why+".")
		return result, nil
	}
	err = probeFront(ctx, sc, opts, result, probe.Run)
	switch {
	case len(result.Arms) == 0:
		return nil, cmp.Or(first, err)
	case ctx.Err() != nil:
		result.Partial = "interrupted"
	case err != nil:
		result.Obstacle = cmp.Or(result.Obstacle, "the front could not be probed as a server: "+text.Line(err.Error(), 300))
	}
	result.DurationMS = load.Millis(time.Since(result.Started))
	sc.Decide(result)
	return result, nil
}

// probeFront adds the probes' arm to a gateway's result.
func probeFront(ctx context.Context, sc *scenario.Scenario, opts run.Options, result *results.Result, play prober) error {
	behind, err := gateway.StandBehind(ctx, sc, tapped.Tap)
	if err != nil {
		return err
	}
	front := new(results.Result)
	_, err = probeServer(ctx, behind.Front, behind, opts, front, play)
	result.Arms, result.Notes = append(result.Arms, front.Arms...), append(result.Notes, front.Notes...)
	result.Obstacle = cmp.Or(result.Obstacle, front.Obstacle)
	if result.Workload.Upstream == "" {
		result.Workload = front.Workload
	}
	return errors.Join(err, behind.Close())
}
