package chaos

import (
	"context"
	"fmt"
)

// expireSession leaves the process, its connections and the calls that it is running alone.
func expireSession(ctx context.Context, b *blow) (string, error) {
	b.awaitTraffic(ctx)
	withBody := b.variant%2 == 0
	n := b.Wire.Expire(withBody)
	if n == 0 {
		return "", missed("there was no session to expire")
	}
	return fmt.Sprintf("sessions expired: %d", n), nil
}

func failHandshake(ctx context.Context, b *blow) (string, error) {
	b.awaitTraffic(ctx)
	var trap Trap
	var proof string
	slow := false
	switch {
	case b.variant%3 == 1:
		trap, proof, slow = b.Wire.CatchHandshake(), "an initialize was held back", true
	// A notification on stdio has no answer that could fail.
	case b.variant%3 == 2 && !b.Traits.Stdio:
		trap, proof = b.Wire.FailNext("notifications/initialized"), "a notifications/initialized was refused"
	default:
		trap, proof = b.Wire.FailNext("initialize"), "an initialize was refused"
	}
	defer trap.Lift()
	if err := b.endSessions(ctx); err != nil {
		return "", err
	}
	if !sprung(ctx, trap, patience) {
		return "", missed("the sessions ended, but no handshake followed")
	}
	if slow {
		wait(ctx, b.lasts)
	}
	return proof, nil
}

func (b *blow) endSessions(ctx context.Context) error {
	if !b.Traits.Stdio {
		b.Wire.Expire(false)
		return nil
	}
	b.Wire.Forget()
	_, err := b.Process.Kill(ctx)
	return err
}
