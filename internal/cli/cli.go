// Package cli is the command line: it parses, calls and prints. A verb is one
// file that returns a cobra.Command, and one line in verbs.go.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/mitchellh/go-wordwrap"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/term"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/internal/base/yamlfile"
)

// The exit codes that do not come from a verdict.
const (
	exitUsage       = 2
	exitCouldNotRun = 3
	exitInterrupted = 130
)

// exit ends the program with a code, after printing its error if it has one.
type exit struct {
	code int
	err  error
}

func (e *exit) Error() string {
	if e.err == nil {
		return fmt.Sprintf("exit status %d", e.code)
	}
	return e.err.Error()
}

func (e *exit) Unwrap() error { return e.err }

// Usage marks an error as bad usage or input, which is exit 2. Any other error
// that a verb returns is exit 3. Usage(nil) is nil.
func Usage(err error) error {
	if err == nil {
		return nil
	}
	return &exit{exitUsage, err}
}

// Program runs root with the verbs on the process's arguments, and returns the
// exit code. The context of a verb's command ends on the first interrupt.
func Program(root *cobra.Command, verbs ...*cobra.Command) int {
	preferUsersPython()
	ctx, stop := watchSignals(root.Name())
	defer stop()
	return dispatch(ctx, assemble(root, verbs))
}

func assemble(root *cobra.Command, verbs []*cobra.Command) *cobra.Command {
	cobra.EnableCommandSorting = false
	root.SilenceErrors, root.SilenceUsage = true, true
	root.SetHelpFunc(help)
	root.SetFlagErrorFunc(flagError)
	root.SetVersionTemplate("{{.Name}} {{.Version}}\n")
	root.AddCommand(verbs...)
	root.Args = cobra.ArbitraryArgs
	root.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return cmd.Help()
		}
		return Usage(unknownVerb(cmd, args[0]))
	}
	for _, verb := range verbs {
		if run := verb.RunE; run != nil {
			verb.RunE = func(cmd *cobra.Command, args []string) error { return withCode(cmd.Context(), run(cmd, args)) }
		}
	}
	return root
}

// withCode tells a verb's errors from cobra's, which are all about usage.
func withCode(ctx context.Context, err error) error {
	if _, coded := errors.AsType[*exit](err); coded || err == nil {
		return err
	}
	if ctx.Err() != nil {
		return &exit{exitInterrupted, errors.New("interrupted")}
	}
	return &exit{exitCouldNotRun, err}
}

func dispatch(ctx context.Context, root *cobra.Command) int {
	err := root.ExecuteContext(ctx)
	if err == nil {
		return 0
	}
	end, coded := errors.AsType[*exit](err)
	if !coded {
		end = &exit{exitUsage, err}
	}
	if end.err != nil {
		say(root.ErrOrStderr(), root.Name()+": "+err.Error())
	}
	return end.code
}

// say folds a message for a terminal. In a log it stays on one line, for grep.
func say(w io.Writer, message string) {
	message = text.Plain(message)
	if isTerminal(w) {
		message = wordwrap.WrapString(message, columns)
	}
	fmt.Fprintln(w, message)
}

func isTerminal(w io.Writer) bool {
	f, ok := w.(*os.File)
	return ok && term.IsTerminal(int(f.Fd())) && os.Getenv("TERM") != "dumb"
}

func wantsColour(w io.Writer) bool { return isTerminal(w) && os.Getenv("NO_COLOR") == "" }

func unknownVerb(root *cobra.Command, word string) error {
	var names []string
	for _, verb := range root.Commands() {
		if verb.IsAvailableCommand() {
			names = append(names, verb.Name())
		}
	}
	return yamlfile.Unknown("verb", word, names)
}

func flagError(cmd *cobra.Command, err error) error {
	missing, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok {
		return fmt.Errorf("%w; see '%s --help'", err, cmd.CommandPath())
	}
	if operands := cmd.Flags().Args(); !cmd.HasParent() && len(operands) > 0 {
		return unknownVerb(cmd, operands[0])
	}
	name := missing.GetSpecifiedName()
	if short := missing.GetSpecifiedShortnames(); short != "" {
		if long, _, _ := strings.Cut(short, "="); cmd.Flags().Lookup(long) != nil {
			return fmt.Errorf("unknown flag -%s; write it with two dashes, --%[1]s", long)
		}
		return fmt.Errorf("unknown flag -%s; if it is for a server's command, put -- before that command", name)
	}
	var takers, known []string
	for _, verb := range cmd.Root().Commands() {
		if verb.Flags().Lookup(name) != nil {
			takers = append(takers, verb.Name())
		}
	}
	if len(takers) > 0 {
		return fmt.Errorf("%s has no --%s; that flag is for %s", cmd.Name(), name, strings.Join(takers, ", "))
	}
	cmd.Flags().VisitAll(func(f *pflag.Flag) { known = append(known, f.Name) })
	if near := yamlfile.Nearest(name, known); near != "" {
		return fmt.Errorf("unknown flag --%s; did you mean --%s?", name, near)
	}
	return fmt.Errorf("unknown flag --%s; see '%s --help', and put -- before a server's command", name, cmd.CommandPath())
}
