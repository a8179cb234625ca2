package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/mcpquake/mcpquake/internal/base/progress"
	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/internal/verbs/judge"
	"github.com/mcpquake/mcpquake/results"
)

func judgeVerb() *cobra.Command {
	var output scenario.Scenario
	cmd := &cobra.Command{
		Use:   "judge DIR",
		Short: "Judge a saved run again, from its journal",
		Example: `# Keep every event
mcpquake run --journal full --out out

# Later, or with a newer mcpquake
mcpquake judge out`,
		Long: "It starts nothing, and changes nothing in DIR. The run must have been made with --journal full. The exit code is that of the verdict.",
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) != 1 {
				return Usage(errors.New("judge takes one folder of results, as in: mcpquake judge out"))
			}
			result, err := judge.Folder(args[0])
			if err != nil {
				return blame(err)
			}
			if output.Out == "" {
				return Show(cmd, result, output.JSON, "")
			}
			return deliver(cmd, &output, func(context.Context, *results.Folder, *progress.Display) (*results.Result, error) {
				return result, nil
			})
		},
	}
	cmd.Flags().StringVar(&output.Out, "out", "", "save the new result in `DIR` (default: only print it)")
	cmd.Flags().BoolVar(&output.JSON, "json", false, "print result.json on stdout, and nothing else there")
	return cmd
}
