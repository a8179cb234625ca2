package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/mcpquake/mcpquake/internal/base/progress"
	"github.com/mcpquake/mcpquake/internal/base/version"
	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/internal/engine/upstream"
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
		return deliver(cmd, sc, func(ctx context.Context, _ *results.Folder, display *progress.Display) (*results.Result, error) {
			return runContract(ctx, file, sc, display)
		})
	}
	return cmd
}

func runContract(ctx context.Context, file *contract.File, sc *scenario.Scenario, display *progress.Display) (*results.Result, error) {
	direct, err := upstream.Connect(ctx, sc)
	if err != nil {
		return nil, blame(err)
	}
	defer direct.Close()
	target := contract.Target{Server: direct.Server, Token: direct.Token, Timeout: sc.Timeout, Scrub: direct.Scrub, Eyes: direct.Eyes()}
	result, err := contract.Run(ctx, file, target, func(name string) func() { return display.Begin(name, 0).Done })
	if err != nil {
		return nil, err
	}
	result.Seed, result.Version, result.Repeat = sc.Seed, version.String(), sc.Repeat
	result.Workload.Upstream, result.Workload.Transport = direct.Workload.Upstream, direct.Workload.Transport
	return result, nil
}
