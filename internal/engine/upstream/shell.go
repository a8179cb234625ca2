package upstream

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/targets"
)

var errTimedOut = errors.New("it timed out, and was killed")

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
	cmd.Cancel = func() error {
		_, err := targets.Kill(cmd.Process.Pid)
		return err
	}
	began := time.Now()
	if err := cmd.Run(); err != nil {
		if errors.Is(context.Cause(ctx), context.DeadlineExceeded) {
			err = fmt.Errorf("%w after %s", errTimedOut, time.Since(began).Round(time.Second))
		}
		words, _ := os.ReadFile(outputs[1].Name())
		if last := strings.TrimSpace(string(words[max(0, len(words)-1000):])); last != "" {
			err = fmt.Errorf("%w: %s", err, text.Line(last, 1000))
		}
		return "", err
	}
	out, err := os.ReadFile(outputs[0].Name())
	return string(out), err
}
