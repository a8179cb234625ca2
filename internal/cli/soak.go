package cli

import (
	"github.com/spf13/cobra"

	"github.com/mcpquake/mcpquake/internal/verbs/soak"
)

func soakVerb() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "soak [SCENARIO.yaml] [flags] [-- COMMAND...]",
		Short: "Watch for leaks and drift, for hours, under recurring faults",
		Example: `# One minute on the built-in server
mcpquake soak

# A night on your stdio server, with Prometheus metrics
mcpquake soak --duration 8h --rate 100 --metrics-addr 127.0.0.1:9464 \
  --out night -- node server.js

# Meanwhile, or after a crash
mcpquake report night --format markdown`,
		Long: "By default it runs for 1m at 50 calls/s, or at 200 on the built-in server. " +
			"An HTTP server that it starts, with no scenario file, also has sessions opened and ended beside the calls. " +
			"Trends are judged after warm-up, within each process's lifetime; a run too short to tell is inconclusive.",
	}
	Drive(cmd, soak.Run)
	return cmd
}
