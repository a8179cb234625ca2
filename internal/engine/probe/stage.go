package probe

import (
	"context"
	"net/http"

	"github.com/mcpquake/mcpquake/internal/engine/bare"
	"github.com/mcpquake/mcpquake/internal/engine/play"
	"github.com/mcpquake/mcpquake/internal/engine/upstream"
	"github.com/mcpquake/mcpquake/results/journal"
	"github.com/mcpquake/mcpquake/targets"
)

// Stage is the one server of a set, as histories see it.
type Stage struct {
	set       *upstream.Set
	server    *upstream.Server
	transport *http.Transport
	record    func(journal.Event)
}

// NewStage returns the stage of a set's first server. The caller closes it.
func NewStage(set *upstream.Set, record func(journal.Event)) (*Stage, error) {
	server := set.Servers[0]
	transport, err := play.Transport(upstream.ForDriver(server.Spec))
	return &Stage{set, server, transport, record}, err
}

// Close ends its idle connections.
func (s *Stage) Close() { s.transport.CloseIdleConnections() }

func (s *Stage) Connect(ctx context.Context, user int, hooks bare.Hooks) (*play.Client, error) {
	to := upstream.ForDriver(s.server.Spec)
	if !s.server.Stdio() {
		hooks.Token = s.server.Credentials.Source(user)
		return play.Dial(ctx, s.transport, to, hooks)
	}
	c, err := play.Spawn(s.set.Keeper, s.server.Name(), to, hooks)
	if err != nil {
		return nil, err
	}
	c.Released = func(asked bool) { s.set.KeepStderr(s.server.Name(), upstream.ExitOf(c.Process, asked)) }
	s.record(journal.Event{Kind: journal.Spawned, PID: c.Process.PID()})
	return c, nil
}

func (s *Stage) Token(user int) string {
	if grants := s.server.Credentials.Current(); user < len(grants) {
		return grants[user].Access
	}
	return ""
}

func (s *Stage) Listener() (process *targets.Process) {
	if replicas := s.server.Replicas(); len(replicas) > 0 {
		process, _ = replicas[0].Running()
	}
	return process
}

func (s *Stage) Restart(ctx context.Context) error {
	process := s.server.Process(ctx, nil)
	if _, err := process.Kill(ctx); err != nil {
		return err
	}
	s.transport.CloseIdleConnections()
	return process.Start(ctx)
}

func (s *Stage) Scrub(words string) string { return s.set.Secrets.Scrub(words) }

// guest is a stage for a history that runs beside others, and so must leave the process alone.
type guest struct{ *Stage }

func (guest) Listener() *targets.Process { return nil }
