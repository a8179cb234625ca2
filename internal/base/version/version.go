// Package version names the build.
package version

import (
	"cmp"
	"runtime/debug"
)

// version is set by the linker in a release.
var version string

// String names this build.
func String() string {
	if info, ok := debug.ReadBuildInfo(); ok && version == "" && info.Main.Version != "(devel)" {
		return cmp.Or(info.Main.Version, "dev")
	}
	return cmp.Or(version, "dev")
}
