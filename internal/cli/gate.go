package cli

import (
	"github.com/spf13/cobra"

	"github.com/mcpquake/mcpquake/internal/verbs/gate"
)

func gateVerb() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "gate [SCENARIO.yaml] --base CMD --head CMD [flags]",
		Short: "Tell whether a new build is slower than the old one",
		Example: `# Two builds of a stdio server
mcpquake gate --base 'node old/server.js' --head 'node new/server.js' \
  --tool search --args '{"query":"{{id}}"}'

# Two builds of an HTTP server, with 10% tolerated
mcpquake gate --url 'http://127.0.0.1:{port}/mcp' --margin 10% \
  --base './old --port {port}' --head './new --port {port}'

# Two builds of the client, on the built-in server
mcpquake gate --base-driver ./mcpquake-old --head-driver ./mcpquake`,
		Long: "Both builds are started several times and make the same calls, for 40s at most by default. " +
			"The exit code is 0 if head is within the margin, 1 if it is surely slower, and 3 if the time ran out first, unless --fail-on regression.",
	}
	Drive(cmd, gate.Run)
	return cmd
}
