package cli

import (
	"github.com/spf13/cobra"

	"github.com/mcpquake/mcpquake/internal/engine/run"
)

func runVerb() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run [SCENARIO.yaml] [flags] [-- COMMAND...]",
		Short: "Measure what pooling buys, and check that it holds under faults",
		Example: `# The built-in server, pooled, per call and under faults
mcpquake run

# Your stdio server
mcpquake run --tool search --args '{"query":"{{id}}"}' -- node server.js

# Your HTTP server, killed twice under load
mcpquake run --url 'http://127.0.0.1:{port}/mcp' --env 'PORT={port}' \
  --arms chaos --fault kill,count=2 -- node server.js

# A server that is already running, with no faults
mcpquake run --url https://mcp.example.com/mcp --token-env MCP_TOKEN \
  --rate 50 --assert 'p99<200ms'

# A server from a host's configuration
mcpquake run --config .vscode/mcp.json --server files`,
		Long: "Every flag has a key in the scenario file, and flags win.",
	}
	Drive(cmd, run.Run)
	return cmd
}
