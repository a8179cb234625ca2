// Command mcpquake is a benchmark and chaos suite for MCP connection handling.
package main

import (
	"os"

	"github.com/mcpquake/mcpquake/internal/cli"
	"github.com/mcpquake/mcpquake/internal/engine/run"
)

func main() {
	run.Reexec()
	os.Exit(cli.Main())
}
