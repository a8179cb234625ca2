// Command mcpquake-fleet runs mcpquake's scenarios on several machines, with Temporal.
package main

import (
	"os"

	"github.com/mcpquake/mcpquake/internal/fleet"
	"github.com/mcpquake/mcpquake/internal/run"
)

func main() {
	run.Reexec()
	os.Exit(fleet.Main())
}
