package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mcpquake/mcpquake/internal/base/yamlfile"
	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/internal/engine/upstream"
)

func initVerb() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "init [FILE.yaml] [flags] [-- COMMAND...]",
		Short: "Write a scenario from the tools of your server",
		Example: `mcpquake init -- node server.js
mcpquake init --url http://127.0.0.1:3000/mcp --token-env MCP_TOKEN
mcpquake init files.yaml --config .vscode/mcp.json --server files`,
		Long: "It tries the tools that are marked read-only, and writes the arguments that worked. One is enabled in the file, which is mcpquake.yaml unless you name one, and is never overwritten.",
	}
	binding := Bind(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		path, err := newScenarioPath(Operands(cmd))
		if err != nil {
			return Usage(err)
		}
		sc, err := binding.Scenario()
		if err != nil {
			return err
		}
		found, err := upstream.Survey(cmd.Context(), sc)
		if err != nil {
			return blame(err)
		}
		usual := ""
		if sc.Upstreams[0].BuiltIn() {
			usual = upstream.PlainTool
		}
		tools, journey := found.Offers(usual)
		starter, err := binding.Starter(path, sc, tools, journey)
		if err != nil {
			return err
		}
		if err := writeNew(path, starter.Text); err != nil {
			return err
		}
		for _, line := range starter.Advice {
			say(cmd.OutOrStdout(), line)
		}
		return nil
	}
	return cmd
}

func newScenarioPath(operands []string) (string, error) {
	path := "mcpquake.yaml"
	if len(operands) > 0 {
		path = operands[0]
	}
	if len(operands) > 1 || !scenario.IsFileName(path) {
		return "", fmt.Errorf("init takes the name of one .yaml file, not %s; put -- before a server's command",
			yamlfile.Quote(strings.Join(operands, " ")))
	}
	if _, err := os.Lstat(path); err == nil {
		return "", alreadyThere(path)
	}
	return path, nil
}

func alreadyThere(path string) error {
	return fmt.Errorf("%s exists, and init never overwrites; name another file, as in: mcpquake init other.yaml", path)
}

func writeNew(path string, content []byte) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if errors.Is(err, fs.ErrExist) {
		err = alreadyThere(path)
	}
	if err != nil {
		return Usage(err)
	}
	_, err = f.Write(content)
	if err = errors.Join(err, f.Close()); err != nil {
		os.Remove(path)
	}
	return err
}
