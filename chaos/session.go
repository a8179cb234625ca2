package chaos

import (
	"context"
	"fmt"
)

// expireSession leaves the process, its connections and the calls that it is running alone.
func expireSession(ctx context.Context, in *injection) (string, error) {
	in.awaitTraffic(ctx)
	withBody := in.variant%2 == 0
	n := in.Wire.Expire(withBody)
	if n == 0 {
		return "", missed("there was no session to expire")
	}
	return fmt.Sprintf("sessions expired: %d", n), nil
}

func failHandshake(ctx context.Context, in *injection) (string, error) {
	in.awaitTraffic(ctx)
	var trap Trap
	var proof string
	slow := false
	switch {
	case in.variant%3 == 1:
		trap, proof, slow = in.Wire.CatchHandshake(), "an initialize was held back", true
	// A notification on stdio has no answer that could fail.
	case in.variant%3 == 2 && !in.Traits.Stdio:
		trap, proof = in.Wire.FailNext("notifications/initialized"), "a notifications/initialized was refused"
	default:
		trap, proof = in.Wire.FailNext("initialize"), "an initialize was refused"
	}
	defer trap.Lift()
	if err := in.endSessions(ctx); err != nil {
		return "", err
	}
	if !sprung(ctx, trap, patience) {
		return "", missed("the sessions ended, but no handshake followed")
	}
	if slow {
		wait(ctx, in.lasts)
	}
	return proof, nil
}

func (in *injection) endSessions(ctx context.Context) error {
	if !in.Traits.Stdio {
		in.Wire.Expire(false)
		return nil
	}
	in.Wire.Forget()
	_, err := in.Process.Kill(ctx)
	return err
}
