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
	"syscall"
	"time"

	"github.com/mcpquake/mcpquake/pool/internal/retry"
)

// standard is net/http, for HTTP/2, proxies and the host's hooks.
type standard struct {
	origin, host string
	inner        *http.Transport
	outer        http.RoundTripper // the host's wrapper around this transport, or this transport
	gate         *retry.Gate
	dialer       func(ctx context.Context, network, address string) (net.Conn, error)
	dialTimeout  time.Duration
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
	net.Conn
	owner *standard
}

func (s *socket) Close() error {
	s.owner.mu.Lock()
	delete(s.owner.sockets, s)
	s.owner.mu.Unlock()
	return s.Conn.Close()
}

func newStandard(cfg Config, gate *retry.Gate) *standard {
	t := &standard{
		origin: cfg.URL.Scheme + "://" + cfg.URL.Host, host: cfg.Host, gate: gate,
		dialer: cfg.Dial, dialTimeout: cfg.DialTimeout,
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
	if t.dialer == nil {
		t.dialer = (&net.Dialer{Control: useAllPorts}).DialContext
	}
	if t.outer = t; cfg.Wrap != nil {
		t.outer = cfg.Wrap(t)
	}
	return t
}

func (t *standard) dial(ctx context.Context, network, address string) (net.Conn, error) {
	ctx, cancel := retry.Either(ctx, t.life)
	defer cancel()
	ctx, cancelLimit := context.WithTimeout(ctx, t.dialTimeout)
	defer cancelLimit()
	c, err := t.dialer(ctx, network, address)
	if err != nil {
		return nil, err
	}
	s := &socket{c, t}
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
		if !x.rejected.Load() || x.sent.Load() || retry.Ended(ctx, req.Stop) != nil {
			// A wrapper that did not come through RoundTrip may have sent it another way.
			return nil, x.sent.Load() || !x.entered.Load(), err
		}
	}
}

// fit reports whether an idle HTTP/1.1 connection can take a request. net/http
// ignores an announced limit, and learns of a close only when its reader next runs.
func (t *standard) fit(c net.Conn, idle time.Duration) bool {
	fit := idle < time.Duration(t.idleLimit.Load())
	if s, ok := c.(*socket); ok {
		c = s.Conn
	}
	if s, ok := c.(syscall.Conn); ok && fit {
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
	owner      *standard
	turn       *retry.Turn
	entered    atomic.Bool // RoundTrip
	sent       atomic.Bool
	sentBefore atomic.Bool // by an earlier try of a wrapper's
	rejected   atomic.Bool // we closed the connection on offer, before any write

	cancel context.CancelFunc
	unhook []func() bool
	resp   *http.Response
	ended  bool
}

func (x *trip) send(caller context.Context, req *Request) error {
	t := x.owner
	// Detached from the caller, so that the connection can be drained after the call.
	ctx, cancel := context.WithCancel(context.WithValue(context.WithoutCancel(caller), tripKey{t}, x))
	x.cancel = cancel
	x.unhook = append(x.unhook, context.AfterFunc(caller, cancel))
	if req.Stop != nil {
		x.unhook = append(x.unhook, context.AfterFunc(req.Stop, cancel))
	}
	out, err := http.NewRequestWithContext(ctx,
		req.Method, t.origin+req.Target, bytes.NewReader(bytes.Clone(req.Body)))
	if err != nil {
		return err
	}
	out.Host = t.host
	for _, f := range req.Header {
		out.Header.Add(f.Name, f.Value)
	}
	if x.resp, err = t.outer.RoundTrip(out); err != nil {
		x.resp = nil
		return err
	}
	t.idleLimit.Store(int64(idleLimit(x.resp.Header.Get("Keep-Alive"))))
	x.ended = x.resp.ContentLength == 0
	return nil
}

type tripKey struct{ owner *standard }

// RoundTrip is what the host's wrapper wraps.
func (t *standard) RoundTrip(req *http.Request) (*http.Response, error) {
	ctx := req.Context()
	x, ok := ctx.Value(tripKey{t}).(*trip)
	if !ok {
		return t.inner.RoundTrip(req)
	}
	x.entered.Store(true)
	x.sentBefore.Store(x.sent.Load())
	slots := t.oneSlot
	if t.http1.Load() {
		slots = t.manySlots
	}
	select {
	case slots <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	freeSlot := sync.OnceFunc(func() { <-slots })
	defer freeSlot()
	if x.turn == nil && t.gate.Down() {
		return nil, errOutage
	}
	return t.inner.RoundTrip(req.WithContext(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GotConn: func(info httptrace.GotConnInfo) { freeSlot(); x.gotConn(info) },
	})))
}

func (x *trip) gotConn(info httptrace.GotConnInfo) {
	x.turn.Connected()
	c, http1 := info.Conn, true
	if secure, ok := c.(*tls.Conn); ok {
		c, http1 = secure.NetConn(), secure.ConnectionState().NegotiatedProtocol != "h2"
	}
	x.owner.http1.Store(http1)
	rejected := http1 && info.Reused && !x.owner.fit(c, info.IdleTime)
	if rejected {
		c.Close()
	}
	x.rejected.Store(rejected)
	x.sent.Store(!rejected || x.sentBefore.Load())
}

func (x *trip) Status() int { return x.resp.StatusCode }

func (x *trip) Header(name string) string { return x.resp.Header.Get(name) }

func (x *trip) Values(name string) []string { return x.resp.Header.Values(name) }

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
