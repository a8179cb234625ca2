package chaos

import (
	"context"
	"fmt"

	"github.com/mcpquake/mcpquake/results/journal"
)

// kill first catches calls on the wire, so that even a fast tool dies with some in flight.
func kill(ctx context.Context, in *injection) (string, error) {
	if !in.Traits.Owned {
		return restart(ctx, in)
	}
	ambush := in.Wire.Ambush()
	sprung(ctx, ambush, patience)
	return in.replace(ctx, in.killHolding(ambush))
}

// restart leaves calls in flight to the server, which may finish them.
func restart(ctx context.Context, in *injection) (string, error) {
	return in.replace(ctx, in.Process.Terminate)
}

func flap(ctx context.Context, in *injection) (string, error) {
	ambush := in.Wire.Ambush()
	sprung(ctx, ambush, patience)
	var handshake Trap
	first, err := in.replace(ctx, func(ctx context.Context) (string, error) {
		handshake = in.Wire.CatchHandshake()
		return in.killHolding(ambush)(ctx)
	})
	defer handshake.Lift()
	if err != nil {
		return "", err
	}
	if !sprung(ctx, handshake, patience) {
		return "", missed(first + ", but no handshake followed for the second kill to land in")
	}
	second, err := in.replace(ctx, in.killHolding(handshake))
	return fmt.Sprintf("%s; then, inside the handshake, %s", first, second), err
}

func pause(ctx context.Context, in *injection) (string, error) {
	proof, resume, err := in.Process.Pause()
	if err != nil {
		return "", err
	}
	if proof == "" {
		return "", missed("no server process was running")
	}
	wait(ctx, in.lasts)
	return proof, resume()
}

// upgrade lists the tools first, so that a client that caches them has something to get wrong.
func upgrade(ctx context.Context, in *injection) (string, error) {
	if err := in.Client.ListTools(ctx); err != nil {
		return "", err
	}
	tool := in.Process.Upgrade()
	proof, err := restart(ctx, in)
	if err != nil {
		return "", err
	}
	in.record(journal.Event{Kind: journal.Upgraded, Text: tool})
	return proof + "; the new build lists " + tool, nil
}

// killHolding kills the process, and with it the replies that the trap holds.
func (in *injection) killHolding(trap Trap) func(context.Context) (string, error) {
	return func(ctx context.Context) (string, error) {
		defer trap.Lift()
		proof, err := in.Process.Kill(ctx)
		if proof != "" {
			in.Wire.Reset(0)
		}
		return proof, err
	}
}

// replace ends the process and starts the next. A stdio client may respawn at
// once, unless the user asked for a downtime.
func (in *injection) replace(ctx context.Context, end func(context.Context) (string, error)) (string, error) {
	if !in.Traits.Owned {
		// The user's command may drain and lose nothing, so the wire must add no outage of its own.
		proof, err := end(ctx)
		if err != nil {
			return "", err
		}
		return proof, in.Process.Start(ctx)
	}
	downtime := !in.Traits.Stdio || in.timed
	if downtime {
		in.Wire.Down()
		defer in.Wire.Up()
	}
	in.Wire.Forget()
	proof, err := end(ctx)
	if err != nil {
		return "", err
	}
	if !in.Traits.Stdio {
		// A draining server may have opened more sessions.
		in.Wire.Forget()
	}
	if downtime {
		wait(ctx, in.lasts)
	}
	if err := in.Process.Start(ctx); err != nil {
		return "", err
	}
	if proof == "" {
		return "", missed("no server process was seen to end")
	}
	return proof, nil
}
