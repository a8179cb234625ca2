package cli

import (
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/mcpquake/mcpquake/internal/config/scenario"
)

// Binding ties a command to the scenario flags of the verb that it is named after.
type Binding struct {
	*scenario.Flags
	cmd *cobra.Command
}

// Bind adds the verb's scenario flags to cmd.
func Bind(cmd *cobra.Command) *Binding {
	cmd.Flags().SortFlags = false
	b := &Binding{scenario.Bind(cmd.Flags(), cmd.Name()), cmd}
	cmd.Flags().VisitAll(func(f *pflag.Flag) {
		if choices := f.Annotations[scenario.ChoicesAnnotation]; choices != nil {
			// It fails only for a flag that is unknown, or is registered twice.
			_ = cmd.RegisterFlagCompletionFunc(f.Name, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp))
		}
	})
	return b
}

// Operands returns the arguments of cmd that come before --.
func Operands(cmd *cobra.Command) []string {
	args := cmd.Flags().Args()
	if dash := cmd.ArgsLenAtDash(); dash >= 0 {
		return args[:dash]
	}
	return args
}

// Scenario builds the scenario from the parsed command line, and prints its
// notes. Its errors are usage errors.
func (b *Binding) Scenario() (*scenario.Scenario, error) {
	line := scenario.Line{Program: b.cmd.Root().Name(), Operands: Operands(b.cmd)}
	if dash := b.cmd.ArgsLenAtDash(); dash >= 0 {
		line.Command = append([]string{}, b.cmd.Flags().Args()[dash:]...)
	}
	b.cmd.Flags().Visit(func(f *pflag.Flag) {
		if f.Annotations[RepeatAnnotation] != nil {
			line.Extra = append(line.Extra, "--"+f.Name+"="+f.Value.String())
		}
	})
	sc, err := b.Flags.Scenario(line)
	if err != nil {
		return nil, Usage(err)
	}
	for _, note := range sc.Notes {
		say(b.cmd.ErrOrStderr(), "note: "+note)
	}
	return sc, nil
}

// RepeatAnnotation marks a verb's own flag as one that holds no secret, and
// belongs in the command that repeats a run.
const RepeatAnnotation = "mcpquake/repeat"
