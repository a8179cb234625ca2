package upstream

import (
	"context"
	"fmt"
	"net"

	"github.com/mcpquake/mcpquake/chaos"
	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/targets"
	"github.com/mcpquake/mcpquake/targets/tap"
)

// started is an HTTP server whose processes are this run's children.
type started struct {
	server   *Server
	replicas []*Replica
}

func (u *started) open(ctx context.Context) error {
	if err := u.server.prepare(ctx); err != nil {
		return err
	}
	return u.listen(ctx, "")
}

// listen starts the server, which is to be found at host, or at its URL's if that is "".
func (u *started) listen(ctx context.Context, host string) error {
	s := u.server
	first, spec, err := u.addReplica(ctx, s.Spec, host)
	if err == nil {
		s.Spec, s.Address = spec, first.Address
	}
	return err
}

// addReplica starts one more copy, on a port of its own, and returns its filled-in description.
func (u *started) addReplica(ctx context.Context, spec scenario.Upstream, host string) (*Replica, scenario.Upstream, error) {
	address, err := FillPort(&spec)
	if err != nil {
		return nil, spec, err
	}
	if host != "" {
		_, port, _ := net.SplitHostPort(hostPort(address))
		address.Host = net.JoinHostPort(host, port)
	}
	if err := RequireFree(ctx, address); err != nil {
		return nil, spec, err
	}
	owner := fmt.Sprintf("%s-%d", u.server.Name(), len(u.replicas))
	r := &Replica{Address: address, Owner: owner, server: u.server, command: targets.Command{Argv: spec.Command, Env: spec.Env, Dir: spec.Dir, Owner: owner}}
	u.replicas = append(u.replicas, r)
	return r, spec, r.start(ctx)
}

func (u *started) Replicas() []*Replica { return u.replicas }

func (u *started) OnStart(f func(pid int)) {
	for _, r := range u.replicas {
		r.tell(f)
	}
}

func (u *started) Process(context.Context, *tap.Tap) chaos.Process {
	r := u.replicas[0]
	return &signalled{server: u.server, pids: r.pids, start: r.restart}
}

func (u *started) Stop() {
	for _, r := range u.replicas {
		r.stop()
	}
}
