package upstream

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/mcpquake/mcpquake/results/journal"
	"github.com/mcpquake/mcpquake/targets"
)

// signalled carries out process faults with signals, on processes of this machine.
type signalled struct {
	server *Server
	// pids lists the processes to hit. With ending, they are about to be ended.
	pids  func(ctx context.Context, ending bool) []int
	start func(context.Context) error
}

func (p *signalled) Kill(ctx context.Context) (string, error) {
	return p.end(ctx, func(pid int) (string, error) {
		n, err := targets.Kill(pid)
		if n == 0 {
			return "", err
		}
		return "SIGKILL", err
	})
}

func (p *signalled) Terminate(ctx context.Context) (string, error) {
	return p.end(ctx, func(pid int) (string, error) {
		if !targets.Alive(pid) {
			return "", nil
		}
		if why := targets.CanTerminate(pid); why != nil {
			// No check may take this for a SIGTERM.
			_, err := targets.Kill(pid)
			return "force, as " + why.Error(), err
		}
		p.server.OnSignal(journal.Event{Kind: journal.Terminating, PID: pid})
		forced, err := targets.Terminate(pid, StopGrace)
		if forced {
			p.server.OnSignal(journal.Event{Kind: journal.Terminated, PID: pid, Outcome: journal.TimedOut})
			return "SIGKILL, having outlived SIGTERM", err
		}
		p.server.OnSignal(journal.Event{Kind: journal.Terminated, PID: pid, Outcome: journal.OK})
		return "SIGTERM", err
	})
}

func (p *signalled) end(ctx context.Context, signal func(pid int) (how string, err error)) (string, error) {
	pids := p.pids(ctx, true)
	var dead []string
	var cause string
	for _, pid := range pids {
		how, err := signal(pid)
		if err != nil {
			return "", err
		}
		if how != "" {
			dead, cause = append(dead, strconv.Itoa(pid)), how
		}
	}
	if dead == nil {
		return "", nil
	}
	return fmt.Sprintf("pid %s ended by %s", strings.Join(dead, ", "), cause), nil
}

func (p *signalled) Pause() (string, func() error, error) {
	pids := p.pids(context.Background(), false)
	resume := func() (err error) {
		for _, pid := range pids {
			err = errors.Join(err, targets.Resume(pid))
		}
		return err
	}
	for _, pid := range pids {
		if err := targets.Pause(pid); err != nil && targets.Alive(pid) {
			return "", nil, errors.Join(err, resume())
		}
	}
	if len(pids) == 0 {
		return "", nil, nil
	}
	return fmt.Sprintf("pid %d was stopped", pids[0]), resume, nil
}

func (p *signalled) Start(ctx context.Context) error { return p.start(ctx) }

func (p *signalled) Upgrade() string { return p.server.builtIn.upgrade(p.server.Spec.Protocol) }
