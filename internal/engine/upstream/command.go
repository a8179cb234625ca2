package upstream

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/mcpquake/mcpquake/chaos"
	"github.com/mcpquake/mcpquake/targets/tap"
)

// commandWithin bounds --restart-cmd and --deploy-cmd, which may wait for a rollout.
const commandWithin = 15 * time.Minute

// command runs the user's script, and returns what the wire showed of it meanwhile.
func (s *Server) command(ctx context.Context, flag, script string, wire *tap.Tap) (proof string, err error) {
	running, cancel := context.WithTimeout(ctx, commandWithin)
	defer cancel()
	before := wire.Dropped()
	if _, err := s.set.Shell(running, script, s.Spec.Dir); errors.Is(running.Err(), context.DeadlineExceeded) {
		return "", fmt.Errorf("%s did not end within %s", flag, commandWithin)
	} else if err != nil {
		return "", fmt.Errorf("%s: %w", flag, err)
	}
	return ran(flag, wire.Dropped() > before), nil
}

func ran(flag string, dropped bool) string {
	if dropped {
		return flag + " ran, and the server dropped connections or sessions"
	}
	return flag + " ran; no connection or session was dropped meanwhile"
}

// restartCommand restarts a server that is not ours.
type restartCommand struct {
	server *Server
	wire   *tap.Tap
	chaos.Process
}

func (r *restartCommand) Terminate(ctx context.Context) (string, error) {
	return r.server.command(ctx, "--restart-cmd", r.server.Spec.RestartCmd, r.wire)
}

func (r *restartCommand) Start(ctx context.Context) error {
	return r.server.set.AwaitListening(ctx, r.server.Title, r.server.Address, r.server.Spec.HTTP2, nil)
}

type deployCommand struct {
	chaos.Process
	server *Server
	wire   *tap.Tap
}

func (d deployCommand) Deploy(ctx context.Context, _ time.Duration) (string, error) {
	return d.server.command(ctx, "--deploy-cmd", d.server.Spec.DeployCmd, d.wire)
}

// Deployable is Process, with --deploy-cmd as its way to deploy if one was given.
func (s *Server) Deployable(ctx context.Context, wire *tap.Tap) chaos.Process {
	if s.Spec.DeployCmd == "" {
		return s.Process(ctx, wire)
	}
	return deployCommand{s.Process(ctx, wire), s, wire}
}
