package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/mcpquake/mcpquake/internal/base/progress"
	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/internal/verbs/gate"
	"github.com/mcpquake/mcpquake/results"
)

func compareVerb() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "compare BASE_DIR HEAD_DIR [flags]",
		Short: "Tell from saved results whether a new build is slower",
		Example: `# Several runs of each build, in turns
for i in 1 2 3 4 5; do
  mcpquake run --arms pooled --concurrency 16 --out base/$i -- ./old
  mcpquake run --arms pooled --concurrency 16 --out head/$i -- ./new
done
mcpquake compare base head`,
		Long: "Each folder holds one run, or several in subfolders. A whole run is one sample, and a verdict needs 4 on each side; with fewer the differences are only shown.",
	}
	binding := Bind(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		sc, err := binding.Scenario()
		if err != nil {
			return err
		}
		result, err := compareFolders(sc, Operands(cmd))
		if err != nil {
			return Usage(err)
		}
		return deliver(cmd, sc, func(context.Context, *results.Folder, *progress.Display) (*results.Result, error) {
			return result, nil
		})
	}
	return cmd
}

func compareFolders(sc *scenario.Scenario, dirs []string) (*results.Result, error) {
	if len(dirs) != 2 {
		return nil, errors.New("compare takes two folders of results, as in: mcpquake compare base head")
	}
	base, err := results.LoadAll(dirs[0])
	if err != nil {
		return nil, fmt.Errorf("base: %w", err)
	}
	head, err := results.LoadAll(dirs[1])
	if err != nil {
		return nil, fmt.Errorf("head: %w", err)
	}
	return gate.Compare(sc, base, head)
}
