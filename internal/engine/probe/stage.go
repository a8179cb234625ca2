package probe

import (
	"context"
	"errors"
	"net/http"
	"os"
	"time"

	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/internal/engine/bare"
	"github.com/mcpquake/mcpquake/internal/engine/play"
	"github.com/mcpquake/mcpquake/internal/engine/upstream"
	"github.com/mcpquake/mcpquake/internal/mcpwire"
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
	trust, err := mcpwire.Trust(server.Spec.CACert)
	// A connection that the server is just closing as idle would look like a lost call.
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: trust, ForceAttemptHTTP2: server.Spec.HTTP2,
		DisableCompression: true, MaxIdleConnsPerHost: 16, IdleConnTimeout: 900 * time.Millisecond}
	return &Stage{set, server, transport, record}, err
}

// Close ends its idle connections.
func (s *Stage) Close() { s.transport.CloseIdleConnections() }

func (s *Stage) Connect(ctx context.Context, user int, hooks bare.Hooks) (*play.Client, error) {
	if s.server.Stdio() {
		return s.spawn(hooks)
	}
	spec, header := s.server.Spec, upstream.ForDriver(s.server.Spec).Header
	hooks.Token = s.server.Credentials.Source(user)
	if spec.Transport != scenario.SSE {
		return &play.Client{Session: bare.HTTP(s.transport, spec.URL, header, hooks)}, nil
	}
	session, answer := bare.SSE(ctx, s.transport, spec.URL, header, hooks)
	if !answer.OK() {
		session.Close()
		return nil, play.Refusal{Method: "GET", Answer: answer}
	}
	return &play.Client{Session: session}, nil
}

func (s *Stage) spawn(hooks bare.Hooks) (*play.Client, error) {
	theirIn, stdin, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer theirIn.Close()
	stdout, theirOut, err := os.Pipe()
	if err != nil {
		return nil, errors.Join(err, stdin.Close())
	}
	defer theirOut.Close()
	c, spec := &play.Client{Session: bare.Stdio(stdin, stdout, hooks), Stdin: stdin, Stdout: stdout}, s.server.Spec
	c.Process, err = s.set.Keeper.Start(targets.Command{Argv: spec.Command, Env: spec.Env, Dir: spec.Dir, Owner: s.server.Name(), Stdin: theirIn, Stdout: theirOut})
	if err != nil {
		c.Close()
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
