package httpx

import (
	"bytes"
	"context"
	"crypto/tls"
	"io"
	"math"
	"net"
	"net/http"
	"net/http/httptrace"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpquake/mcpquake/pool/internal/retry"
)

// standard is net/http, for HTTP/2 and proxies.
type standard struct {
	origin, host string
	inner        *http.Transport
	gate         *retry.Gate
	dialer       net.Dialer
	life         context.Context
	end          context.CancelFunc
	drains       sync.WaitGroup
	lingers      atomic.Bool // bodies end too late to be worth a caller's wait
	idleLimit    atomic.Int64

	// A request holds a slot until it has a connection. While HTTP/2 is
	// possible there is one slot, or a burst would dial once for each request.
	oneSlot, manySlots chan struct{}
	http1              atomic.Bool

	mu      sync.Mutex
	sockets map[*socket]struct{} // nil once closed
}

// socket lets close find the connections that net/http does not count as idle.
type socket struct {
	*net.TCPConn
	owner *standard
}

func (s *socket) Close() error {
	s.owner.mu.Lock()
	delete(s.owner.sockets, s)
	s.owner.mu.Unlock()
	return s.TCPConn.Close()
}

func newStandard(cfg Config, gate *retry.Gate) *standard {
	t := &standard{
		origin: cfg.URL.Scheme + "://" + cfg.URL.Host, host: cfg.Host, gate: gate,
		dialer:  net.Dialer{Timeout: cfg.DialTimeout},
		oneSlot: make(chan struct{}, 1), manySlots: make(chan struct{}, maxDials),
		sockets: map[*socket]struct{}{},
	}
	t.life, t.end = context.WithCancel(context.Background())
	t.http1.Store(cfg.URL.Scheme == "http")
	t.idleLimit.Store(int64(maxIdleTime))
	t.inner = &http.Transport{
		Proxy:                  http.ProxyURL(cfg.Proxy),
		DialContext:            t.dial,
		TLSClientConfig:        cfg.TLS.Clone(),
		TLSHandshakeTimeout:    cfg.DialTimeout,
		ForceAttemptHTTP2:      true,
		DisableCompression:     true,
		MaxIdleConnsPerHost:    math.MaxInt,
		IdleConnTimeout:        maxIdleTime,
		MaxResponseHeaderBytes: maxHeaderBytes,
		// Every call shares an HTTP/2 connection, so a silent one must be found out.
		HTTP2: &http.HTTP2Config{SendPingTimeout: 30 * time.Second},
	}
	return t
}

func (t *standard) dial(ctx context.Context, network, address string) (net.Conn, error) {
	ctx, cancel := retry.Either(ctx, t.life)
	defer cancel()
	c, err := t.dialer.DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	s := &socket{c.(*net.TCPConn), t}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.sockets == nil {
		c.Close()
		return nil, net.ErrClosed
	}
	t.sockets[s] = struct{}{}
	return s, nil
}

func (t *standard) roundTrip(ctx context.Context, req *Request, turn *retry.Turn) (Response, bool, error) {
	for {
		x := &trip{owner: t, turn: turn}
		err := x.send(ctx, req)
		if err == nil {
			return x, true, nil
		}
		x.Abort()
		if !x.spurned.Load() || retry.Ended(ctx, req.Stop) != nil {
			return nil, x.sent.Load(), err
		}
	}
}

// fit reports whether an idle HTTP/1.1 connection can take a request. net/http
// ignores an announced limit, and learns of a close only when its reader next runs.
func (t *standard) fit(c net.Conn, idle time.Duration) bool {
	fit := idle < time.Duration(t.idleLimit.Load())
	if s, ok := c.(*socket); ok && fit {
		raw, err := s.SyscallConn()
		return err == nil && raw.Control(func(fd uintptr) {
			pending, closed := peek(fd)
			fit = !pending && !closed
		}) == nil && fit
	}
	return fit
}

func (t *standard) close() {
	t.end()
	t.inner.CloseIdleConnections()
	t.mu.Lock()
	sockets := t.sockets
	t.sockets = nil
	t.mu.Unlock()
	for s := range sockets {
		s.Close()
	}
	t.drains.Wait()
}

