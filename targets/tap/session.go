package tap

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpquake/mcpquake/results/journal"
)

// session is what the tap knows of one MCP session.
type session struct {
	number int64
	// id is the Mcp-Session-Id, or the path and query of an HTTP+SSE endpoint.
	id string
	// owner has the User and Grant that opened it.
	owner   journal.Event
	replica int
	// authorization is kept only to delete the session after an expiry.
	authorization string
	// multiplexed is true if replies come on one shared stream: stdio and HTTP+SSE.
	multiplexed bool
	// over is closed when a multiplexed session has ended.
	over chan struct{}

	lost atomic.Bool
	// refusal is the tap's own answer to the session, once it has expired it.
	refusal atomic.Pointer[answer]

	mu sync.Mutex // guards the fields below
	// waiting holds a multiplexed session's unanswered requests by id. It is nil once the session has ended.
	waiting map[string]*exchange
	// releaseAt is when requests that met the lost session go on together.
	releaseAt time.Time
}

// sessionTable finds sessions by id. It holds the live ones and those of the last loss.
type sessionTable struct {
	mu      sync.RWMutex
	byID    map[string]*session
	last    int64
	expired []*session
}

func (st *sessionTable) add(s *session) *session {
	st.mu.Lock()
	defer st.mu.Unlock()
	st.last++
	s.number = st.last
	if s.multiplexed {
		s.waiting, s.over = map[string]*exchange{}, make(chan struct{})
	}
	if st.byID == nil {
		st.byID = map[string]*session{}
	}
	if s.id != "" {
		st.byID[s.id] = s
	}
	return s
}

func (st *sessionTable) find(id []byte) *session {
	st.mu.RLock()
	defer st.mu.RUnlock()
	return st.byID[string(id)]
}

func (st *sessionTable) remove(s *session) {
	st.mu.Lock()
	defer st.mu.Unlock()
	if st.byID[s.id] == s {
		delete(st.byID, s.id)
	}
}

// keptAfterLoss is how long a lost session is still recognised.
const keptAfterLoss = time.Minute

// loseAll marks the replica's sessions lost, or with 0 every one, and returns those that were live.
func (st *sessionTable) loseAll(replica int) []*session {
	st.mu.Lock()
	defer st.mu.Unlock()
	var live []*session
	for id, s := range st.byID {
		if replica != 0 && s.replica != replica && !s.lost.Load() {
			continue
		}
		if !s.lost.Swap(true) {
			live = append(live, s)
		} else if s.forgettable() {
			delete(st.byID, id)
		}
	}
	return live
}

// forgettable is true once clients have long known of the loss, or, on the second look, never came.
func (s *session) forgettable() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.releaseAt.IsZero() {
		s.releaseAt = time.Now()
	}
	return time.Since(s.releaseAt) > keptAfterLoss
}

// gathered returns how long a request on this lost session should wait for others.
func (s *session) gathered(window time.Duration) time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.releaseAt.IsZero() {
		s.releaseAt = time.Now().Add(window)
	}
	return time.Until(s.releaseAt)
}

// await reports false if the session has ended. A request that reuses a waiting one's id displaces it.
func (s *session) await(x *exchange) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.waiting != nil {
		s.waiting[x.id] = x
	}
	return s.waiting != nil
}

func (s *session) ended() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.waiting == nil
}

func (s *session) waiter(id string) *exchange {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.waiting[id]
}

func (s *session) stopAwaiting(x *exchange) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.waiting[x.id] == x {
		delete(s.waiting, x.id)
	}
}

// endSession ends a multiplexed session, and with it every request that waits on it.
func (t *Tap) endSession(s *session, outcome journal.Outcome) {
	s.mu.Lock()
	waiting := s.waiting
	s.waiting = nil
	s.mu.Unlock()
	if waiting == nil {
		return
	}
	s.lost.Store(true)
	t.opts.Record(journal.Event{Kind: journal.SessionEnded, Session: s.number, Outcome: outcome,
		User: s.owner.User, Grant: s.owner.Grant})
	for _, x := range waiting {
		if !x.posting.Load() {
			x.end(outcome, 0, "")
		}
	}
	close(s.over)
}

// Forget tells the tap that the upstream has lost, or is about to lose, every session.
func (t *Tap) Forget() { t.ForgetReplica(0) }

// ForgetReplica is Forget for the sessions that one replica opened.
func (t *Tap) ForgetReplica(replica int) {
	t.opts.Record(journal.Event{Kind: journal.SessionsLost, Replica: replica})
	t.sessions.loseAll(replica)
}

// Expire makes the tap refuse every live session with 404, as a server that had
// forgotten them would, and returns their number. Calls that are running go on.
func (t *Tap) Expire(withBody bool) int {
	t.discardExpired()
	t.opts.Record(journal.Event{Kind: journal.SessionsLost})
	live := t.sessions.loseAll(0)
	for _, s := range live {
		s.refusal.Store(sessionNotFound(withBody))
	}
	t.sessions.mu.Lock()
	t.sessions.expired = live
	t.sessions.mu.Unlock()
	t.cutLinks((*link).listens)
	return len(live)
}

// listens reports whether the link holds a GET stream of an expired session.
func (l *link) listens() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, s := range l.carried {
		if s.refusal.Load() != nil && !s.ended() {
			return true
		}
	}
	for p := range l.posts {
		if p.verb == "GET" && p.session != nil && p.session.refusal.Load() != nil {
			return true
		}
	}
	return false
}

// discardExpired keeps expiries from piling sessions up in the server. It runs
// one expiry late, when their calls have long finished.
func (t *Tap) discardExpired() {
	t.sessions.mu.Lock()
	expired := t.sessions.expired
	t.sessions.expired = nil
	t.sessions.mu.Unlock()
	if len(expired) == 0 {
		return
	}
	t.workers.Go(func() {
		for _, s := range expired {
			if !s.multiplexed {
				t.discard(s)
			}
		}
	})
}
