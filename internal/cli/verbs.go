package cli

import (
	"github.com/spf13/cobra"

	"github.com/mcpquake/mcpquake/internal/base/version"
)

// verbs is in the order of the help.
var verbs = []func() *cobra.Command{
	runVerb,
	initVerb,
	recordVerb,
	auditVerb,
	replayVerb,
	contractVerb,
	gateVerb,
	compareVerb,
	trendVerb,
	soakVerb,
	capacityVerb,
	reportVerb,
	judgeVerb,
	mergeVerb,
	serveVerb,
	listVerb,
}

// Main runs mcpquake on the process's arguments, and returns its exit code.
func Main() int {
	var commands []*cobra.Command
	for _, verb := range verbs {
		commands = append(commands, verb())
	}
	return Program(newRoot(), commands...)
}

func newRoot() *cobra.Command {
	return &cobra.Command{
		Use:     "mcpquake",
		Short:   "A benchmark and chaos suite for MCP connection handling",
		Version: version.String(),
		Example: `# See it work, on the built-in server
mcpquake run

# Write a scenario for your own server, then run it
mcpquake init -- node server.js
mcpquake run mcpquake.yaml`,
		Long: `'mcpquake VERB --help' has examples and flags for each verb.

Exit codes: 0 pass; 1 a check, assertion or gate failed; 2 bad usage or input; 3 inconclusive, or could not run; 130 interrupted, with partial results saved.`,
	}
}
