// Package churn opens and ends sessions beside a soak's calls, since one long session cannot show what
// each of them leaves behind. They go straight to the server, so the checks of the client never see them.
package churn

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/internal/engine/upstream"
	"github.com/mcpquake/mcpquake/internal/mcpwire"
	"github.com/mcpquake/mcpquake/pool"
	"github.com/mcpquake/mcpquake/results"
)

const (
	atOnce = 4
)

// Churn is the sessions of one server.
type Churn struct {
	upstream *upstream.Server
	server   pool.Server
	timeout  time.Duration
	// abandons makes every other session leave with no DELETE.
	abandons bool

	mu    sync.Mutex
	tally results.Sessions
}

// New tries one session. Its error says why this server's cannot be churned.
func New(ctx context.Context, u *upstream.Server, timeout time.Duration, abandons bool) (_ *Churn, err error) {
	c := &Churn{upstream: u, timeout: timeout, abandons: abandons}
	if c.server, err = u.Direct().Pool(); err != nil {
		return nil, err
	}
	if c.server.Protocol > mcpwire.NewestSession && u.Spec.Protocol != "auto" {
		return nil, fmt.Errorf("revision %s has no sessions", c.server.Protocol)
	}
	c.server.Protocol = min(c.server.Protocol, mcpwire.NewestSession)
	switch left, err := c.session(ctx, 0, false); {
	case err != nil:
		return nil, fmt.Errorf("a second session failed: %w", err)
	case left && !abandons:
		return nil, errors.New("the server refuses DELETE, so only --session-ttl can tell when a session should be gone")
	}
	return c, nil
}

// Run begins up to perSecond sessions a second, until ctx ends. A slow server gets fewer, so no queue builds up.
func (c *Churn) Run(ctx context.Context, perSecond float64) {
	ticker := time.NewTicker(time.Duration(float64(time.Second) / perSecond))
	defer ticker.Stop()
	var begun atomic.Int64
	var clients sync.WaitGroup
	for range atOnce {
		clients.Go(func() {
			for await(ctx, ticker.C) {
				n, began := int(begun.Add(1)), time.Now()
				// The last sessions are ended properly, too.
				c.count(c.session(context.WithoutCancel(ctx), n/2, c.abandons && n%2 == 0))
				// The server gets as long again for the calls.
				await(ctx, time.After(time.Since(began)))
			}
		})
	}
	clients.Wait()
}

// Once makes one session, and reports whether the server was seen to end it.
func (c *Churn) Once(ctx context.Context, turn int) bool {
	left, err := c.session(ctx, turn, false)
	c.count(left, err)
	return err == nil && !left
}

func await(ctx context.Context, c <-chan time.Time) (came bool) {
	select {
	case <-ctx.Done():
	case <-c:
	}
	return ctx.Err() == nil
}

func (c *Churn) count(left bool, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err != nil {
		c.tally.Add(results.Sessions{Failed: 1, Error: text.Line(err.Error(), 300)})
		return
	}
	if c.tally.Churned++; left {
		c.tally.Abandoned++
		c.tally.Abandons = c.tally.Abandons || c.abandons
	}
}

// Tally counts the sessions so far.
func (c *Churn) Tally() results.Sessions {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.tally
}

// session does what every host does, and runs no tool. left is true if the server was not seen to end it.
func (c *Churn) session(ctx context.Context, turn int, abandon bool) (left bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	p := pool.New(pool.Options{Stream: pool.StreamAlways, HandshakeTimeout: c.timeout, Client: mcp.Implementation{Name: "mcpquake", Version: "1"}})
	server, wire := c.server, new(witness)
	server.Transport = wire.wrap
	if err = p.SetServer("server", server); err == nil {
		if token := c.upstream.Credentials.Newest(turn); token != "" {
			p.SetToken("server", "user", token)
		}
		err = list(ctx, p.Client("server", "user"))
	}
	if abandon && err == nil {
		p.Abandon()
	} else {
		_ = p.Shutdown(ctx) // The witness has seen what came of it.
	}
	return wire.named.Load() && !wire.deleted.Load(), err
}

func list(ctx context.Context, client *pool.Client) error {
	info, err := client.Info(ctx)
	if err != nil {
		return err
	}
	method := "tools/list"
	if info.Capabilities.Tools == nil {
		method = "ping"
	}
	_, err = client.Do(ctx, pool.Request{Method: method}, nil)
	return err
}

// witness sees whether the server gave a session an id, and whether it took its DELETE.
type witness struct{ named, deleted atomic.Bool }

func (w *witness) wrap(next http.RoundTripper) http.RoundTripper {
	return roundTripper(func(req *http.Request) (*http.Response, error) {
		resp, err := next.RoundTrip(req)
		if err == nil && resp.Header.Get(mcpwire.SessionHeader) != "" {
			w.named.Store(true)
		}
		if err == nil && req.Method == http.MethodDelete && resp.StatusCode < http.StatusMultipleChoices {
			w.deleted.Store(true)
		}
		return resp, err
	})
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }
