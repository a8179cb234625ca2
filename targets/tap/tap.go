// Package tap stands between a client and its upstream. It writes what crosses
// the wire to the journal, and is where network and session faults take effect.
package tap

import (
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpquake/mcpquake/internal/marker"
	"github.com/mcpquake/mcpquake/internal/mcpwire"
	"github.com/mcpquake/mcpquake/results/journal"
)

// Options are common to every transport.
type Options struct {
	// Record is called from many goroutines, before the client can see the effect of an event.
	Record func(journal.Event)
	Marker marker.Prefix
	// Identify names the owner of a bearer token. The tap answers a refused one
	// with 401, so that credential faults work on any server. It may be nil.
	Identify func(token string) (user, grant int, refused bool)
	// Bearer, if set, gives a Request's field of that name, from its token.
	Bearer func(token string) int
	// Overhear, if set, is lent each of the server's JSON-RPC messages before the client can see it.
	Overhear func(message []byte)
	// Inspect holds the server's messages to their revision.
	Inspect bool
}

// Tap observes one upstream. Close ends all its goroutines and sockets.
type Tap struct {
	opts     Options
	listener io.Closer
	address  string
	workers  sync.WaitGroup

	down     atomic.Bool
	gather   atomic.Pointer[gathering]
	inFlight atomic.Int64
	dropped  atomic.Int64
	traps    atomic.Pointer[[]*trap]
	// lingering, if set, is closed when stdio servers may hear of the end of their stdin again.
	lingering atomic.Pointer[<-chan struct{}]

	inspector mcpwire.Inspector
	// negotiated is the revision of the latest handshake, for requests that name none.
	negotiated atomic.Pointer[string]

	sessions  sessionTable
	bookmarks bookmarks
	// discard ends, at the upstream, a session that only the tap had expired.
	discard func(*session)

	mu       sync.Mutex // guards the fields below, and changes to traps
	links    map[*link]struct{}
	lastLink int64
	closed   bool
}

func newTap(opts Options, listener io.Closer, address string) *Tap {
	t := &Tap{opts: opts, listener: listener, address: address, links: map[*link]struct{}{}}
	t.traps.Store(new([]*trap))
	t.gather.Store(&gathering{})
	t.negotiated.Store(new(""))
	return t
}

// Address is the URL that clients should use or, on stdio, the socket for Shim.
func (t *Tap) Address() string { return t.address }

// Gather makes requests on a lost session, and handshakes, wait for the window. Calls
// then pile up behind them, so a client without single-flight shows itself.
// A handshake also waits for crowd to return, since only the client's side can see that some have.
func (t *Tap) Gather(window time.Duration, crowd func()) { t.gather.Store(&gathering{window, crowd}) }

type gathering struct {
	window time.Duration
	crowd  func()
}

// Down turns new clients away until Up. They are accepted and reset, as by a
// load balancer, because a closed port could not count their attempts.
func (t *Tap) Down() {
	t.opts.Record(journal.Event{Kind: journal.OutageBegan})
	t.down.Store(true)
}

// Up ends what Down began.
func (t *Tap) Up() {
	t.down.Store(false)
	t.opts.Record(journal.Event{Kind: journal.OutageEnded})
}

// Dropped counts the signs so far that the upstream went away: connections that
// it ended or refused, and sessions that it no longer knew.
func (t *Tap) Dropped() int64 { return t.dropped.Load() }

// Close ends every connection. Nothing is recorded after it returns.
func (t *Tap) Close() {
	t.mu.Lock()
	t.closed = true
	t.mu.Unlock()
	_ = t.listener.Close()
	for _, l := range t.openLinks() {
		l.end(journal.HungUp)
	}
	t.discardExpired()
	t.workers.Wait()
}
