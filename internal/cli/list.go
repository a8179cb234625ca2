package cli

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mcpquake/mcpquake/analysis"
	"github.com/mcpquake/mcpquake/analysis/trend"
	"github.com/mcpquake/mcpquake/chaos"
	"github.com/mcpquake/mcpquake/internal/base/yamlfile"
	"github.com/mcpquake/mcpquake/results"
)

func listVerb() *cobra.Command {
	return &cobra.Command{
		Use:                   "list faults|checks",
		Short:                 "Show what can be injected, and what is judged",
		Example:               "mcpquake list faults\nmcpquake list checks",
		ValidArgs:             []string{"faults", "checks"},
		DisableFlagsInUseLine: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) != 1 {
				return Usage(errors.New("list takes one word; say faults or checks"))
			}
			switch topic, err := yamlfile.Keyword("list", args[0], cmd.ValidArgs...); {
			case err != nil:
				return Usage(err)
			case topic == "faults":
				listFaults(cmd.OutOrStdout())
			default:
				fmt.Fprintln(cmd.OutOrStdout(), "Checks:")
				for _, check := range analysis.Checks() {
					printEntry(cmd.OutOrStdout(), check.Name, check.Rule, 30)
				}
				fmt.Fprintln(cmd.OutOrStdout(), "A soak adds:")
				for _, check := range []results.Check{trend.Memory(nil), trend.Latency(results.Arm{})} {
					printEntry(cmd.OutOrStdout(), check.Name, check.Rule, 30)
				}
			}
			return nil
		},
	}
}

func listFaults(w io.Writer) {
	family := ""
	for _, kind := range chaos.Kinds() {
		if kind.Family != family {
			family = kind.Family
			fmt.Fprintf(w, "%s%s faults:\n", strings.ToUpper(family[:1]), family[1:])
		}
		printEntry(w, kind.Name, kind.Summary, 18)
	}
}
