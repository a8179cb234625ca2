package subject

import (
	"encoding/json"
	"fmt"
	"os"

	"github.com/mcpquake/mcpquake/targets"
)

// A launcher is a copy of this executable with its orders beside it. Many clients cannot
// start a batch file, and one that kills it would not end the server.
const ordersSuffix = ".launch"

type orders struct{ Command, Env []string }

// writeLauncher makes one program, at about path, that runs the command with that environment added.
func writeLauncher(path string, command, env []string) (program string, err error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	image, err := os.ReadFile(self)
	if err != nil {
		return "", err
	}
	program = path + ".exe"
	if err := os.WriteFile(program, image, 0o700); err != nil {
		return "", err
	}
	written, _ := json.Marshal(orders{command, env}) // only strings
	return program, os.WriteFile(program+ordersSuffix, written, 0o600)
}

// Launch takes over, and never returns, if this executable is a launcher.
func Launch() {
	self, _ := os.Executable() // then no orders are found
	written, err := os.ReadFile(self + ordersSuffix)
	if err != nil {
		return
	}
	var o orders
	if err = json.Unmarshal(written, &o); err == nil && len(o.Command) > 0 {
		err = targets.Become(o.Command, append(os.Environ(), o.Env...))
	}
	fmt.Fprintln(os.Stderr, "cannot start the server:", err)
	os.Exit(127)
}
