package pool

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpquake/mcpquake/pool/internal/retry"
	"github.com/mcpquake/mcpquake/pool/internal/wire"
)

const (
	// retiredBit is set in entry.state once the entry takes no new user.
	retiredBit = 1 << 62
	// evictionSample is how many idle entries are compared to find an old one.
	evictionSample = 64
)

// entry is one key's place in the pool: a server's settings and a credential,
// both fixed, and one session at a time.
type entry struct {
	pool       *Pool
	key        Peer
	upstream   *upstream
	credential *credential
	profile    *profile // nil unless the user has one

	state      atomic.Int64 // the calls and subscriptions that hold it, and retiredBit
	lastUsed   atomic.Int64
	inService  context.Context // ends when it is retired
	endService context.CancelFunc

	current  retry.Cell[session]
	life     context.Context
	end      context.CancelCauseFunc
	opening  sync.WaitGroup
	sessions sync.WaitGroup

	// Used by handshakes only, which never overlap.
	opened   bool            // there has been a session
	previous <-chan struct{} // closed when the last wire is
}

func (p *Pool) now() int64 { return int64(time.Since(p.epoch)) }

// find returns who's entry, held for the caller, and makes it if need be.
func (p *Pool) find(who Peer, mayBeTemporary bool) (*entry, error) {
	p.mu.RLock()
	e, _, err := p.lookUp(who)
	p.mu.RUnlock()
	if e != nil || err != nil {
		return e, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	e, up, err := p.lookUp(who)
	if e != nil || err != nil {
		return e, err
	}
	full := len(p.entries) >= p.opts.MaxEntries && !p.evictOne()
	if full && !mayBeTemporary {
		return nil, ErrFull
	}
	p.misses.Add(1)
	e = p.newEntry(who, up)
	if full {
		p.fallbacks.Add(1)
		e.retire()
	} else {
		p.entries[e.key] = e
	}
	return e, nil
}

func (p *Pool) lookUp(who Peer) (*entry, *upstream, error) {
	up := p.servers[who.Server]
	switch {
	case p.closed.Load():
		return nil, nil, ErrClosed
	case up == nil:
		return nil, nil, unknownServer(who.Server)
	}
	if err := p.admit(who, up); err != nil {
		return nil, nil, err
	}
	if e := p.entries[p.key(who, up)]; e != nil && e.hold() {
		p.hits.Add(1)
		return e, up, nil
	}
	return nil, up, nil
}

func (p *Pool) newEntry(who Peer, up *upstream) *entry {
	e := &entry{
		pool: p, key: p.key(who, up), upstream: up,
		credential: cmp.Or(p.credentials[who], anonymous),
	}
	if e.key == who {
		e.profile = p.profiles[who]
	}
	e.state.Store(1)
	e.inService, e.endService = context.WithCancel(context.Background())
	e.life, e.end = context.WithCancelCause(p.abort)
	e.current.Make, e.current.Go, e.current.Life = e.open, e.opening.Go, e.life
	up.users.Add(1)
	p.running.Add(1)
	return e
}

// sweepIfDue closes the entries that have idled for their TTL. It looks at most
// eight times in a TTL, so its cost is spread over many calls.
func (p *Pool) sweepIfDue() {
	now, due, ttl := p.now(), p.nextSweep.Load(), int64(p.opts.IdleTTL)
	if now < due || !p.nextSweep.CompareAndSwap(due, now+ttl/8) {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, e := range p.entries {
		if e.state.Load() == 0 && now-e.lastUsed.Load() >= ttl {
			p.evict(e)
		}
	}
}

func (p *Pool) evictOne() bool {
	for {
		var oldest *entry
		seen := 0
		for _, e := range p.entries {
			if e.state.Load() != 0 {
				continue
			}
			if oldest == nil || e.lastUsed.Load() < oldest.lastUsed.Load() {
				oldest = e
			}
			if seen++; seen == evictionSample {
				break
			}
		}
		if oldest == nil || p.evict(oldest) {
			return oldest != nil
		}
	}
}

// evict closes e unless a call has just taken it.
func (p *Pool) evict(e *entry) bool {
	if !e.state.CompareAndSwap(0, retiredBit) {
		return false
	}
	p.evictions.Add(1)
	delete(p.entries, e.key)
	e.endService()
	go e.close()
	return true
}

// retire takes e out of the pool. Its last user closes it.
func (p *Pool) retire(e *entry) {
	delete(p.entries, e.key)
	e.retire()
}

func (e *entry) retire() {
	idle := e.state.Or(retiredBit) == 0
	e.endService()
	if idle {
		go e.close()
	}
}

func (e *entry) isRetired() bool { return e.state.Load()&retiredBit != 0 }

func (e *entry) hold() bool {
	for {
		state := e.state.Load()
		if state&retiredBit != 0 {
			return false
		}
		if e.state.CompareAndSwap(state, state+1) {
			return true
		}
	}
}

func (e *entry) release() {
	e.lastUsed.Store(e.pool.now())
	if e.state.Add(-1) == retiredBit {
		go e.close()
	}
}

// session returns a live session, held for the caller.
func (e *entry) session(ctx context.Context) (*session, error) {
	for tries := 1; ; tries++ {
		s, err := e.current.Get(ctx)
		if err != nil {
			if f, ok := errors.AsType[*wire.Failure](err); ok && f.Stale && f.Status != 0 && tries == 1 {
				continue // the server forgot the session in the middle of its handshake
			}
			return nil, &wire.Failure{Status: statusOf(err), Challenge: challengeOf(err), Err: err}
		}
		if s.life.Err() == nil && s.hold() {
			return s, nil
		}
		e.drop(s)
		if tries == maxUnsent {
			return nil, &wire.Failure{Err: context.Cause(s.life)}
		}
	}
}

// drop forgets s, unless a newer session has replaced it.
func (e *entry) drop(s *session) {
	if e.current.Drop(s) {
		s.release()
	}
}

func (e *entry) close() {
	defer e.pool.running.Done()
	e.end(ErrClosed)
	e.opening.Wait()
	if s := e.current.Peek(); s != nil {
		e.drop(s)
	}
	e.sessions.Wait()
	e.upstream.release()
}
