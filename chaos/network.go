package chaos

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"time"
)

func reset(ctx context.Context, b *blow) (string, error) {
	ambush := b.Wire.Ambush()
	defer ambush.Lift()
	sprung(ctx, ambush, patience)
	return proof("connections reset", b.Wire.Reset(b.share), "no connection was open")
}

func blackhole(ctx context.Context, b *blow) (string, error) {
	return proof("messages swallowed", b.endure(ctx, b.Wire.Blackhole()), "nothing was sent")
}

func latency(ctx context.Context, b *blow) (string, error) {
	draw := b.sharedRandom()
	delay := b.Wire.Delay(func(int64) time.Duration {
		return time.Duration((50 + 100*draw()) * float64(time.Millisecond))
	})
	return proof("replies delayed", b.endure(ctx, delay), "no reply was sent")
}

// dropStream leaves plain JSON replies alone.
func dropStream(ctx context.Context, b *blow) (string, error) {
	ambush := b.Wire.Ambush()
	defer ambush.Lift()
	sprung(ctx, ambush, patience)
	return proof("streams cut", b.Wire.DropStreams(), "the server had no event stream open")
}

func httpError(ctx context.Context, b *blow) (string, error) {
	statuses := []int{http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable}
	draw := b.sharedRandom()
	trap := b.Wire.Reject(func() int {
		if draw() >= b.share {
			return 0
		}
		return statuses[int(draw()*float64(len(statuses)))]
	})
	return proof("requests rejected", b.endure(ctx, trap), "no request was sent")
}

func proof(what string, n int, otherwise missed) (string, error) {
	if n == 0 {
		return "", otherwise
	}
	return fmt.Sprintf("%s: %d", what, n), nil
}

// sharedRandom lets the tap's goroutines draw from the blow's seeded source.
func (b *blow) sharedRandom() func() float64 {
	var mu sync.Mutex
	return func() float64 {
		mu.Lock()
		defer mu.Unlock()
		return b.random.Float64()
	}
}
