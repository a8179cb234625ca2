//go:build unix

package upstream

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/mcpquake/mcpquake/targets"
)

func TestACommandThatHangsIsNamedAndLeavesNothing(t *testing.T) {
	dir := t.TempDir()
	ctx, timeOut := context.WithCancelCause(t.Context())
	defer timeOut(nil)
	if err := syscall.Mkfifo(filepath.Join(dir, "pid"), 0o600); err != nil {
		t.Fatal(err)
	}
	var child []byte
	go func() {
		child, _ = os.ReadFile(filepath.Join(dir, "pid"))
		timeOut(context.DeadlineExceeded)
	}()
	_, err := runShell(ctx, func(cmd *exec.Cmd) (func(), error) { return func() {}, cmd.Start() }, "sleep 3600 & echo $! >pid; wait", dir, nil)
	pid, _ := strconv.Atoi(strings.TrimSpace(string(child)))
	if !errors.Is(err, errTimedOut) || pid == 0 || targets.Alive(pid) {
		t.Errorf("error %v; its child %d is alive: %t", err, pid, targets.Alive(pid))
	}
}
