package chaos

import (
	"context"
	"fmt"
	"time"
)

// held is how long a reply is kept back so that its call is still in flight when the caller acts.
const held = 700 * time.Millisecond

// cancel delays only the calls that it will cancel, so the others keep their latency.
func cancel(ctx context.Context, in *injection) (string, error) {
	var delay Trap
	hit, err := in.Client.Cancel(ctx, in.share, in.lasts, func(chosen func(int64) bool) {
		delay = in.Wire.Delay(func(call int64) time.Duration {
			if chosen(call) {
				return held
			}
			return 0
		})
	})
	delay.Lift()
	// The notices must have had their time before another fault can excuse them.
	wait(ctx, held)
	if err != nil {
		return "", err
	}
	if hit == 0 {
		return "", missed("no call was in flight for long enough to be cancelled")
	}
	return fmt.Sprintf("calls cancelled: %d", hit), nil
}

func reconfigure(ctx context.Context, in *injection) (string, error) {
	defer in.keepCallsInFlight(ctx).Lift()
	if in.variant%2 == 0 {
		return "the entry was replaced", in.Client.Reconfigure(ctx, false)
	}
	return "the entry was removed and added again", in.Client.Reconfigure(ctx, true)
}

func shutdown(ctx context.Context, in *injection) (string, error) {
	defer in.keepCallsInFlight(ctx).Lift()
	return "the subject was told to stop", in.Client.Shutdown(ctx)
}

// keepCallsInFlight returns once a reply is being held back.
func (in *injection) keepCallsInFlight(ctx context.Context) Trap {
	delay := in.Wire.Delay(func(call int64) time.Duration {
		if call == 0 {
			return 0
		}
		return held / 2
	})
	sprung(ctx, delay, patience)
	return delay
}

// awaitTraffic returns once the upstream is answering calls.
func (in *injection) awaitTraffic(ctx context.Context) {
	delay := in.Wire.Delay(func(call int64) time.Duration { return time.Duration(min(call, 1)) })
	sprung(ctx, delay, patience)
	delay.Lift()
}
