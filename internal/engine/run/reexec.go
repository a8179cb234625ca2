package run

import (
	"fmt"
	"os"

	"github.com/mcpquake/mcpquake/internal/engine/driver"
	"github.com/mcpquake/mcpquake/internal/engine/load"
	"github.com/mcpquake/mcpquake/internal/engine/subject"
	"github.com/mcpquake/mcpquake/internal/engine/upstream"
	"github.com/mcpquake/mcpquake/targets"
	"github.com/mcpquake/mcpquake/targets/tap"
)

// watchdogRole is the first argument with which a keeper starts its watchdog.
const watchdogRole = "__watchdog"

// Reexec takes over, and never returns, if this process is a child of a run.
// Any program that runs scenarios calls it first.
func Reexec() {
	subject.Launch()
	if len(os.Args) < 2 {
		return
	}
	switch args := os.Args[2:]; os.Args[1] {
	case load.DriverRole:
		driver.Main(driver.NewClient)
	case upstream.ServeRole:
		os.Exit(upstream.Serve(args))
	case targets.ShimRole:
		fmt.Fprintln(os.Stderr, tap.Shim(args[0], args[1:]))
		os.Exit(127)
	case targets.ContainerRole:
		fmt.Fprintln(os.Stderr, "cannot start the container:", targets.ContainerMain(args))
		os.Exit(127)
	case watchdogRole:
		targets.WatchdogMain()
	default:
		return
	}
	os.Exit(0)
}
