package record

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"

	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/internal/engine/upstream"
	"github.com/mcpquake/mcpquake/targets"
)

// relayStdio stands between the host's streams and a stdio server, until that ends, and returns its exit code.
// The server stays in our process group and writes to our stderr, as if the host had started it.
func relayStdio(ctx context.Context, r *Recording, server scenario.Upstream, opts Options) (code int, err error) {
	keeper, err := targets.NewKeeper()
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, keeper.Close()) }()
	s := r.newSession()
	argv, err := keeper.Contain(targets.Command{Argv: server.Command, Env: server.Env, Dir: server.Dir}, true)
	if err != nil {
		return 0, err
	}
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Dir, cmd.Env, cmd.Stderr = server.Dir, append(os.Environ(), server.Env...), opts.Stderr
	cmd.Stdout = io.MultiWriter(&lines{each: func(line []byte) { s.fromServer(line, nil) }, tooLong: r.tooLong}, opts.Stdout)
	cmd.Cancel = func() error {
		_, err := targets.Terminate(cmd.Process.Pid, upstream.StopGrace)
		return err
	}
	// This bounds the wait for a stdout that a process which the server left behind holds open.
	cmd.WaitDelay = upstream.StopGrace
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return 0, err
	}
	release, err := keeper.Attend(cmd)
	if err != nil {
		return 0, fmt.Errorf("cannot start the server: %w", err)
	}
	defer release()
	// A read of stdin cannot be interrupted, so the end of the host's input or of this process ends this.
	go func() {
		heard := &lines{each: func(line []byte) { s.fromHost(line) }, tooLong: r.tooLong}
		_, _ = io.Copy(io.MultiWriter(heard, stdin), opts.Stdin)
		heard.flush()
		_ = stdin.Close()
	}()
	// The state says more than the error.
	_ = cmd.Wait()
	if ctx.Err() != nil {
		return 0, nil
	}
	if status, ok := cmd.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return 128 + int(status.Signal()), nil
	}
	return cmd.ProcessState.ExitCode(), nil
}
