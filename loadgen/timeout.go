package loadgen

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// callTimeout gives one worker's calls their contexts. context.WithTimeout would
// allocate and lock the shared parent for each call; this keeps one context and
// moves its deadline, until a call really times out.
type callTimeout struct {
	parent context.Context
	limit  time.Duration

	ctx     context.Context // nil when a new one is needed
	expiry  *expiry
	timer   *time.Timer
	cleanUp func()
}

func (t *callTimeout) begin(now time.Time) context.Context {
	if t.ctx == nil {
		t.renew()
	}
	if t.limit > 0 {
		t.expiry.sinceOrigin.Store(int64(now.Sub(t.expiry.origin)))
		t.timer.Reset(t.limit)
	}
	return t.ctx
}

func (t *callTimeout) end() {
	if t.limit > 0 && !t.timer.Stop() {
		t.release()
	}
}

func (t *callTimeout) renew() {
	if t.limit <= 0 {
		t.ctx, t.cleanUp = context.WithCancel(t.parent)
		return
	}
	e := &expiry{Context: context.WithoutCancel(t.parent), origin: time.Now(), limit: t.limit, done: make(chan struct{})}
	// Callers see a standard context, which the context package hooks without a goroutine.
	ctx, cancel := context.WithCancel(e)
	unhook := context.AfterFunc(t.parent, func() { e.fire(context.Canceled) })
	t.timer = time.AfterFunc(never, func() { e.fire(context.DeadlineExceeded) })
	t.ctx, t.expiry, t.cleanUp = ctx, e, func() {
		unhook()
		cancel()
	}
}

func (t *callTimeout) release() {
	if t.ctx != nil {
		t.cleanUp()
		t.ctx = nil
	}
}

// expiry is a context with a movable deadline and exactly one child.
type expiry struct {
	context.Context
	origin      time.Time
	limit       time.Duration
	sinceOrigin atomic.Int64 // when the current call began
	done        chan struct{}
	cancelChild func()

	once sync.Once
	err  error // set before done is closed
}

func (e *expiry) Deadline() (time.Time, bool) {
	return e.origin.Add(time.Duration(e.sinceOrigin.Load())).Add(e.limit), true
}

func (e *expiry) Done() <-chan struct{} { return e.done }

func (e *expiry) Err() error {
	if closed(e.done) {
		return e.err
	}
	return nil
}

// AfterFunc is how the context package attaches the child, before anything can fire.
func (e *expiry) AfterFunc(f func()) (stop func() bool) {
	e.cancelChild = f
	return func() bool { return false }
}

func (e *expiry) fire(err error) {
	e.once.Do(func() {
		e.err = err
		close(e.done)
		e.cancelChild()
	})
}
