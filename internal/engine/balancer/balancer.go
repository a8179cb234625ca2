// Package balancer spreads HTTP requests over the replicas of a server, one request at a time.
package balancer

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log"
	"math"
	"net"
	"net/http"
	"net/http/httputil"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidwall/gjson"

	"github.com/mcpquake/mcpquake/results/journal"
)

const (
	// idleLimit is under any server's keep-alive, so that none closes a connection under a request.
	idleLimit = time.Second
	// handover is how long a replica that leaves gets to read the requests already sent to it.
	handover = 50 * time.Millisecond
)

// Options say how to balance.
type Options struct {
	// Policy is one of journal's RoundRobin, BySession and ByCookie.
	Policy   string
	Replicas int
	// SSE is true for HTTP+SSE, where a session is named by the endpoint in its stream.
	SSE bool
}

// Balancer listens on loopback until Close. Replicas are numbered from 1.
type Balancer struct {
	opts     Options
	address  string
	server   http.Server
	serving  sync.WaitGroup
	handlers sync.RWMutex
	calls    []atomic.Int64

	mu       sync.Mutex // guards the fields below, and each backend's sessions
	rotation []*Backend
	turn     int
	added    int
	// latest got the last request; rounds counts those that carried a requestState.
	latest *Backend
	rounds int
}

// Backend is one process of a replica. A deploy has two of them for a while.
type Backend struct {
	replica   int
	address   string
	cookie    string
	sessions  map[string]struct{}
	transport *http.Transport
	// unanswered counts the requests that were routed here, and whose reply has not begun.
	unanswered atomic.Int64
	inFlight   atomic.Int64
	leaving    atomic.Bool
}

// Leave marks a process that is being stopped while it is still in rotation. A request that it
// refuses is then not tried elsewhere: a Kubernetes Service has no second try.
func (b *Backend) Leave() { b.leaving.Store(true) }

// InFlight counts the calls whose reply has not ended.
func (b *Backend) InFlight() int64 { return b.inFlight.Load() }

// New starts a balancer with nothing in rotation.
func New(opts Options) (*Balancer, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("start the balancer: %w", err)
	}
	b := &Balancer{opts: opts, address: listener.Addr().String(), calls: make([]atomic.Int64, opts.Replicas)}
	quiet := log.New(io.Discard, "", 0)
	proxy := &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) { r.Out.URL.RawQuery = r.In.URL.RawQuery },
		Transport: b, ErrorLog: quiet, BufferPool: new(buffers),
		// A replica's broken connection is passed on as one.
		ErrorHandler: func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) }}
	b.server.ErrorLog = quiet
	b.server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		b.handlers.RLock()
		defer b.handlers.RUnlock()
		proxy.ServeHTTP(w, r)
	})
	b.serving.Go(func() { _ = b.server.Serve(listener) })
	return b, nil
}

// Address is the host and port that clients should use.
func (b *Balancer) Address() string { return b.address }

// Calls counts what each replica has been given to run so far.
func (b *Balancer) Calls() []int64 {
	calls := make([]int64, len(b.calls))
	for i := range calls {
		calls[i] = b.calls[i].Load()
	}
	return calls
}

// Latest is the replica that got the last request.
func (b *Balancer) Latest() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.latest == nil {
		return 1
	}
	return b.latest.replica
}

// Add puts the process that listens on address into rotation.
func (b *Balancer) Add(replica int, address string) *Backend {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.added++
	to := &Backend{replica: replica, address: address, cookie: strconv.Itoa(b.added), sessions: map[string]struct{}{},
		transport: &http.Transport{DisableCompression: true, MaxIdleConnsPerHost: math.MaxInt, IdleConnTimeout: idleLimit}}
	b.rotation = append(b.rotation, to)
	return to
}

