//go:build !windows

package subject

import (
	"os"

	"github.com/mcpquake/mcpquake/internal/base/shell"
)

// writeLauncher makes one program, at about path, that runs the command with that environment added.
func writeLauncher(path string, command, env []string) (program string, err error) {
	script := "#!/bin/sh\nexport " + shell.Join(env...) + "\nexec " + shell.Join(command...) + "\n"
	return path, os.WriteFile(path, []byte(script), 0o700)
}

// Launch does nothing where a launcher is a script.
func Launch() {}
