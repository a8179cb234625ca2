package chaos

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"time"
)

func reset(ctx context.Context, in *injection) (string, error) {
	ambush := in.Wire.Ambush()
	defer ambush.Lift()
	sprung(ctx, ambush, patience)
	return proof("connections reset", in.Wire.Reset(in.share), "no connection was open")
}

func blackhole(ctx context.Context, in *injection) (string, error) {
	return proof("messages swallowed", in.endure(ctx, in.Wire.Blackhole()), "nothing was sent")
}

func latency(ctx context.Context, in *injection) (string, error) {
	draw := in.sharedRandom()
	delay := in.Wire.Delay(func(int64) time.Duration {
		return time.Duration((50 + 100*draw()) * float64(time.Millisecond))
	})
	return proof("replies delayed", in.endure(ctx, delay), "no reply was sent")
}

// dropStream leaves plain JSON replies alone.
func dropStream(ctx context.Context, in *injection) (string, error) {
	ambush := in.Wire.Ambush()
	defer ambush.Lift()
	sprung(ctx, ambush, patience)
	return proof("streams cut", in.Wire.DropStreams(), "the server had no event stream open")
}

func httpError(ctx context.Context, in *injection) (string, error) {
	statuses := []int{http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable}
	draw := in.sharedRandom()
	trap := in.Wire.Reject(func() int {
		if draw() >= in.share {
			return 0
		}
		return statuses[int(draw()*float64(len(statuses)))]
	})
	return proof("requests rejected", in.endure(ctx, trap), "no request was sent")
}

func proof(what string, n int, otherwise missed) (string, error) {
	if n == 0 {
		return "", otherwise
	}
	return fmt.Sprintf("%s: %d", what, n), nil
}

// sharedRandom lets the tap's goroutines draw from the injection's seeded source.
func (in *injection) sharedRandom() func() float64 {
	var mu sync.Mutex
	return func() float64 {
		mu.Lock()
		defer mu.Unlock()
		return in.random.Float64()
	}
}