// Remove sends a backend nothing more, not even for its own sessions. Replies under way go on.
func (b *Balancer) Remove(from *Backend) {
	b.mu.Lock()
	b.rotation = slices.DeleteFunc(b.rotation, func(other *Backend) bool { return other == from })
	b.mu.Unlock()
	tick := time.NewTicker(time.Millisecond)
	defer tick.Stop()
	for began := time.Now(); from.unanswered.Load() > 0 && time.Since(began) < handover; {
		<-tick.C
	}
	// This also closes those that fall idle later.
	from.transport.CloseIdleConnections()
}

// Close ends every connection.
func (b *Balancer) Close() {
	_ = b.server.Close()
	b.serving.Wait()
	b.handlers.Lock()
	defer b.handlers.Unlock()
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, to := range b.rotation {
		to.transport.CloseIdleConnections()
	}
}

// RoundTrip tries another replica only if it could not connect, so nothing runs twice.
func (b *Balancer) RoundTrip(r *http.Request) (*http.Response, error) {
	var body []byte
	if r.Body != nil {
		var err error
		if body, err = io.ReadAll(r.Body); err != nil {
			return nil, err
		}
	}
	var calls int64
	if method := gjson.GetBytes(body, "method").Str; method == "tools/call" || method == "resources/read" || method == "prompts/get" {
		calls = 1
	}
	var refused []*Backend
	for {
		to := b.choose(r, gjson.GetBytes(body, "params.requestState").Exists(), refused)
		if to == nil {
			return nil, errors.New("no replica is up")
		}
		to.inFlight.Add(calls)
		reply, err := b.send(to, r, body)
		to.unanswered.Add(-1)
		if err != nil {
			to.inFlight.Add(-calls)
		}
		if failure, ok := errors.AsType[*net.OpError](err); ok && failure.Op == "dial" {
			if to.leaving.Load() && r.Context().Err() == nil {
				return badGateway(to), nil
			}
			refused = append(refused, to)
			continue
		}
		b.calls[to.replica-1].Add(calls)
		if err != nil {
			return nil, err
		}
		reply.Body = closing{reply.Body, reply.Body, func() { to.inFlight.Add(-calls) }}
		reply.Header.Set(journal.ReplicaHeader, strconv.Itoa(to.replica))
		if path, own := strings.CutPrefix(reply.Header.Get("Location"), "http://"+to.address+"/"); own {
			reply.Header.Set("Location", "http://"+b.address+"/"+path)
		}
		b.stick(to, r, reply)
		return reply, nil
	}
}

func badGateway(from *Backend) *http.Response {
	words := fmt.Sprintf("replica %d stopped listening while it was still in rotation", from.replica)
	header := http.Header{"Content-Type": {"text/plain"}, journal.ReplicaHeader: {strconv.Itoa(from.replica)}}
	return &http.Response{StatusCode: http.StatusBadGateway, Header: header, ContentLength: int64(len(words)), Body: io.NopCloser(strings.NewReader(words))}
}

func (b *Balancer) send(to *Backend, r *http.Request, body []byte) (*http.Response, error) {
	out := r.Clone(r.Context())
	out.URL.Scheme, out.URL.Host = "http", to.address
	if out.Host == b.address {
		// A server that guards against DNS rebinding expects its own port.
		out.Host = to.address
	}
	out.Body, out.ContentLength, out.TransferEncoding = http.NoBody, int64(len(body)), nil
	if len(body) > 0 {
		out.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
		out.Body, _ = out.GetBody()
	}
	return to.transport.RoundTrip(out)
}

// buffers spares each reply the 32 KiB that ReverseProxy would allocate.
type buffers struct{ pool sync.Pool }

const bufferSize = 8 << 10

func (b *buffers) Get() []byte {
	if kept, ok := b.pool.Get().(*[bufferSize]byte); ok {
		return kept[:]
	}
	return make([]byte, bufferSize)
}

func (b *buffers) Put(buffer []byte) { b.pool.Put((*[bufferSize]byte)(buffer)) }
