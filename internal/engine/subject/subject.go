// Package subject starts and ends an audited program, pointed at the tap.
package subject

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/shirou/gopsutil/v4/process"

	"github.com/mcpquake/mcpquake/internal/base/pipes"
	"github.com/mcpquake/mcpquake/internal/config/scenario"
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

// Start points the subject at behind, which are the taps. Beside an error, the subject is not nil if it must be stopped.
func Start(ctx context.Context, servers *upstream.Set, behind []driver.Server, record func(journal.Event)) (*Subject, error) {
	audit := servers.Scenario.Audit
	port, err := targets.FreePort()
	if err != nil {
		return nil, err
	}
	filler, err := NewFiller(servers, behind)
	if err == nil {
		err = filler.WriteConfig(strconv.Itoa(port))
	}
	if err != nil {
		return nil, err
	}
	fill := filler.For(strconv.Itoa(port))
	described := audit.Subject
	upstream.Fill(&described, fill)
	s := &Subject{servers: servers, Front: upstream.ForDriver(described), record: record}
	command := targets.Command{Argv: described.Command, Env: described.Env, Dir: described.Dir, Owner: Owner}
	if command.Argv, err = servers.Keeper.Contain(command, described.URL == ""); err != nil {
		return nil, err
	}
	address, err := url.Parse(cmp.Or(described.URL, fill("http://127.0.0.1:"+upstream.PortPlaceholder)))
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
	// Beside a stdio front, the port can only be that of the API which the setup calls.
	if described.URL != "" || strings.Contains(audit.SetupCmd, upstream.PortPlaceholder) {
		err = servers.AwaitListening(ctx, "the subject", address, described.HTTP2, s.process)
	}
	if err == nil && audit.SetupCmd != "" {
		err = servers.SetUp(ctx, fill(audit.SetupCmd), described.Dir)
	}
	if err == nil && described.URL != "" {
		described.TokenCmd = fill(described.TokenCmd)
		err = s.signUsersIn(ctx, servers, described)
	}
	return s, err
}

func (s *Subject) signUsersIn(ctx context.Context, servers *upstream.Set, described scenario.Upstream) (err error) {
	if described.TokenCmd != "" {
		s.Front.Credentials, err = servers.SignUsersIn(ctx, described)
	} else if token := strings.TrimSpace(os.Getenv(described.TokenEnv)); token != "" {
		for user := range servers.Users() {
			s.Front.Credentials = append(s.Front.Credentials, driver.Credential{User: user, Access: token})
		}
	}
	return err
}

// Running reports whether the command that was started has not ended.
func (s *Subject) Running() bool { return s.process.Exit() == "" }

// Pipes reach a stdio front from this process.
func (s *Subject) Pipes() *pipes.Pair { return s.pipes }

// Dismiss ends a subject whose way of ending is not being judged.
func (s *Subject) Dismiss() { s.Terminate(time.Second) }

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

// Crash is the error of an HTTP front that had answered, and died of its first client.
type Crash struct{ error }

func (c Crash) Unwrap() error { return c.error }

// Explain adds the subject's last words to the error of its first client.
func (s *Subject) Explain(err error) error {
	select {
	case <-s.process.Done():
	case <-time.After(200 * time.Millisecond):
		return fmt.Errorf("%w%s", err, upstream.StderrOf(s.process))
	}
	err = fmt.Errorf("%w; it ended with %s%s", err, s.process.Exit(), upstream.StderrOf(s.process))
	if s.pipes == nil {
		return Crash{err}
	}
	return err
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
	if targets.AskToEnd(s.process.PID()) == nil {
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
				_ = targets.AskToEnd(pid)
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
		words, _ := (&process.Process{Pid: int32(l.PID)}).CmdlineSlice()
		if l.Orphan && !slices.Contains(words, upstream.ServeRole) {
			pids = append(pids, l.PID)
		}
	}
	return pids
}
