package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/mcpquake/mcpquake/internal/base/progress"
	"github.com/mcpquake/mcpquake/internal/verbs/gate"
	"github.com/mcpquake/mcpquake/results"
)

func trendVerb() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "trend DIR... [flags]",
		Short: "Follow saved runs over time, and name the run at which a figure changed",
		Example: `# Each night
mcpquake run --arms pooled --rate 50 --out nightly/$(date +%F) \
  -- node server.js

# Then
mcpquake trend nightly`,
		Long: "It reads the runs at any depth below the folders, and sets apart those that did other work or ran on another kind of machine. " +
			"A lasting change for the worse is a warning, or with --strict a failure. report.html charts each figure.",
	}
	binding := Bind(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		sc, err := binding.Scenario()
		if err != nil {
			return err
		}
		result, err := gate.Trend(sc, Operands(cmd))
		if err != nil {
			return Usage(err)
		}
		return deliver(cmd, sc, func(context.Context, *results.Folder, *progress.Display) (*results.Result, error) {
			return result, nil
		})
	}
	return cmd
}
