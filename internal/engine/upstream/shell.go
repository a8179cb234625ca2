package upstream

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"

	"github.com/mcpquake/mcpquake/internal/base/text"
)

// runShell runs a user's command and returns its stdout. It is not the keeper's:
// a server that a restart command leaves running is the user's, and outlives the
// run. For the same reason its output goes to files, which that server may keep open.
func runShell(ctx context.Context, script, dir string, env []string, args ...string) (string, error) {
	var outputs [2]*os.File
	for i := range outputs {
		file, err := os.CreateTemp("", "mcpquake-command")
		if err != nil {
			return "", err
		}
		defer os.Remove(file.Name())
		defer file.Close()
		outputs[i] = file
	}
	cmd := exec.CommandContext(ctx, "sh", append([]string{"-c", script, "sh"}, args...)...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = dir, append(os.Environ(), env...), outputs[0], outputs[1]
	if err := cmd.Run(); err != nil {
		words, _ := os.ReadFile(outputs[1].Name())
		return "", fmt.Errorf("%w: %s", err, text.Line(strings.TrimSpace(string(words[max(0, len(words)-1000):])), 1000))
	}
	out, err := os.ReadFile(outputs[0].Name())
	return string(out), err
}
