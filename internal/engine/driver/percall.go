package driver

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"golang.org/x/oauth2"

	"github.com/mcpquake/mcpquake/pool"
	"github.com/mcpquake/mcpquake/results/journal"
)

// closing bounds the close that follows each call.
const closing = 10 * time.Second

// perCall is the naive host: connect or spawn, shake hands, call, close. It uses
// a new pool each time, so the two arms differ in reuse and in nothing else.
type perCall struct {
	options pool.Options
	servers []pool.Server
	sources sync.Map
	// children holds a token for each stdio server that is running.
	children chan struct{}
	// busy is read-locked by each session until it has closed.
	busy sync.RWMutex
	// vanishes makes it close each session with no DELETE.
	vanishes bool
}

// MaxChildren is the most stdio servers that run at once, where each call or each agent has its own.
func MaxChildren() int { return min(4*runtime.NumCPU(), 32) }

func newPerCall(options pool.Options, servers []pool.Server) *perCall {
	return &perCall{options: options, servers: servers, children: make(chan struct{}, MaxChildren())}
}

func (c *perCall) with(ctx context.Context, upstream, user int, use func(*pool.Client) error) error {
	if !c.busy.TryRLock() {
		return pool.ErrClosed
	}
	release := c.busy.RUnlock
	// crowdedOut is true if it spent most of its time waiting for its turn to start a server.
	crowdedOut := false
	if server := c.servers[upstream]; server.URL == "" {
		asked := time.Now()
		select {
		case c.children <- struct{}{}:
			release = func() { <-c.children; c.busy.RUnlock() }
			deadline, bounded := ctx.Deadline()
			crowdedOut = bounded && time.Since(asked) > time.Until(deadline)
		case <-ctx.Done():
			release()
			return marked{ctx.Err(), journal.Starved}
		}
	}
	p := pool.New(c.options)
	err := p.SetServer("server", c.servers[upstream])
	if source, ok := c.sources.Load([2]int{upstream, user}); ok {
		p.SetTokenSource("server", "user", source.(func() oauth2.TokenSource)())
	}
	if err == nil {
		err = use(p.Client("server", "user"))
	}
	if crowdedOut && errors.Is(err, context.DeadlineExceeded) {
		err = marked{err, journal.Starved}
	}
	closed := make(chan struct{})
	// Close waits for this goroutine, which outlives a call that is cancelled.
	go func() {
		defer release()
		defer close(closed)
		if c.vanishes {
			p.Abandon()
			return
		}
		deadline, cancel := context.WithTimeout(context.Background(), closing)
		defer cancel()
		_ = p.Shutdown(deadline)
	}()
	select {
	case <-closed:
	case <-ctx.Done():
	}
	return err
}

func (c *perCall) Discover(ctx context.Context, upstream, user int, tools bool) (info pool.Info, list []mcp.Tool, err error) {
	err = c.with(ctx, upstream, user, func(client *pool.Client) error {
		info, list, err = Discover(ctx, client, tools, false)
		return err
	})
	// Only the first discovery, which comes before any call, changes this.
	if server := &c.servers[upstream]; err == nil && server.Protocol == "auto" {
		server.Protocol = info.Protocol
	}
	return info, list, err
}

func (c *perCall) Do(ctx context.Context, upstream, user int, req pool.Request, buf []byte) ([]byte, error) {
	err := c.with(ctx, upstream, user, func(client *pool.Client) (err error) {
		buf, err = client.Do(ctx, req, buf)
		return err
	})
	return buf, err
}

func (c *perCall) Listen(context.Context, int, int, string, func()) error {
	return errors.ErrUnsupported
}

func (c *perCall) SetCredential(upstream, user int, source func() oauth2.TokenSource) {
	c.sources.Store([2]int{upstream, user}, source)
}

// Reconfigure has nothing to close: every call reads the configuration afresh.
func (c *perCall) Reconfigure(int, bool) error { return nil }

// Close never unlocks, so later calls are refused.
func (c *perCall) Close(context.Context) error {
	c.busy.Lock()
	return nil
}
