package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/mcpquake/mcpquake/internal/base/progress"
	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/internal/verbs/merge"
	"github.com/mcpquake/mcpquake/results"
)

func mergeVerb() *cobra.Command {
	var output scenario.Scenario
	cmd := &cobra.Command{
		Use:   "merge DIR...",
		Short: "Join the results of several generators",
		Example: `# On two machines, at the same time
mcpquake run load.yaml --shard 1/2 --out shards/1
mcpquake run load.yaml --shard 2/2 --out shards/2

# Then, with both folders in one place
mcpquake merge shards --out whole`,
		Long: "Each DIR holds one run, or several in subfolders. Histograms and counters merge exactly, and assertions are judged again on the whole. " +
			"With a shard missing the result cannot pass. The exit code is that of the merged verdict.",
		RunE: func(cmd *cobra.Command, dirs []string) error {
			merged, err := mergeFolders(dirs)
			if err != nil {
				return Usage(err)
			}
			return deliver(cmd, &output, func(context.Context, *results.Folder, *progress.Display) (*results.Result, error) {
				return merged, nil
			})
		},
	}
	cmd.Flags().StringVar(&output.Out, "out", "", "save the merged result in `DIR` (default: a new folder under mcpquake-results)")
	cmd.Flags().BoolVar(&output.JSON, "json", false, "print result.json on stdout, and nothing else there")
	return cmd
}

func mergeFolders(dirs []string) (*results.Result, error) {
	if len(dirs) == 0 {
		return nil, errors.New("merge takes folders of results, as in: mcpquake merge shard-1 shard-2 --out whole")
	}
	var parts []*results.Result
	for _, dir := range dirs {
		runs, err := results.LoadAll(dir)
		if err != nil {
			return nil, err
		}
		parts = append(parts, runs...)
	}
	return merge.Results(parts)
}
