package upstream

import (
	"context"
	"fmt"
	"net/url"
	"sync"
	"time"

	"github.com/mcpquake/mcpquake/targets"
)

// StopGrace is how long a process gets between SIGTERM and SIGKILL.
const StopGrace = 3 * time.Second

// Replica is one copy of an HTTP server that we start: an address, and the processes that listen on it in turn.
type Replica struct {
	Address *url.URL
	// Owner is the name under which the keeper finds its processes.
	Owner string

	server  *Server
	command targets.Command

	mu sync.Mutex // guards the fields below
	// process is nil while none is meant to run.
	process *targets.Process
	// unlogged is the latest process, until its stderr has been kept.
	unlogged *targets.Process
	// foundListening is when the port last answered although the process had ended.
	foundListening time.Time
	starts         int
	onStart        func(pid int)
}

// Running returns the current process, if any, and how many there have been.
func (r *Replica) Running() (process *targets.Process, starts int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.process, r.starts
}

func (r *Replica) tell(onStart func(pid int)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.onStart = onStart; r.process != nil {
		onStart(r.process.PID())
	}
}

// start returns once a new process answers.
func (r *Replica) start(ctx context.Context) error {
	set := r.server.set
	if set.Gateway() != nil {
		if err := set.Gateway().Configure(r.Address.Port()); err != nil {
			return err
		}
	}
	command := r.command
	command.LogsToStdout = set.Scenario.ServerAudit
	process, err := set.Keeper.Start(command)
	if err != nil {
		return fmt.Errorf("cannot start the server: %w", err)
	}
	r.keepStderr()
	r.mu.Lock()
	r.process, r.unlogged = process, process
	r.starts++
	if r.onStart != nil {
		r.onStart(process.PID())
	}
	r.mu.Unlock()
	if err := set.AwaitListening(ctx, r.server.Title, r.Address, r.server.Spec.HTTP2, process); err != nil || set.Gateway() == nil {
		return err
	}
	return set.Gateway().SetUp(ctx, r.Address.Port())
}

func (r *Replica) restart(ctx context.Context) error {
	// A launcher that daemonises leaves the real server outside the tree that was ended.
	if dial(ctx, r.Address, time.Second) == nil {
		if err := r.server.set.Keeper.End(r.Owner); err != nil {
			return err
		}
	}
	return r.start(ctx)
}

// pids lists the running process. With ending, its end is from now on the caller's doing.
func (r *Replica) pids(_ context.Context, ending bool) []int {
	r.mu.Lock()
	defer r.mu.Unlock()
	process := r.process
	if process == nil {
		return nil
	}
	if ending {
		r.process = nil
	}
	return []int{process.PID()}
}

func (r *Replica) stop() {
	for _, pid := range r.pids(context.Background(), true) {
		// The keeper ends whatever this leaves.
		_, _ = targets.Terminate(pid, StopGrace)
	}
	r.keepStderr()
}

func (r *Replica) keepStderr() {
	r.mu.Lock()
	process := r.unlogged
	r.unlogged = nil
	r.mu.Unlock()
	if process == nil {
		return
	}
	// Its last words are awaited only once it has been reaped.
	select {
	case <-process.Done():
	case <-time.After(time.Second):
	}
	r.server.set.KeepStderr(r.server.Title, ExitOf(process, true))
}
