package backend

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// Trap is a fault in force. What it catches never reaches the real backend, unless it is only delayed.
type Trap struct {
	proxy *Proxy
	// host is "" for all of them.
	host string
	// Of these, one says what it does; with none it holds everything until it is lifted.
	delay  time.Duration
	status int
	resets bool
	// early makes resets come before a request has arrived.
	early bool
	// picks, if set, chooses the requests that it catches.
	picks func(*request) bool

	// ctx ends when it is lifted.
	ctx    context.Context
	lift   context.CancelFunc
	hits   atomic.Int64
	sprung chan struct{}
	once   sync.Once
}

// RetryAfter is what a 429 asks for.
const RetryAfter = 2 * time.Second

// Sighting is a request of the server's, or an attempt to connect that a fault turned away, which has no Method.
type Sighting struct {
	Host   string
	Conn   int64
	Method string
	// Route is a hash of its method and path, and Key of its idempotency key, if it has one.
	Route, Key uint64
	// Writes is true of a POST or a PATCH that is no GraphQL query.
	Writes bool
	// Adapted is true if the client uses an adapter for proxies, which may keep connections less than it would by itself.
	Adapted bool
	// Left is true of a second sighting, when the server gives up on a request that is held.
	Left bool
}

// Watch tells watcher of each sighting from now on. nil ends that.
func (p *Proxy) Watch(watcher func(Sighting)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.watcher = watcher
}

func (p *Proxy) report(s Sighting) {
	p.mu.Lock()
	watcher := p.watcher
	p.mu.Unlock()
	if watcher != nil {
		watcher(s)
	}
}

// Hang answers nothing. When it is lifted the requests that it holds are reset, and a database's bytes go on.
func (p *Proxy) Hang(host string) *Trap { return p.set(&Trap{host: host}) }

// Slow holds each request for a while.
func (p *Proxy) Slow(host string, by time.Duration) *Trap { return p.set(&Trap{host: host, delay: by}) }

// Fail answers with the status each request that picks, unless it is nil, chooses. It leaves a database alone.
func (p *Proxy) Fail(host string, status int, picks func() bool) *Trap {
	return p.set(&Trap{host: host, status: status, picks: func(*request) bool { return picks == nil || picks() }})
}

// LoseWrites resets the connection of each request that may write, once that has arrived. It leaves a database alone.
func (p *Proxy) LoseWrites(host string) *Trap {
	return p.set(&Trap{host: host, resets: true, picks: func(q *request) bool { return q.writes }})
}

// Reset resets connections: if early, those that are open and each new one; if not, or if the host
// also grants tokens, each once its request has arrived.
func (p *Proxy) Reset(host string, early bool) *Trap {
	t := p.set(&Trap{host: host, resets: true, early: early})
	if early {
		t.hit(p.cut(func(l *link) bool {
			host := l.host.Load()
			return host != nil && t.aimsAt(*host) && !p.memory.grantsTokens(*host)
		}))
	}
	return t
}

func (p *Proxy) set(t *Trap) *Trap {
	t.proxy, t.sprung = p, make(chan struct{})
	t.ctx, t.lift = context.WithCancel(p.ctx)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.traps = append(p.traps, t)
	return t
}

// Sprung is closed once it has caught something.
func (t *Trap) Sprung() <-chan struct{} { return t.sprung }

// Lift ends it, and counts what it caught.
func (t *Trap) Lift() int {
	t.proxy.mu.Lock()
	t.proxy.traps = slices.DeleteFunc(t.proxy.traps, func(other *Trap) bool { return other == t })
	t.proxy.mu.Unlock()
	t.lift()
	return int(t.hits.Load())
}

func (t *Trap) hit(n int) {
	if t.hits.Add(int64(n)) > 0 {
		t.once.Do(func() { close(t.sprung) })
	}
}

func (t *Trap) aimsAt(host string) bool {
	return t.host == "" || hostOf(t.host) == host || strings.EqualFold(t.host, nameOf(host))
}

// trapFor returns the fault in force at the host, for a request or for opaque bytes.
func (p *Proxy) trapFor(host string, request bool) *Trap {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, t := range p.traps {
		if t.aimsAt(host) && (request || t.picks == nil) {
			return t
		}
	}
	return nil
}

// turnsAway resets a new connection if a fault says so. One that may be for a token must first show its request.
func (p *Proxy) turnsAway(l *link, host string) bool {
	t := p.trapFor(host, false)
	if t == nil || !t.early || p.memory.grantsTokens(host) {
		return false
	}
	t.hit(1)
	p.report(Sighting{Host: host, Conn: l.number})
	l.reset()
	return true
}

// spring acts on a request, and reports whether that is still to be answered.
func (t *Trap) spring(w http.ResponseWriter, r *http.Request, l *link, q *request) bool {
	if t.picks != nil && !t.picks(q) {
		return true
	}
	t.hit(1)
	if t.delay > 0 {
		pause(t.ctx, t.delay)
		return r.Context().Err() == nil
	}
	// Only once the body is read does net/http notice a client that leaves.
	_, _ = io.Copy(io.Discard, r.Body)
	switch {
	case t.status != 0:
		if t.status == http.StatusTooManyRequests {
			w.Header().Set("Retry-After", strconv.Itoa(int(RetryAfter.Seconds())))
		}
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(t.status)
		fmt.Fprintf(w, `{"error":%q,"message":%[1]q}`, http.StatusText(t.status))
		return false
	case !t.resets:
		select {
		case <-t.ctx.Done():
		case <-r.Context().Done():
			t.proxy.report(Sighting{Host: q.host, Conn: l.number, Left: true})
		}
	}
	abort(l)
	return false
}

// holdBytes acts on opaque bytes, and reports whether they are still to be sent.
func (t *Trap) holdBytes(l *link, host string) bool {
	t.hit(1)
	t.proxy.report(Sighting{Host: host, Conn: l.number})
	switch {
	case t.resets:
		l.reset()
		return false
	case t.delay > 0:
		pause(t.ctx, t.delay)
	default:
		<-t.ctx.Done()
	}
	return t.proxy.ctx.Err() == nil
}
