package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mcpquake/mcpquake/internal/base/oserr"
	"github.com/mcpquake/mcpquake/internal/base/yamlfile"
	"github.com/mcpquake/mcpquake/results"
)

var reportFormats = []string{"terminal", "html", "markdown", "junit", "csv", "hgrm", "json"}

func reportVerb() *cobra.Command {
	var format, arm string
	cmd := &cobra.Command{
		Use:   "report DIR",
		Short: "Show saved results again, in any format",
		Example: `# The screen that the run ended with
mcpquake report out

# For CI
mcpquake report out --format markdown >> "$GITHUB_STEP_SUMMARY"
mcpquake report out --format junit > junit.xml

# For an HDR plotter
mcpquake report out --format hgrm --arm pooled > pooled.hgrm`,
		Long: "The report goes to stdout, and the exit code is 0 whatever the verdict. A soak that is still running shows its last checkpoint.",
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) != 1 {
				return Usage(errors.New("report takes one folder of results, as in: mcpquake report out --format markdown"))
			}
			return report(cmd, args[0], format, arm)
		},
	}
	cmd.Flags().StringVar(&format, "format", reportFormats[0], "`FORMAT` is one of "+strings.Join(reportFormats, ", "))
	cmd.Flags().StringVar(&arm, "arm", "", "with hgrm or csv, only the arm of this `NAME`")
	// This fails only for a flag that does not exist.
	_ = cmd.RegisterFlagCompletionFunc("format", cobra.FixedCompletions(reportFormats, cobra.ShellCompDirectiveNoFileComp))
	return cmd
}

func report(cmd *cobra.Command, dir, format, arm string) error {
	format, err := yamlfile.Keyword("format", format, reportFormats...)
	if err != nil {
		return Usage(err)
	}
	// The other views explain the verdict, which takes every arm.
	if arm != "" && format != "hgrm" && format != "csv" {
		return Usage(errors.New("--arm goes with --format hgrm or csv"))
	}
	result, err := results.LoadOne(dir)
	if err == nil && arm != "" {
		err = keepArm(result, arm)
	}
	if err != nil {
		return Usage(err)
	}
	if out := cmd.OutOrStdout(); format == "terminal" {
		err = results.Screen(out, result, wantsColour(out))
	} else {
		err = results.Render(out, result, format)
	}
	if err != nil && !oserr.BrokenPipe(err) {
		return fmt.Errorf("cannot print the report: %w", err)
	}
	return nil
}

func keepArm(result *results.Result, name string) error {
	var names []string
	for _, arm := range result.Arms {
		names = append(names, arm.Name)
	}
	name, err := yamlfile.Keyword("arm", name, names...)
	result.Arms = slices.DeleteFunc(result.Arms, func(arm results.Arm) bool { return arm.Name != name })
	return err
}
