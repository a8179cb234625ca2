package upstream

import (
	"context"
	"fmt"

	"github.com/mcpquake/mcpquake/chaos"
	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/targets"
	"github.com/mcpquake/mcpquake/targets/tap"
)

// stdio is a server that each client starts for itself.
type stdio struct {
	noProcesses
	server *Server
}

func (u *stdio) open(ctx context.Context) error {
	if err := u.server.prepare(ctx); err != nil {
		return err
	}
	return findProgram(u.server.Spec)
}

func (u *stdio) Process(_ context.Context, wire *tap.Tap) chaos.Process {
	return &signalled{server: u.server, start: func(context.Context) error { return nil },
		pids: func(ctx context.Context, ending bool) (pids []int) {
			// The client may be in the middle of replacing its server.
			Eventually(ctx, func() bool { pids = wire.Servers(); return len(pids) > 0 })
			if ending {
				u.server.Dismiss(pids...)
			}
			return pids
		}}
}

// findProgram fails early and plainly, where a shim or a pool would fail on the first call.
func findProgram(u scenario.Upstream) error {
	if err := targets.FindProgram(targets.Command{Argv: u.Command, Dir: u.Dir}); err != nil {
		return fmt.Errorf("cannot start the server: %w", err)
	}
	return nil
}
