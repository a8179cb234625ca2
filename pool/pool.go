package pool

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"sync"
	"sync/atomic"
	"time"
)

// cleanupGrace is how long Shutdown goes on cancelling calls, deleting sessions
// and ending children after its context has ended.
const cleanupGrace = 2 * time.Second

// Pool holds sessions with MCP servers. Create one with New, and end it with Shutdown.
type Pool struct {
	opts  Options
	epoch time.Time // of the monotonic times in entries

	// abort ends the calls that Shutdown gave up on, and grace then ends its patience with
	// children. cleanup ends the cancellations and DELETEs: with grace, or at once in Abandon.
	abort, grace, cleanup            context.Context
	abortCalls, endGrace, endCleanup context.CancelCauseFunc
	running                          sync.WaitGroup // entries, subscriptions and token refreshes

	closed      atomic.Bool // written under mu
	nextSweep   atomic.Int64
	userChanges atomic.Int64 // makes every Client look at its credential again

	hits, misses, handshakes, recoveries, evictions, fallbacks, inFlight atomic.Int64

	mu          sync.RWMutex // a Client that knows its entry does not take it
	servers     map[string]*upstream
	credentials map[Peer]*credential
	profiles    map[Peer]*profile
	revoked     map[string]map[uint64]struct{} // by server, the hashes of users' names
	levels      map[Peer]string
	entries     map[Peer]*entry
	topics      map[topicKey]*topic
}

// New returns an empty pool. It starts no goroutine. An option that is zero or
// negative takes its default.
func New(opts Options) *Pool {
	opts.IdleTTL = cmp.Or(max(opts.IdleTTL, 0), 300*time.Second)
	opts.MaxEntries = cmp.Or(max(opts.MaxEntries, 0), 16384)
	opts.HandshakeTimeout = cmp.Or(max(opts.HandshakeTimeout, 0), 30*time.Second)
	opts.MaxMessageBytes = cmp.Or(min(max(opts.MaxMessageBytes, 0), 1<<30), 64<<20)
	opts.History = cmp.Or(max(opts.History, 0), 256)
	opts.Client.Name = cmp.Or(opts.Client.Name, "mcpquake-pool")
	opts.Client.Version = cmp.Or(opts.Client.Version, "1")
	p := &Pool{
		opts: opts, epoch: time.Now(),
		servers: map[string]*upstream{}, credentials: map[Peer]*credential{}, levels: map[Peer]string{},
		profiles: map[Peer]*profile{}, revoked: map[string]map[uint64]struct{}{},
		entries: map[Peer]*entry{}, topics: map[topicKey]*topic{},
	}
	p.abort, p.abortCalls = context.WithCancelCause(context.Background())
	p.grace, p.endGrace = context.WithCancelCause(context.Background())
	p.cleanup, p.endCleanup = context.WithCancelCause(p.grace)
	return p
}

// SetServer adds a server or reconfigures it, without connecting. Entries made
// under the old settings finish their calls and close; credentials and
// subscriptions carry over.
func (p *Pool) SetServer(id string, s Server) error {
	up, err := p.newUpstream(id, s)
	if err != nil {
		return fmt.Errorf("pool: server %q: %w", id, err)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed.Load() {
		up.release()
		return ErrClosed
	}
	if old := p.servers[id]; old != nil {
		up.figures = old.figures
	}
	p.dropServer(id)
	p.servers[id] = up
	return nil
}

// RemoveServer forgets a server and its credentials. Its entries finish their
// calls and close, and its subscriptions end with ErrUnknownServer.
func (p *Pool) RemoveServer(id string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.endTopics(unknownServer(id), func(who Peer) bool { return who.Server == id })
	p.dropServer(id)
	dropUsers(p.credentials, id)
	dropUsers(p.profiles, id)
	dropUsers(p.levels, id)
	delete(p.revoked, id)
}

func dropUsers[V any](users map[Peer]V, server string) {
	maps.DeleteFunc(users, func(who Peer, _ V) bool { return who.Server == server })
}

func unknownServer(id string) error { return fmt.Errorf("%w %q", ErrUnknownServer, id) }

func (p *Pool) dropServer(id string) {
	up := p.servers[id]
	if up == nil {
		return
	}
	delete(p.servers, id)
	for key, e := range p.entries {
		if key.Server == id {
			p.retire(e)
		}
	}
	up.release()
}

// Client returns a handle for one user's calls to one server. It is cheap, need
// not be closed, and always uses the current settings and credential. Keep it:
// a handle that has found its entry takes no pool-wide lock.
func (p *Pool) Client(server, user string) *Client {
	return &Client{pool: p, who: Peer{server, user}}
}

// Shutdown refuses new calls, ends subscriptions, and waits for the calls under
// way. If ctx ends first they fail with ErrClosed, and Shutdown returns ctx's
// error about two seconds later at most. Either way it deletes the HTTP sessions
// and ends the children. It may be called more than once.
func (p *Pool) Shutdown(ctx context.Context) error {
	p.mu.Lock()
	p.closed.Store(true)
	p.endTopics(ErrClosed, func(Peer) bool { return true })
	for _, e := range p.entries {
		p.retire(e)
	}
	for id := range p.servers {
		p.dropServer(id)
	}
	p.mu.Unlock()

	inTime := context.AfterFunc(ctx, func() {
		p.abortCalls(ErrClosed)
		time.AfterFunc(cleanupGrace, func() { p.endGrace(ErrClosed) })
	})
	p.running.Wait()
	if !inTime() {
		return ctx.Err()
	}
	return nil
}

// Abandon ends the pool as a host that crashes would: calls fail with ErrClosed
// and connections close, with no cancellation and no DELETE. Children are ended
// as by Shutdown. It returns when nothing is left.
func (p *Pool) Abandon() {
	p.endCleanup(ErrClosed)
	p.abortCalls(ErrClosed)
	_ = p.Shutdown(context.Background()) // only its context can make it fail
}

// Stats returns the pool's counters.
func (p *Pool) Stats() Stats {
	p.sweepIfDue()
	p.mu.RLock()
	defer p.mu.RUnlock()
	return Stats{
		Hits: p.hits.Load(), Misses: p.misses.Load(), Handshakes: p.handshakes.Load(),
		Recoveries: p.recoveries.Load(), Evictions: p.evictions.Load(), Fallbacks: p.fallbacks.Load(),
		InFlight: p.inFlight.Load(), Entries: int64(len(p.entries)),
	}
}
