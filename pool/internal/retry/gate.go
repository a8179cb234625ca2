package retry

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// outageStrikes is how many requests in a row must be dropped unanswered to
// make an outage. Fewer are those requests' own bad luck.
const outageStrikes = 3

// longTrial replaces Settled once a turn has failed. The outage is then
// certain, and a reset that a busy machine is slow to deliver must not open the gate.
const longTrial = 2 * time.Second

// Gate holds callers back while a server is down. One at a time is let through,
// after a backoff, and its request decides for those that wait.
type Gate struct {
	// OnOutage, if set, hears the cause when an outage is certain, and nil when it ends.
	OnOutage func(error)

	strikes atomic.Int32 // failures since the last answer
	down    atomic.Bool

	mu      sync.Mutex // guards the rest, and writes of down
	turn    *Turn
	trial   *time.Timer // from a turn's connection until one fails or is answered
	backoff Backoff
	next    time.Time
	certain bool // a turn has failed since the last answer
}

// Turn is the right to try a server that is down. Its holder ends it with
// Fail, Abandon or the gate's Up. Connected and Abandon accept a nil Turn.
type Turn struct {
	gate    *Gate
	done    chan struct{}
	started atomic.Bool
	err     error
}

// Down reports whether the server is known to be down.
func (g *Gate) Down() bool { return g.down.Load() }

// Certain reports whether a turn has failed since the last answer.
func (g *Gate) Certain() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.certain
}

// setCertain is given the cause of the outage, or nil at its end.
func (g *Gate) setCertain(cause error) {
	changed := g.certain != (cause != nil)
	if g.certain = cause != nil; changed && g.OnOutage != nil {
		g.OnOutage(cause)
	}
}

// Enter returns nothing if the server is up, a Turn if the caller is to try it,
// and an error if ctx ends or a turn that started after the caller came fails.
func (g *Gate) Enter(ctx context.Context) (*Turn, error) {
	for first := true; ; first = false {
		g.mu.Lock()
		if !g.down.Load() {
			g.mu.Unlock()
			return nil, nil
		}
		t, pause := g.turn, time.Until(g.next)
		mine := t == nil
		if mine {
			t = &Turn{gate: g, done: make(chan struct{})}
			g.turn = t
		}
		late := first && t.started.Load()
		g.mu.Unlock()

		var due <-chan time.Time
		if mine {
			due = time.After(pause)
		}
		select {
		case <-due:
			t.started.Store(true)
			return t, nil
		case <-t.done:
			if t.err != nil && !late {
				return nil, t.err
			}
		case <-ctx.Done():
			if mine {
				t.Abandon()
			}
			return nil, context.Cause(ctx)
		}
	}
}

// Up records an answer from the server. Only the answer to a turn ends an
// outage: a server that has stopped listening still finishes its older requests.
func (g *Gate) Up(t *Turn) {
	if g.strikes.Load() == 0 {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.down.Load() && (t == nil || t != g.turn) {
		return
	}
	g.strikes.Store(0)
	g.backoff.Reset()
	g.setCertain(nil)
	g.down.Store(false)
	g.decide(nil)
}

// Dropped records a request that was written and never answered.
func (g *Gate) Dropped() { g.strike(1) }

// Unreachable records a failure to connect, which is an outage at once.
func (g *Gate) Unreachable() { g.strike(outageStrikes) }

func (g *Gate) strike(n int32) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.down.Load() && g.strikes.Add(n) >= outageStrikes {
		g.down.Store(true)
		g.next = time.Now().Add(g.backoff.Next())
	}
}

// decide ends the turn, and with it the trial.
func (g *Gate) decide(err error) {
	if g.trial != nil {
		g.trial.Stop()
		g.trial = nil
	}
	g.endTurn(err)
}

func (g *Gate) endTurn(err error) {
	if t := g.turn; t != nil {
		t.err, g.turn = err, nil
		close(t.done)
	}
}

// whileHeld runs f under the gate's lock, unless the turn is over.
func (t *Turn) whileHeld(f func(*Gate)) bool {
	if t == nil {
		return false
	}
	t.gate.mu.Lock()
	defer t.gate.mu.Unlock()
	if t.gate.turn != t {
		return false
	}
	f(t.gate)
	return true
}

// Connected says that the holder has a connection. If that lasts, the gate
// opens without waiting for the answer, which may be a slow tool's.
func (t *Turn) Connected() {
	t.whileHeld(func(g *Gate) {
		length := Settled
		if g.certain {
			length = longTrial
		}
		if g.trial != nil {
			return
		}
		var trial *time.Timer
		trial = time.AfterFunc(length, func() {
			g.mu.Lock()
			defer g.mu.Unlock()
			if g.trial == trial {
				g.down.Store(false)
				g.decide(nil)
			}
		})
		g.trial = trial
	})
}

// Fail gives err to those that wait, and backs off further.
func (t *Turn) Fail(err error) {
	held := t.whileHeld(func(g *Gate) {
		g.next = time.Now().Add(g.backoff.Next())
		g.setCertain(err)
		g.decide(err)
	})
	if !held {
		t.gate.Dropped()
	}
}

// Abandon passes the turn on, having learned nothing. The trial goes on, or
// callers that give up sooner than it lasts would keep a healthy server shut out.
func (t *Turn) Abandon() {
	t.whileHeld(func(g *Gate) { g.endTurn(nil) })
}
