package cli

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/mcpquake/mcpquake/internal/base/yamlfile"
	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/internal/verbs/record"
)

// recordFlags are those of init that say where the server is.
var recordFlags = []string{"url", "env", "dir", "config", "server", "header", "token-env", "ca-cert"}

func recordVerb() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "record [flags] [-- COMMAND...]",
		Short: "Write a scenario from a real host's session",
		Example: `# In the host's configuration, in place of the server's command
mcpquake record --out /home/me/shop.yaml -- node server.js

# Over HTTP: point the host at 127.0.0.1:8800, and end with Ctrl-C
mcpquake record --url http://127.0.0.1:3000/mcp --listen 127.0.0.1:8800`,
		Long: "It passes everything on, and writes the calls, the pauses and the answers as a journey, with a save wherever an argument came from an earlier reply. A secret is left out if its name or its shape gives it away. Every other argument is saved, so read the file before you share it. A replay repeats writes too.",
	}
	all := pflag.NewFlagSet("", pflag.ContinueOnError)
	binding := &Binding{scenario.Bind(all, "init"), cmd}
	cmd.Flags().SortFlags = false
	for _, name := range recordFlags {
		cmd.Flags().AddFlag(all.Lookup(name))
	}
	out := cmd.Flags().String("out", "recording.yaml", "the scenario `FILE` to write; one that exists is never overwritten")
	listen := cmd.Flags().String("listen", "127.0.0.1:0", "the `ADDR` at which the host reaches an HTTP server; port 0 is a free one")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if operands := Operands(cmd); len(operands) > 0 {
			return Usage(fmt.Errorf("record takes only flags, not %s; name the file with --out, and put -- before a server's command", yamlfile.Quote(operands[0])))
		}
		sc, err := binding.Scenario()
		if err != nil {
			return err
		}
		_, missing := os.Lstat(*out)
		switch stdio := sc.Upstreams[0].Transport == scenario.Stdio; {
		case sc.Upstreams[0].BuiltIn():
			return Usage(errors.New("record needs a server; give its command after --, or its --url"))
		case !scenario.IsFileName(*out):
			return Usage(fmt.Errorf("--out: %s is not the name of a .yaml file", yamlfile.Quote(*out)))
		case stdio && (cmd.Flags().Changed("listen") || cmd.Flags().Changed("token-env")):
			return Usage(errors.New("--listen and --token-env are for an HTTP server; add --url, or remove them"))
		case !stdio && missing == nil:
			return Usage(fmt.Errorf("%s exists, and record never overwrites; name another file with --out", *out))
		}
		code, err := record.Run(cmd.Context(), sc, record.Options{Path: *out, Listen: *listen,
			ServerKeys: func(more []scenario.Flag) (scenario.Starter, error) { return binding.ServerKeys(*out, sc, more) },
			Say:        func(line string) { say(cmd.ErrOrStderr(), line) },
			Stdin:      cmd.InOrStdin(), Stdout: cmd.OutOrStdout(), Stderr: cmd.ErrOrStderr()})
		switch {
		case scenario.IsUsage(err):
			return Usage(err)
		case err != nil:
			// Ctrl-C is how a recording ends, and must not hide why it could not be saved.
			return &exit{exitCouldNotRun, err}
		case code != 0:
			return &exit{code: code}
		}
		return nil
	}
	return cmd
}
