// Package subject starts and ends an audited program, pointed at the tap.
package subject

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/shirou/gopsutil/v4/process"

	"github.com/mcpquake/mcpquake/internal/base/pipes"
	"github.com/mcpquake/mcpquake/internal/engine/driver"
	"github.com/mcpquake/mcpquake/internal/engine/upstream"
	"github.com/mcpquake/mcpquake/results/journal"
	"github.com/mcpquake/mcpquake/targets"
)

// Owner is the name under which the keeper finds the subject's processes.
const Owner = "subject"

// Subject is an audited program. The runner starts it once, so that a crash is seen and not papered over.
type Subject struct {
	process *targets.Process
	servers *upstream.Set
	// Front is how the driver reaches it; pipes, for a stdio front, are the driver's ends.
	Front  driver.Server
	pipes  *pipes.Pair
	record func(journal.Event)
	// dismissed is true once its end is our doing.
	dismissed atomic.Bool
	stopped   bool
}

// Start points the subject at behind, which is the tap.
func Start(ctx context.Context, servers *upstream.Set, behind driver.Server, record func(journal.Event)) (*Subject, error) {
	described := servers.Scenario.Audit.Subject
	if err := fillPlaceholders(servers, &described, behind); err != nil {
		return nil, err
	}
	s := &Subject{servers: servers, Front: upstream.ForDriver(described), record: record}
	if token := strings.TrimSpace(os.Getenv(described.TokenEnv)); token != "" {
		for user := range servers.Users() {
			s.Front.Credentials = append(s.Front.Credentials, driver.Credential{User: user, Access: token})
		}
	}
	command := targets.Command{Argv: described.Command, Env: described.Env, Dir: described.Dir, Owner: Owner}
	if behind.CACert != "" {
		command.Env = append(command.Env, "SSL_CERT_FILE="+behind.CACert, "NODE_EXTRA_CA_CERTS="+behind.CACert)
	}
	address, err := upstream.FillPort(&described)
	if err != nil {
		return nil, err
	}
	if described.URL != "" {
		err = upstream.RequireFree(ctx, address)
	} else {
		var ours, theirs pipes.Pair
		ours, theirs, err = pipes.Crossed()
		defer theirs.Close()
		command.Stdin, command.Stdout, s.pipes = theirs.In, theirs.Out, &ours
		s.Front = driver.Server{Name: described.Name, Piped: true, Protocol: described.Protocol}
	}
	if err != nil {
		return nil, err
	}
	if s.process, err = servers.Keeper.Start(command); err != nil {
		s.ReleasePipes()
		return nil, fmt.Errorf("cannot start the subject: %w", err)
	}
	if described.URL != "" {
		return s, servers.AwaitListening(ctx, "the subject", address, s.process)
	}
	return s, nil
}

// PID is that of the command that was started.
func (s *Subject) PID() int { return s.process.PID() }

// Files are what a driver must inherit to reach a stdio front.
func (s *Subject) Files() []*os.File {
	if s.pipes == nil {
		return nil
	}
	return []*os.File{s.pipes.In, s.pipes.Out}
}

// ReleasePipes leaves the driver as the only holder, so that its close is the subject's EOF.
func (s *Subject) ReleasePipes() {
	if s.pipes != nil {
		_ = s.pipes.Close()
	}
}

// Watch records an exit that nobody asked for, and then calls ended.
func (s *Subject) Watch(ctx context.Context, ended func()) {
	select {
	case <-ctx.Done():
	case <-s.process.Done():
	}
	if s.process.Exit() != "" && !s.dismissed.Load() {
		words := strings.TrimSpace(s.process.Stderr())
		s.record(journal.Event{Kind: journal.SubjectExited, PID: s.process.PID(), Text: s.process.Exit() + "; stderr: " + words[max(0, len(words)-250):]})
		ended()
	}
}

// LastWords is what to add to an error that the subject may explain.
func (s *Subject) LastWords() string {
	select {
	case <-s.process.Done():
		return "; it ended with " + s.process.Exit() + upstream.StderrOf(s.process)
	case <-time.After(200 * time.Millisecond):
		return upstream.StderrOf(s.process)
	}
}

// Stop gives a stdio subject, whose input has ended, time to leave by itself.
func (s *Subject) Stop() {
	if s.stopped {
		return
	}
	s.stopped = true
	asked := s.dismissed.Swap(true) || s.process.Exit() == ""
	defer func() { s.servers.KeepStderr("the subject", upstream.ExitOf(s.process, asked)) }()
	if s.pipes != nil {
		select {
		case <-s.process.Done():
		case <-time.After(upstream.StopGrace):
		}
	}
	s.Terminate(upstream.StopGrace)
}

// Terminate sends SIGTERM to the subject alone: its children are its own to end,
// and it cannot drain its calls if its stdio server is stopped under it.
func (s *Subject) Terminate(grace time.Duration) {
	s.dismissed.Store(true)
	if s.process.Exit() != "" {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), grace)
	defer cancel()
	if askToEnd(s.process.PID()) == nil {
		select {
		case <-s.process.Done():
		case <-ctx.Done():
		}
	}
	switch s.process.Exit() {
	case "":
		_, _ = targets.Kill(s.process.PID())
	case "signal: terminated":
		s.terminateLaunched(ctx)
	}
}

// terminateLaunched passes the signal on for a launcher, such as a shell script or go run, which dies of it.
func (s *Subject) terminateLaunched(ctx context.Context) {
	asked := map[int]bool{}
	ticker := time.NewTicker(25 * time.Millisecond)
	defer ticker.Stop()
	for pids := s.launched(); len(pids) > 0; pids = s.launched() {
		for _, pid := range pids {
			if ctx.Err() != nil {
				_, _ = targets.Kill(pid)
			} else if !asked[pid] {
				asked[pid] = true
				_ = askToEnd(pid)
			}
		}
		if ctx.Err() != nil {
			return
		}
		<-ticker.C
	}
}

// launched lists the subject's descendants whose parent has gone, other than the built-in server.
func (s *Subject) launched() (pids []int) {
	// Where descendants cannot be traced, the keeper ends them later.
	left, _ := s.servers.Keeper.Leftovers(Owner)
	for _, l := range left {
		p := &process.Process{Pid: int32(l.PID)}
		parent, _ := p.Ppid()
		words, _ := p.CmdlineSlice()
		if int(parent) == os.Getpid() && !slices.Contains(words, upstream.ServeRole) {
			pids = append(pids, l.PID)
		}
	}
	return pids
}

func askToEnd(pid int) error { return (&process.Process{Pid: int32(pid)}).Terminate() }
