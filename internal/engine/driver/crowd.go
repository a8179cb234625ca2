package driver

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"golang.org/x/oauth2"

	"github.com/mcpquake/mcpquake/pool"
)

// crowd is the host of many agents, each with a client of its own. It passes the host's changes on to them all.
type crowd struct {
	// Client serves discovery, and keeps no session that would take an agent's place.
	// If the server is one pair of pipes it is the only client, and all agents share it.
	Client
	shared bool

	plan    Plan
	servers []pool.Server
	// children is the per-call clients' bound on stdio servers.
	children chan struct{}

	mu      sync.Mutex // guards the fields below, and is held through each change to the members
	members map[*member]struct{}
	sources map[[2]int]func() oauth2.TokenSource
	closed  bool
}

// member is one agent's client, in which that agent is user 0.
type member struct {
	Client
	user     int
	vanishes bool
}

func newCrowd(plan Plan, servers []pool.Server) (_ Client, err error) {
	options := poolOptions(plan)
	visitor := newPerCall(options, servers)
	c := &crowd{Client: visitor, shared: plan.Servers[0].Piped, plan: plan, servers: servers, children: visitor.children,
		members: map[*member]struct{}{}, sources: map[[2]int]func() oauth2.TokenSource{}}
	if c.shared {
		all := answers{}
		for _, j := range newScript(&plan).journeys {
			maps.Copy(all, j.answers)
		}
		options.Handlers = all.handlers(func() float64 { return 0.5 }, func(string) string { return "null" })
		c.Client, err = newPooled(options, servers, 1, plan.Foreign)
	}
	return c, err
}

// join makes an agent's client. It returns pool.ErrClosed once the host has shut down.
func (c *crowd) join(user int, handlers pool.Handlers, listens, vanishes bool) (_ *member, err error) {
	m := &member{c.Client, user, vanishes}
	if c.shared {
		return m, nil
	}
	options := poolOptions(c.plan)
	options.Handlers, options.Stream, options.IdleTTL = handlers, pool.StreamNever, 1000*24*time.Hour
	if listens {
		options.Stream = pool.StreamAlways
	}
	if c.plan.PerCall {
		m.Client = &perCall{options: options, servers: c.servers, children: c.children, vanishes: vanishes}
	} else if m.Client, err = newPooled(options, c.servers, 1, c.plan.Foreign); err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return nil, errors.Join(pool.ErrClosed, m.Close(context.Background()))
	}
	for upstream := range c.servers {
		if source := c.sources[[2]int{upstream, user}]; source != nil {
			m.SetCredential(upstream, 0, source)
		}
	}
	c.members[m] = struct{}{}
	return m, nil
}

func (c *crowd) leave(m *member) {
	if c.shared {
		return
	}
	c.mu.Lock()
	delete(c.members, m)
	c.mu.Unlock()
	if own, ok := m.Client.(*pooled); ok && m.vanishes {
		own.pool.Abandon()
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), closing)
	defer cancel()
	_ = m.Close(ctx) // What it leaves undone shows on the wire.
}

func (c *crowd) SetCredential(upstream, user int, source func() oauth2.TokenSource) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.sources[[2]int{upstream, user}] = source
	c.Client.SetCredential(upstream, user, source)
	for m := range c.members {
		if m.user == user {
			m.SetCredential(upstream, 0, source)
		}
	}
}

func (c *crowd) Reconfigure(upstream int, remove bool) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	err := c.Client.Reconfigure(upstream, remove)
	for m := range c.members {
		err = errors.Join(err, m.Reconfigure(upstream, remove))
	}
	return err
}

// Close lets the agents' calls in flight finish. Their journeys are cut short.
func (c *crowd) Close(ctx context.Context) error {
	c.mu.Lock()
	members := c.members
	c.members, c.closed = nil, true
	c.mu.Unlock()
	var closings sync.WaitGroup
	for m := range members {
		closings.Go(func() { _ = m.Close(ctx) })
	}
	closings.Wait()
	return c.Client.Close(ctx)
}
