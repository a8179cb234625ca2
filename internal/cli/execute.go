package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/mcpquake/mcpquake/internal/base/progress"
	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/internal/engine/run"
	"github.com/mcpquake/mcpquake/internal/engine/upstream"
	"github.com/mcpquake/mcpquake/results"
)

// Executor carries out a scenario. A result that comes with an error, or after
// the context has ended, is still saved.
type Executor func(context.Context, *scenario.Scenario, run.Options) (*results.Result, error)

// Drive makes cmd a verb that builds a scenario and executes it.
func Drive(cmd *cobra.Command, execute Executor) *Binding {
	binding := Bind(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		sc, err := binding.Scenario()
		if err != nil {
			return err
		}
		return Execute(cmd, sc, execute)
	}
	return binding
}

// Execute creates the scenario's folder, shows progress, saves and prints the
// result, and returns what a verb returns to exit with the right code.
func Execute(cmd *cobra.Command, sc *scenario.Scenario, execute Executor) error {
	return deliver(cmd, sc, func(ctx context.Context, folder *results.Folder, display *progress.Display) (*results.Result, error) {
		ctx, backends := upstream.WithBackends(ctx)
		result, err := execute(upstream.ChoosingOnce(ctx), sc, run.Options{Folder: folder, Progress: display})
		if result != nil {
			result.Backends = backends.List()
		}
		return result, blame(err)
	})
}

// blame marks the errors in which the runner found the user's input at fault.
func blame(err error) error {
	if scenario.IsUsage(err) {
		return Usage(err)
	}
	return err
}
