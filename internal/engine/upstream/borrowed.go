package upstream

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mcpquake/mcpquake/chaos"
	"github.com/mcpquake/mcpquake/targets/tap"
)

// Fleet makes a run one of several shards that share their HTTP upstreams.
type Fleet struct {
	// Endpoints are those of the fleet's Host.
	Endpoints []Endpoint
	// Host is set for the one shard that runs beside it, and so can sample its processes.
	Host *Host
	// Gather is called before a process fault on a shared upstream, while calls still flow.
	Gather func(ctx context.Context, upstream int, fault string)
	// Act returns once the Host has done the step, once for all shards.
	Act func(ctx context.Context, upstream int, step Step) (proof string, err error)
}

// borrowed is an HTTP server that a fleet's Host has started.
type borrowed struct {
	noProcesses
	server *Server
	fleet  *Fleet
	// earlier counts the Host's processes that had come and gone before this run.
	earlier int64
}

func (u *borrowed) open(ctx context.Context) (err error) {
	s := u.server
	endpoint, signingKey := u.fleet.Endpoints[s.Index], ""
	if s.builtIn != nil {
		signingKey = rand.Text()
	}
	if s.Credentials, err = newCredentials(ctx, s, s.set.Users(), signingKey); err != nil {
		return err
	}
	if endpoint.Certificate != nil {
		s.Spec.CACert = filepath.Join(s.set.Keeper.Dir(), s.Name()+".pem")
		if err := os.WriteFile(s.Spec.CACert, endpoint.Certificate, 0o600); err != nil {
			return err
		}
	}
	u.earlier = u.starts() - int64(len(u.Replicas()))
	if s.Address, err = url.Parse(endpoint.URL); err != nil {
		return err
	}
	if given, err := url.Parse(strings.ReplaceAll(s.Spec.URL, PortPlaceholder, s.Address.Port())); err == nil {
		s.Address.User, s.Address.RawQuery = given.User, given.RawQuery
	}
	s.Spec.URL = s.Address.String()
	return s.reach(ctx)
}

func (u *borrowed) Replicas() []*Replica {
	if u.fleet.Host == nil {
		return nil
	}
	return u.fleet.Host.set.Servers[u.server.Index].Replicas()
}

func (u *borrowed) starts() (n int64) {
	for _, r := range u.Replicas() {
		_, starts := r.Running()
		n += int64(starts)
	}
	return n
}

func (u *borrowed) Process(ctx context.Context, _ *tap.Tap) chaos.Process {
	return sharedProcess{ctx, u.fleet, u.server.Index}
}

// BorrowedProcesses counts the Host's processes that this Set has met. The judge is
// not told of them: they outlive the arm, so nobody looks at what they leave.
func (s *Set) BorrowedProcesses() (n int64) {
	for _, server := range s.Servers {
		if u, ok := server.Upstream.(*borrowed); ok {
			n += u.starts() - u.earlier
		}
	}
	return n
}

// AwaitShards holds a process fault on a shared server until every shard is ready for it.
func (s *Server) AwaitShards(ctx context.Context, fault string) {
	signals := func(k chaos.Kind) bool { return k.Name == fault && k.Family == "process" }
	if fleet := s.set.options.Fleet; fleet != nil && !s.Stdio() && slices.ContainsFunc(chaos.Kinds(), signals) {
		fleet.Gather(ctx, s.Index, fault)
	}
}

// sharedProcess is a Host's server, as a shard sees it.
type sharedProcess struct {
	// arm is for the methods that are given no context.
	arm      context.Context
	fleet    *Fleet
	upstream int
}

func (p sharedProcess) Kill(ctx context.Context) (string, error) {
	return p.fleet.Act(ctx, p.upstream, killStep)
}

func (p sharedProcess) Terminate(ctx context.Context) (string, error) {
	return p.fleet.Act(ctx, p.upstream, terminateStep)
}

func (p sharedProcess) Start(ctx context.Context) error {
	_, err := p.fleet.Act(ctx, p.upstream, startStep)
	return err
}

func (p sharedProcess) Pause() (string, func() error, error) {
	proof, err := p.fleet.Act(p.arm, p.upstream, pauseStep)
	return proof, func() error {
		_, err := p.fleet.Act(p.arm, p.upstream, resumeStep)
		return err
	}, err
}

// Upgrade cannot report an error, but the restart that follows it does.
func (p sharedProcess) Upgrade() string {
	tool, _ := p.fleet.Act(p.arm, p.upstream, upgradeStep)
	return tool
}

// sharedCommand has the Host run --restart-cmd. Each shard's own wire is still the witness.
type sharedCommand struct {
	*restartCommand
	shared sharedProcess
}

func (c sharedCommand) Terminate(ctx context.Context) (string, error) {
	before := c.wire.Dropped()
	if _, err := c.shared.fleet.Act(ctx, c.server.Index, commandStep); err != nil {
		return "", fmt.Errorf("--restart-cmd: %w", err)
	}
	return ran("--restart-cmd", c.wire.Dropped() > before), nil
}
