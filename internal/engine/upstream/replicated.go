package upstream

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/mcpquake/mcpquake/chaos"
	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/internal/engine/balancer"
	"github.com/mcpquake/mcpquake/targets"
	"github.com/mcpquake/mcpquake/targets/tap"
)

// replicated is an HTTP server that we start behind a balancer, so that it can have several processes.
type replicated struct {
	server *Server
	// template still has {port} in it.
	template scenario.Upstream
	preStop  time.Duration
	balancer *balancer.Balancer

	mu sync.Mutex // guards the fields below
	// replicas and backends go by a replica's number, less one. A deploy replaces them.
	replicas []*Replica
	backends []*balancer.Backend
	onStart  func(pid int)
}

func (u *replicated) open(ctx context.Context) (err error) {
	s := u.server
	u.preStop = s.Spec.BeforeSIGTERM()
	if err := s.prepare(ctx); err != nil {
		return err
	}
	n := max(s.Spec.Replicas, 1)
	if u.balancer, err = balancer.New(balancer.Options{Policy: s.Spec.Balance, Replicas: n, SSE: s.Spec.Transport == scenario.SSE}); err != nil {
		return err
	}
	u.template = s.Spec
	for i := range n {
		r, err := u.startReplica(ctx, i, u.template)
		if err != nil {
			return err
		}
		u.replicas, u.backends = append(u.replicas, r), append(u.backends, u.balancer.Add(i+1, hostPort(r.Address)))
	}
	front := *u.replicas[0].Address
	front.Host = u.balancer.Address()
	s.Address, s.Spec.URL = &front, front.String()
	return nil
}

// startReplica returns once a new process listens, on a port of its own.
func (u *replicated) startReplica(ctx context.Context, i int, spec scenario.Upstream) (*Replica, error) {
	address, err := FillPort(&spec)
	if err != nil {
		return nil, err
	}
	owner := fmt.Sprintf("%s-%d", u.server.Name(), i)
	r := &Replica{Address: address, Owner: owner, server: u.server, command: targets.Command{Argv: spec.Command, Env: spec.Env, Dir: spec.Dir, Owner: owner}}
	u.mu.Lock()
	r.onStart = u.onStart
	u.mu.Unlock()
	return r, r.start(ctx)
}

func (u *replicated) Replicas() []*Replica {
	u.mu.Lock()
	defer u.mu.Unlock()
	return slices.Clone(u.replicas)
}

func (u *replicated) OnStart(f func(pid int)) {
	u.mu.Lock()
	u.onStart = f
	u.mu.Unlock()
	for _, r := range u.Replicas() {
		r.tell(f)
	}
}

func (u *replicated) Stop() {
	if u.balancer != nil {
		u.balancer.Close()
	}
	for _, r := range u.Replicas() {
		r.stop()
	}
}

// ReplicaCalls counts what each replica has been given so far. It is nil for a server that has only one.
func (s *Server) ReplicaCalls() []int64 {
	if u, ok := s.Upstream.(*replicated); ok && s.Spec.Replicas > 1 {
		return u.balancer.Calls()
	}
	return nil
}

// ReplicaName is how results call the replica at that index.
func (s *Server) ReplicaName(i int) string {
	if len(s.set.Servers) > 1 {
		return fmt.Sprintf("%s replica %d", s.Spec.Name, i+1)
	}
	return fmt.Sprintf("replica %d", i+1)
}

// enter puts r into rotation as the replica at i, and returns the backend that was there.
func (u *replicated) enter(i int, r *Replica) *balancer.Backend {
	u.mu.Lock()
	defer u.mu.Unlock()
	old := u.backends[i]
	u.replicas[i], u.backends[i] = r, u.balancer.Add(i+1, hostPort(r.Address))
	return old
}

// oneAtATime gives each process fault the replica that got the latest request, so that it hits traffic.
type oneAtATime struct {
	signalled
	*replicated
	wire   *tap.Tap
	victim int
}

func (u *replicated) Process(_ context.Context, wire *tap.Tap) chaos.Process {
	p := &oneAtATime{replicated: u, wire: wire}
	p.signalled = signalled{server: u.server, pids: p.take, start: p.putBack}
	return p
}

func (p *oneAtATime) take(ctx context.Context, ending bool) []int {
	p.victim = p.balancer.Latest() - 1
	p.mu.Lock()
	r, backend := p.replicas[p.victim], p.backends[p.victim]
	p.mu.Unlock()
	if ending {
		p.retire(p.victim, backend)
	}
	return r.pids(ctx, ending)
}

func (p *oneAtATime) retire(i int, backend *balancer.Backend) {
	if p.wire != nil {
		p.wire.ForgetReplica(i + 1)
	}
	p.balancer.Remove(backend)
}

func (p *oneAtATime) putBack(ctx context.Context) error {
	r := p.Replicas()[p.victim]
	if err := r.restart(ctx); err != nil {
		return err
	}
	p.enter(p.victim, r)
	return nil
}
