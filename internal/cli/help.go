package cli

import (
	"fmt"
	"io"
	"strings"

	"github.com/mitchellh/go-wordwrap"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/mcpquake/mcpquake/internal/config/scenario"
)

const columns = 80

// help prints the examples first: most readers need nothing else.
func help(cmd *cobra.Command, _ []string) {
	w := cmd.OutOrStdout()
	fmt.Fprintln(w, wordwrap.WrapString(cmd.Short, columns))
	if cmd.Example != "" {
		fmt.Fprintln(w, "\nExamples:")
		example := strings.Trim(cmd.Example, "\n")
		for line := range strings.SplitSeq(example, "\n") {
			if !strings.HasPrefix(example, " ") && line != "" {
				line = "  " + line
			}
			fmt.Fprintln(w, line)
		}
	}
	usage := cmd.UseLine()
	if cmd.HasAvailableSubCommands() {
		usage = cmd.CommandPath() + " VERB [flags]"
	}
	fmt.Fprintf(w, "\nUsage:\n  %s\n", usage)
	if cmd.HasAvailableSubCommands() {
		fmt.Fprintln(w, "\nVerbs:")
		for _, verb := range cmd.Commands() {
			if verb.IsAvailableCommand() {
				printEntry(w, verb.Name(), verb.Short, 14)
			}
		}
	}
	if cmd.Long != "" {
		fmt.Fprintf(w, "\n%s\n", wordwrap.WrapString(strings.TrimSpace(cmd.Long), columns))
	}
	printFlags(w, cmd.Flags())
}

func printFlags(w io.Writer, set *pflag.FlagSet) {
	var headings []string
	groups := map[string][]*pflag.Flag{}
	set.SortFlags = false
	set.VisitAll(func(f *pflag.Flag) {
		heading := "Options"
		if group := f.Annotations[scenario.GroupAnnotation]; group != nil {
			heading = group[0]
		}
		if f.Hidden || f.Name == "help" {
			return
		}
		if groups[heading] == nil {
			headings = append(headings, heading)
		}
		groups[heading] = append(groups[heading], f)
	})
	for _, heading := range headings {
		fmt.Fprintf(w, "\n%s:\n", heading)
		for _, f := range groups[heading] {
			value, usage := pflag.UnquoteUsage(f)
			if !isZero(f.DefValue) && !strings.Contains(usage, "default") {
				usage += " (default " + f.DefValue + ")"
			}
			printEntry(w, strings.TrimSpace("--"+f.Name+" "+value), usage, 24)
		}
	}
}

func isZero(value string) bool {
	return value == "" || value == "0" || value == "0s" || value == "false" || value == "[]"
}

// printEntry prints a name, and its description in a column that starts at indent.
func printEntry(w io.Writer, name, description string, indent int) {
	margin := "\n" + strings.Repeat(" ", indent)
	head := fmt.Sprintf("  %-*s", indent-2, name)
	if len(name) > indent-4 {
		head = "  " + name + margin
	}
	fmt.Fprintln(w, head+strings.ReplaceAll(wordwrap.WrapString(description, uint(columns-indent)), "\n", margin))
}
