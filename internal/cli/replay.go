package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/internal/engine/explore"
	"github.com/mcpquake/mcpquake/internal/engine/run"
	"github.com/mcpquake/mcpquake/internal/verbs/audit"
	"github.com/mcpquake/mcpquake/results"
)

func replayVerb() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "replay FILE [flags] [-- COMMAND...]",
		Short: "Play the steps of an audit's finding again",
		Example: `mcpquake replay out/server-stays-up.steps.json -- node server.js
mcpquake replay out/second-client-works.steps.json \
  --url 'http://127.0.0.1:{port}/mcp' -- node server.js '{port}'`,
		Long: "FILE is one that an audit saved. The server is chosen as for audit, and the tools that FILE names are called. " +
			"The exit code is 1 if the finding shows again, even as a warning, and 0 if it does not in three tries.",
	}
	binding := Bind(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		operands := Operands(cmd)
		if len(operands) != 1 {
			return Usage(errors.New("replay takes one file of steps; put -- before a server's command"))
		}
		file, err := explore.Load(operands[0])
		if err != nil {
			return Usage(err)
		}
		sc, err := binding.Scenario()
		if err != nil {
			return err
		}
		return Execute(cmd, sc, func(ctx context.Context, sc *scenario.Scenario, opts run.Options) (*results.Result, error) {
			return audit.Replay(ctx, file, sc, opts)
		})
	}
	return cmd
}
