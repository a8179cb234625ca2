package retry

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// Cell holds a value that is costly to make, such as a session or a token.
// Callers that find it empty share one attempt to fill it, which none of them
// can abort. Set the exported fields before use.
type Cell[T any] struct {
	Make func() (*T, error)
	// Go runs an attempt on a goroutine that the cell's owner waits for.
	Go func(func())
	// Life ends the waiting of callers, and the pause before an attempt.
	Life context.Context

	value atomic.Pointer[T]

	mu      sync.Mutex // guards the rest, and writes of value
	attempt *attempt[T]
	backoff Backoff
	next    time.Time // no attempt starts earlier
	filled  time.Time
}

type attempt[T any] struct {
	done    chan struct{}
	started atomic.Bool
	value   *T
	err     error
}

// Peek returns the value, or nil.
func (c *Cell[T]) Peek() *T { return c.value.Load() }

// Get returns the value, making it if need be. Only an attempt that started
// after the caller arrived can fail it: an earlier one is old news.
func (c *Cell[T]) Get(ctx context.Context) (*T, error) {
	for first := true; ; first = false {
		if v := c.value.Load(); v != nil {
			return v, nil
		}
		a, late := c.join()
		if a == nil {
			continue
		}
		select {
		case <-a.done:
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-c.Life.Done():
			return nil, context.Cause(c.Life)
		}
		if a.err == nil || !late || !first {
			return a.value, a.err
		}
	}
}

func (c *Cell[T]) join() (a *attempt[T], late bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.value.Load() != nil {
		return nil, false
	}
	if c.attempt != nil {
		return c.attempt, c.attempt.started.Load()
	}
	a = &attempt[T]{done: make(chan struct{})}
	c.attempt = a
	pause := time.Until(c.next)
	c.Go(func() { c.run(a, pause) })
	return a, false
}

func (c *Cell[T]) run(a *attempt[T], pause time.Duration) {
	if a.err = Sleep(c.Life, pause); a.err == nil {
		a.started.Store(true)
		a.value, a.err = c.Make()
	}
	c.mu.Lock()
	if a.err == nil {
		c.filled = time.Now()
		c.value.Store(a.value)
	} else {
		c.next = time.Now().Add(c.backoff.Next())
	}
	c.attempt = nil
	c.mu.Unlock()
	close(a.done)
}

// Drop empties the cell if it still holds v, and reports whether it did.
// Values that keep failing as soon as they are made are backed off.
func (c *Cell[T]) Drop(v *T) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.value.CompareAndSwap(v, nil) {
		return false
	}
	if time.Since(c.filled) < Settled {
		c.next = time.Now().Add(c.backoff.Next())
	} else {
		c.backoff.Reset()
	}
	return true
}
