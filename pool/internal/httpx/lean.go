package httpx

import (
	"cmp"
	"context"
	"crypto/tls"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpquake/mcpquake/pool/internal/retry"
	"github.com/mcpquake/mcpquake/pool/internal/stack"
)

// lean is HTTP/1.1 with no goroutine of its own for a connection: the caller
// writes and reads. This file keeps the connections.
type lean struct {
	address, host string
	tls           *tls.Config // nil for plain HTTP
	dialTimeout   time.Duration
	gate          *retry.Gate
	dials         chan struct{}
	lingers       atomic.Bool // bodies end too late to be worth a caller's wait
	drains        sync.WaitGroup

	mu       sync.Mutex
	idle     []*conn // the last is the most recent
	unended  []*conn // idle, but the end of their last body is unread; the first is the oldest
	draining map[*conn]struct{}
	sweeper  *time.Timer // set while any connection is kept
	closed   bool
}

func newLean(cfg Config, gate *retry.Gate) *lean {
	t := &lean{host: cfg.Host, dialTimeout: cfg.DialTimeout, gate: gate, dials: make(chan struct{}, maxDials)}
	port := "80"
	if cfg.URL.Scheme == "https" {
		port = "443"
		t.tls = cmp.Or(cfg.TLS, &tls.Config{}).Clone()
		t.tls.ServerName = cmp.Or(t.tls.ServerName, cfg.URL.Hostname())
		t.tls.NextProtos = []string{"http/1.1"}
	}
	t.address = net.JoinHostPort(cfg.URL.Hostname(), cmp.Or(cfg.URL.Port(), port))
	return t
}

func (t *lean) roundTrip(ctx context.Context, req *Request, turn *retry.Turn) (Response, bool, error) {
	for {
		c := t.take()
		if c == nil {
			var err error
			if c, err = t.dial(ctx, req.Stop, turn); err != nil {
				return nil, false, err
			}
		}
		turn.Connected()
		sent, err := c.exchange(ctx, req)
		if err == nil {
			return c, true, nil
		}
		c.Abort()
		if sent || !c.reused || retry.Ended(ctx, req.Stop) != nil {
			return nil, sent, err
		}
	}
}

func (t *lean) dial(ctx, stop context.Context, turn *retry.Turn) (*conn, error) {
	ctx, cancel := retry.Either(ctx, stop)
	defer cancel()
	select {
	case t.dials <- struct{}{}:
		defer func() { <-t.dials }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if turn == nil && t.gate.Down() {
		return nil, errOutage
	}
	if c := t.take(); c != nil {
		return c, nil
	}
	// The dialer is not shown the caller's deadline: it could report it a
	// moment before the context does, and that would pass for an outage.
	limit, cancelLimit := context.WithTimeout(context.WithoutCancel(ctx), t.dialTimeout)
	defer cancelLimit()
	defer context.AfterFunc(ctx, cancelLimit)()
	// Dialling needs twice the stack of a call, and a caller would keep that for as long as it lives.
	var c *conn
	var err error
	var dialling sync.WaitGroup
	dialling.Go(func() {
		stack.Grow()
		c, err = t.connect(limit)
	})
	dialling.Wait()
	return c, err
}

func (t *lean) connect(ctx context.Context) (*conn, error) {
	socket, err := (&net.Dialer{Control: useAllPorts}).DialContext(ctx, "tcp", t.address)
	if err != nil {
		return nil, err
	}
	c, err := newConn(t, socket.(*net.TCPConn))
	if err != nil || t.tls == nil {
		return c, err
	}
	secure := tls.Client(c.stream, t.tls)
	if err := secure.HandshakeContext(ctx); err != nil {
		socket.Close()
		return nil, err
	}
	c.stream = secure
	return c, nil
}

// take returns an idle connection, or nil.
func (t *lean) take() *conn {
	for {
		var c *conn
		t.mu.Lock()
		if last := len(t.idle) - 1; last >= 0 {
			c, t.idle[last] = t.idle[last], nil
			t.idle = t.idle[:last]
		} else if len(t.unended) > 0 {
			c = t.unended[0]
			t.unended = shift(t.unended)
		}
		t.mu.Unlock()
		switch {
		case c == nil:
			return nil
		case time.Until(c.expires) <= 0 || !c.quiet():
			c.close()
		case c.reply == nil:
			return c
		case !c.readable(briefDrain):
			t.lingers.Store(true)
			t.drainLater(c)
			return nil
		case c.finish(briefDrain):
			return c
		default:
			// The rest are likely to be no better, and each would cost the same wait.
			t.lingers.Store(true)
			c.close()
			return nil
		}
	}
}

// shift drops the first connection. An emptied list keeps its place in memory.
func shift(list []*conn) []*conn {
	list[0] = nil
	if len(list) == 1 {
		return list[:0]
	}
	return list[1:]
}

// put keeps c for reuse.
func (t *lean) put(c *conn) {
	c.reused, c.expires = true, time.Now().Add(c.idleLimit)
	list := &t.idle
	if c.reply != nil {
		list = &t.unended
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closed {
		c.close()
		return
	}
	*list = append(*list, c)
	if t.sweeper == nil {
		t.sweeper = time.AfterFunc(c.idleLimit, t.sweep)
	}
}

// sweep closes the connections whose time is up, which no call may ever come to.
func (t *lean) sweep() {
	t.mu.Lock()
	defer t.mu.Unlock()
	now, next := time.Now(), maxIdleTime
	expired := func(c *conn) bool {
		left := c.expires.Sub(now)
		if left > 0 {
			next = min(next, left)
			return false
		}
		c.close()
		return true
	}
	t.idle, t.unended = slices.DeleteFunc(t.idle, expired), slices.DeleteFunc(t.unended, expired)
	t.sweeper = nil
	if len(t.idle)+len(t.unended) > 0 {
		t.sweeper = time.AfterFunc(max(next, time.Second), t.sweep)
	}
}

// drainLater waits for the end of c's body on a goroutine.
func (t *lean) drainLater(c *conn) {
	t.mu.Lock()
	if t.draining == nil {
		t.draining = map[*conn]struct{}{}
	}
	t.draining[c] = struct{}{}
	t.mu.Unlock()
	t.drains.Go(func() {
		start := time.Now()
		ended := c.finish(longDrain)
		t.mu.Lock()
		delete(t.draining, c)
		t.mu.Unlock()
		if !ended {
			c.close()
			return
		}
		if time.Since(start) < briefDrain/2 {
			t.lingers.Store(false)
		}
		t.put(c)
	})
}

func (t *lean) close() {
	t.mu.Lock()
	t.closed = true
	if t.sweeper != nil {
		t.sweeper.Stop()
	}
	idle := append(t.idle, t.unended...)
	t.idle, t.unended = nil, nil
	for c := range t.draining {
		c.socket.Close()
	}
	t.mu.Unlock()
	for _, c := range idle {
		c.close()
	}
	t.drains.Wait()
}
