// Command mcpquake-fleet runs mcpquake's scenarios on several machines, with Temporal.
package main

import (
	"os"

	"github.com/mcpquake/mcpquake/internal/engine/run"
	"github.com/mcpquake/mcpquake/internal/verbs/fleet"
)

func main() {
	run.Reexec()
	os.Exit(fleet.Main())
}