// trip is one request through net/http, and its Response.
type trip struct {
	owner   *standard
	turn    *retry.Turn
	slots   chan struct{}
	holding atomic.Bool // a slot
	sent    atomic.Bool
	spurned atomic.Bool // we closed the connection on offer, before any write

	cancel context.CancelFunc
	unhook []func() bool
	resp   *http.Response
	ended  bool
}

func (x *trip) send(caller context.Context, req *Request) error {
	t := x.owner
	// Detached from the caller, so that the connection can be drained after the call.
	ctx, cancel := context.WithCancel(context.Background())
	x.cancel = cancel
	x.unhook = append(x.unhook, context.AfterFunc(caller, cancel))
	if req.Stop != nil {
		x.unhook = append(x.unhook, context.AfterFunc(req.Stop, cancel))
	}
	trace := &httptrace.ClientTrace{GotConn: x.gotConn}
	out, err := http.NewRequestWithContext(httptrace.WithClientTrace(ctx, trace),
		req.Method, t.origin+req.Target, bytes.NewReader(bytes.Clone(req.Body)))
	if err != nil {
		return err
	}
	out.Host = t.host
	for _, f := range req.Header {
		out.Header.Add(f.Name, f.Value)
	}

	x.slots = t.oneSlot
	if t.http1.Load() {
		x.slots = t.manySlots
	}
	select {
	case x.slots <- struct{}{}:
		x.holding.Store(true)
		defer x.freeSlot()
	case <-ctx.Done():
		return ctx.Err()
	}
	if x.turn == nil && t.gate.Down() {
		return errOutage
	}
	if x.resp, err = t.inner.RoundTrip(out); err != nil {
		return err
	}
	t.idleLimit.Store(int64(idleLimit(x.resp.Header.Get("Keep-Alive"))))
	x.ended = x.resp.ContentLength == 0
	return nil
}

func (x *trip) freeSlot() {
	if x.holding.Swap(false) {
		<-x.slots
	}
}

func (x *trip) gotConn(info httptrace.GotConnInfo) {
	x.freeSlot()
	x.turn.Connected()
	c, http1 := info.Conn, true
	if secure, ok := c.(*tls.Conn); ok {
		c, http1 = secure.NetConn(), secure.ConnectionState().NegotiatedProtocol != "h2"
	}
	x.owner.http1.Store(http1)
	spurned := http1 && info.Reused && !x.owner.fit(c, info.IdleTime)
	if spurned {
		c.Close()
	}
	x.spurned.Store(spurned)
	x.sent.Store(!spurned)
}

func (x *trip) Status() int { return x.resp.StatusCode }

func (x *trip) Header(name string) []byte { return []byte(x.resp.Header.Get(name)) }

func (x *trip) Read(p []byte) (int, error) {
	n, err := x.resp.Body.Read(p)
	x.ended = err == io.EOF
	return n, err
}

func (x *trip) Release() {
	if x.ended {
		x.Abort()
		return
	}
	x.detach()
	t, done := x.owner, make(chan struct{})
	t.drains.Go(func() {
		defer close(done)
		start := time.Now()
		defer time.AfterFunc(longDrain, x.cancel).Stop()
		if drain(x, make([]byte, 64)) && time.Since(start) < briefDrain/2 {
			t.lingers.Store(false)
		}
		x.Abort()
	})
	// Without this wait the caller's next request would dial.
	if x.resp.ProtoMajor == 1 && !t.lingers.Load() {
		select {
		case <-done:
		case <-time.After(briefDrain):
			t.lingers.Store(true)
		}
	}
}

func (x *trip) Abort() {
	x.detach()
	if x.resp != nil && x.ended {
		x.resp.Body.Close()
	}
	x.cancel()
	if x.resp != nil && !x.ended {
		x.resp.Body.Close()
	}
}

func (x *trip) detach() {
	for _, unhook := range x.unhook {
		unhook()
	}
}
