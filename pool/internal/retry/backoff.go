// Package retry makes many callers share one backed-off attempt.
package retry

import (
	"cmp"
	"context"
	"math/rand/v2"
	"time"
)

const (
	firstDelay = 25 * time.Millisecond
	lastDelay  = time.Second
	// Settled is how long something must last for its loss to count as a new
	// failure, rather than one more of a series.
	Settled = 250 * time.Millisecond
)

// Backoff yields delays that double from 25 ms, each less up to a quarter of jitter.
type Backoff struct {
	Limit time.Duration // 1 s if zero
	delay time.Duration
}

// Next returns the delay that follows one more failure.
func (b *Backoff) Next() time.Duration {
	b.delay = min(max(2*b.delay, firstDelay), cmp.Or(b.Limit, lastDelay))
	return b.delay - rand.N(b.delay/4)
}

// Reset starts the series again.
func (b *Backoff) Reset() { b.delay = 0 }

// Sleep waits for d, or returns the cause of ctx's end.
func Sleep(ctx context.Context, d time.Duration) error {
	if d > 0 {
		timer := time.NewTimer(d)
		defer timer.Stop()
		select {
		case <-timer.C:
		case <-ctx.Done():
		}
	}
	return context.Cause(ctx)
}

// Either returns a context that ends with ctx or with stop, which may be nil.
func Either(ctx, stop context.Context) (context.Context, context.CancelFunc) {
	if stop == nil {
		return context.WithCancel(ctx)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	if stop.Err() != nil {
		cancel(context.Cause(stop))
	}
	unhook := context.AfterFunc(stop, func() { cancel(context.Cause(stop)) })
	return ctx, func() { unhook(); cancel(nil) }
}

// Ended returns why ctx or stop, which may be nil, has ended, or nil if neither has.
func Ended(ctx, stop context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if stop != nil && stop.Err() != nil {
		return context.Cause(stop)
	}
	return nil
}
