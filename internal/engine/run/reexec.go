package run

import (
	"cmp"
	"fmt"
	"os"
	"runtime/debug"
	"strings"

	"github.com/mcpquake/mcpquake/internal/engine/driver"
	"github.com/mcpquake/mcpquake/targets"
	"github.com/mcpquake/mcpquake/targets/reference"
	"github.com/mcpquake/mcpquake/targets/tap"
)

// The first argument with which a run starts its own executable again.
const (
	DriverRole   = "__driver"
	serveRole    = "__serve"
	shimRole     = "__shim"
	watchdogRole = "__watchdog"
)

// buildFileEnv names a file of further flags for the built-in server. An upgrade
// uses it because on stdio it is the client that starts the next process.
const buildFileEnv = "MCPQUAKE_BUILD_FILE"

// Reexec takes over, and never returns, if this process is a child of a run.
// Any program that runs scenarios calls it first.
func Reexec() {
	if len(os.Args) < 2 {
		return
	}
	switch args := os.Args[2:]; os.Args[1] {
	case DriverRole:
		driver.Main(driver.NewClient)
	case serveRole:
		// The file exists only after an upgrade.
		build, _ := os.ReadFile(os.Getenv(buildFileEnv))
		os.Exit(reference.Main(append(args, strings.Fields(string(build))...)))
	case shimRole:
		fmt.Fprintln(os.Stderr, tap.Shim(args[0], args[1:]))
		os.Exit(127)
	case watchdogRole:
		targets.WatchdogMain()
	default:
		return
	}
	os.Exit(0)
}

// version is set by the linker in a release.
var version string

// Version names this build.
func Version() string {
	if info, ok := debug.ReadBuildInfo(); ok && version == "" && info.Main.Version != "(devel)" {
		return cmp.Or(info.Main.Version, "dev")
	}
	return cmp.Or(version, "dev")
}

// UsageError is a mistake in the scenario that showed only once the upstream was known.
type UsageError struct{ Message string }

func (e *UsageError) Error() string { return e.Message }

func usage(format string, args ...any) error { return &UsageError{fmt.Sprintf(format, args...)} }
