package upstream

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/mcpquake/mcpquake/internal/base/shell"
	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/targets"
)

var errTimedOut = errors.New("it timed out, and was killed")

// Shell runs a user's command line and returns its stdout. A server that a restart
// command leaves running is the user's, and outlives the run.
func (s *Set) Shell(ctx context.Context, script, dir string) (string, error) {
	return runShell(ctx, s.Keeper.Attend, script, dir, nil)
}

// shellFor runs a command line for one user. What it leaves running ends with the Set.
func (s *Set) shellFor(ctx context.Context, user, script, dir string) (string, error) {
	start := func(cmd *exec.Cmd) (func(), error) { return func() {}, s.Keeper.Adopt(cmd, "token-cmd") }
	return runShell(ctx, start, script, dir, []string{"MCPQUAKE_USER=" + user}, user)
}

// runShell sends the output to files, which a process that the command leaves may keep open.
func runShell(ctx context.Context, start func(*exec.Cmd) (release func(), err error), script, dir string, env []string, args ...string) (string, error) {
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
	cmd := shell.Command(ctx, script, args...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = dir, append(os.Environ(), env...), outputs[0], outputs[1]
	cmd.Cancel = func() error {
		_, err := targets.Kill(cmd.Process.Pid)
		return err
	}
	began := time.Now()
	release, err := start(cmd)
	if err != nil {
		return "", err
	}
	defer release()
	if err := cmd.Wait(); err != nil {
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
