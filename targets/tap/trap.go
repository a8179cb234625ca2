package tap

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpquake/mcpquake/results/journal"
)

// Trap is a condition on the wire. Any number may be set at once.
type Trap = interface {
	// Sprung is closed once the trap has caught what it was set for.
	Sprung() <-chan struct{}
	// Lift ends the condition, and returns the number of messages that it caught.
	Lift() int
}

// moment is a point in a reply at which it can be held.
type moment int

const (
	// beforeStream is before the headers of an event stream, whose result comes later.
	beforeStream moment = iota
	// inStream is before a result, on a stream that the client already has open.
	inStream
	// beforeReply is before a reply that comes in one piece.
	beforeReply
)

// trap acts through whichever of its hooks are set.
type trap struct {
	tap *Tap
	// refuse returns the status with which to answer a request, or 0.
	refuse func(x *exchange) int
	// keep reports whether to hold a reply until the trap is lifted.
	keep  func(x *exchange, at moment) bool
	delay func(call int64) time.Duration
	// swallows makes both directions vanish until the trap is lifted.
	swallows bool
	// counts401 only watches.
	counts401 bool

	hits           atomic.Int64
	sprung, lifted chan struct{}
	spring, lift   func()
	timer          *time.Timer
}

func (t *Tap) newTrap() *trap {
	tr := &trap{tap: t, sprung: make(chan struct{}), lifted: make(chan struct{})}
	tr.spring = sync.OnceFunc(func() { close(tr.sprung) })
	tr.lift = sync.OnceFunc(func() { close(tr.lifted) })
	return tr
}

func (tr *trap) set() Trap {
	tr.tap.mu.Lock()
	defer tr.tap.mu.Unlock()
	traps := append(slices.Clone(*tr.tap.traps.Load()), tr)
	tr.tap.traps.Store(&traps)
	return tr
}

func (tr *trap) Sprung() <-chan struct{} { return tr.sprung }

func (tr *trap) Lift() int {
	tr.tap.mu.Lock()
	defer tr.tap.mu.Unlock()
	traps := slices.DeleteFunc(slices.Clone(*tr.tap.traps.Load()), func(other *trap) bool { return other == tr })
	tr.tap.traps.Store(&traps)
	if tr.timer != nil {
		tr.timer.Stop()
	}
	tr.lift()
	return int(tr.hits.Load())
}

func (tr *trap) hit() {
	tr.hits.Add(1)
	tr.spring()
}

// ambushWait is how long an ambush waits for both kinds of call before it settles for one.
const ambushWait = 60 * time.Millisecond

// Ambush holds back two replies before their stream opens and two after.
func (t *Tap) Ambush() Trap {
	tr := t.newTrap()
	var before, after atomic.Int32
	var impatient atomic.Bool
	tr.keep = func(x *exchange, at moment) bool {
		taken := &before
		if at == inStream {
			taken = &after
		}
		return x.event.Call != 0 && taken.Add(1) <= 2
	}
	spring := tr.spring
	tr.spring = func() {
		if impatient.Load() || before.Load() > 0 && after.Load() > 0 {
			spring()
		}
	}
	tr.timer = time.AfterFunc(ambushWait, func() {
		impatient.Store(true)
		// Many calls in flight, yet no reply for this long: they are slow enough to be caught anyway.
		if tr.hits.Load() > 0 || t.inFlight.Load() >= 8 {
			spring()
		}
	})
	return tr.set()
}

// CatchHandshake holds back the reply to each initialize.
func (t *Tap) CatchHandshake() Trap {
	tr := t.newTrap()
	tr.keep = func(x *exchange, at moment) bool { return x.event.Method == initialize && at != beforeStream }
	return tr.set()
}

// FailNext refuses the next message with that method.
func (t *Tap) FailNext(method string) Trap {
	tr := t.newTrap()
	var spent atomic.Bool
	tr.refuse = func(x *exchange) int {
		if x.event.Method == method && !spent.Swap(true) {
			return 500
		}
		return 0
	}
	return tr.set()
}

// Reject answers each JSON-RPC message with the status that pick returns, unless that is 0.
func (t *Tap) Reject(pick func() int) Trap {
	tr := t.newTrap()
	tr.refuse = func(x *exchange) int {
		if x.event.Method == "GET" || x.event.Method == "DELETE" {
			return 0
		}
		return pick()
	}
	return tr.set()
}

// Delay holds each reply for as long as by says, given its call. Lifting it delivers what it holds on time.
func (t *Tap) Delay(by func(call int64) time.Duration) Trap {
	tr := t.newTrap()
	tr.delay = by
	return tr.set()
}

// Blackhole swallows requests and replies. Lifting it resets the connections that lost one.
func (t *Tap) Blackhole() Trap {
	tr := t.newTrap()
	tr.swallows = true
	return tr.set()
}

// Refusals counts the requests that get 401.
func (t *Tap) Refusals() Trap {
	tr := t.newTrap()
	tr.counts401 = true
	return tr.set()
}

// refusal returns the status with which a trap answers x, or 0.
func (t *Tap) refusal(x *exchange) int {
	for _, tr := range *t.traps.Load() {
		if tr.refuse == nil {
			continue
		}
		if status := tr.refuse(x); status != 0 {
			tr.hit()
			return status
		}
	}
	return 0
}

// swallowed reports whether a blackhole took the request, and then returns once its link has ended.
func (t *Tap) swallowed(p *post) bool {
	for _, tr := range *t.traps.Load() {
		if tr.swallows {
			tr.hit()
			await(tr.lifted, p.gone)
			p.conclude(journal.Rejected, 0, "swallowed")
			p.link.cut()
			return true
		}
	}
	return false
}

// detention returns a function that waits out what the traps do to a reply, or
// nil if they do nothing. The function reports whether to deliver the reply.
func (t *Tap) detention(x *exchange, at moment, l *link, gone <-chan struct{}) func() bool {
	var delay time.Duration
	var crowd func()
	if x.event.Method == initialize && at != beforeStream {
		g := t.gather.Load()
		delay, crowd = g.window, g.crowd
	}
	var keeper *trap
	for _, tr := range *t.traps.Load() {
		switch {
		case tr.delay != nil && at != beforeStream:
			if d := tr.delay(x.event.Call); d > 0 {
				delay = max(delay, d)
				tr.hit()
			}
		case keeper == nil && (tr.swallows || tr.keep != nil && tr.keep(x, at)):
			keeper = tr
			l.held.Add(1)
			tr.hit()
		}
	}
	if keeper == nil && delay == 0 {
		return nil
	}
	return func() bool {
		if keeper != nil {
			await(keeper.lifted, gone)
			l.held.Add(-1)
			if keeper.swallows {
				l.cut()
				return false
			}
		}
		if crowd != nil && linger(delay, gone) {
			crowd()
			delay = 0
		}
		return linger(delay, gone)
	}
}

func await(event, gone <-chan struct{}) {
	select {
	case <-event:
	case <-gone:
	}
}

// linger waits for d, and reports whether the client is still there.
func linger(d time.Duration, gone <-chan struct{}) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-gone:
	}
	select {
	case <-gone:
		return false
	default:
		return true
	}
}
