package cli

import (
	"github.com/spf13/cobra"

	"github.com/mcpquake/mcpquake/internal/verbs/capacity"
)

func capacityVerb() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "capacity [SCENARIO.yaml] [flags] [-- COMMAND...]",
		Short: "Find the highest rate that holds an SLO, and plan instances",
		Example: `# Your stdio server, and the instances that 5,000 calls/s need
mcpquake capacity --slo 'p99<100ms' --plan-rate 5000 -- node server.js

# What pooling saves, on the built-in server
mcpquake capacity --arms pooled,per-call`,
		Long: "It raises the rate until the server is overloaded, so do not aim it at one that has users. " +
			"The default budget is 40s for each arm. An SLO that does not bound errors gets 'errors<1%' as well.",
	}
	Drive(cmd, capacity.Run)
	return cmd
}
