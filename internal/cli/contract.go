package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/mcpquake/mcpquake/internal/base/progress"
	"github.com/mcpquake/mcpquake/internal/verbs/contract"
	"github.com/mcpquake/mcpquake/results"
)

func contractVerb() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "contract FILE [flags] [-- COMMAND...]",
		Short: "Check that a server's tools keep their contract",
		Example: `mcpquake contract contract.yaml -- node server.js
mcpquake contract contract.yaml --url http://127.0.0.1:3000/mcp \
  --token-env MCP_TOKEN

# Save the tools' schemas, to compare later runs with
mcpquake contract contract.yaml --update-snapshot -- node server.js`,
		Long: `FILE is YAML, with cases under discovery, arguments, errors, idempotency, auth, deadlines and rate_limits. Only tools that it names, or that are marked read-only, are called. This one tries each read-only tool against its own schema:

  discovery: {snapshot: tools.json}
  arguments: [{tool: "*"}]`,
	}
	binding := Bind(cmd)
	update := cmd.Flags().Bool("update-snapshot", false, "write the file's snapshot instead of comparing with it")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		operands := Operands(cmd)
		if len(operands) != 1 {
			return Usage(errors.New("contract takes one YAML file of cases; put -- before a server's command"))
		}
		file, err := contract.Load(operands[0], *update)
		if err != nil {
			return Usage(err)
		}
		sc, err := binding.Scenario()
		if err != nil {
			return err
		}
		return deliver(cmd, sc, func(ctx context.Context, folder *results.Folder, display *progress.Display) (*results.Result, error) {
			result, err := contract.Run(ctx, file, sc, folder, display)
			return result, blame(err)
		})
	}
	return cmd
}
