package chaos

import (
	"context"
	"fmt"

	"github.com/mcpquake/mcpquake/results/journal"
)

// kill first catches calls on the wire, so that even a fast tool dies with some in flight.
func kill(ctx context.Context, b *blow) (string, error) {
	if !b.Traits.Owned {
		return restart(ctx, b)
	}
	ambush := b.Wire.Ambush()
	sprung(ctx, ambush, patience)
	return b.replace(ctx, b.killHolding(ambush))
}

// restart leaves calls in flight to the server, which may finish them.
func restart(ctx context.Context, b *blow) (string, error) {
	return b.replace(ctx, b.Process.Terminate)
}

func flap(ctx context.Context, b *blow) (string, error) {
	ambush := b.Wire.Ambush()
	sprung(ctx, ambush, patience)
	var handshake Trap
	first, err := b.replace(ctx, func(ctx context.Context) (string, error) {
		handshake = b.Wire.CatchHandshake()
		return b.killHolding(ambush)(ctx)
	})
	defer handshake.Lift()
	if err != nil {
		return "", err
	}
	if !sprung(ctx, handshake, patience) {
		return "", missed(first + ", but no handshake followed for the second kill to land in")
	}
	second, err := b.replace(ctx, b.killHolding(handshake))
	return fmt.Sprintf("%s; then, inside the handshake, %s", first, second), err
}

func pause(ctx context.Context, b *blow) (string, error) {
	proof, resume, err := b.Process.Pause()
	if err != nil {
		return "", err
	}
	if proof == "" {
		return "", missed("no server process was running")
	}
	wait(ctx, b.lasts)
	return proof, resume()
}

// upgrade lists the tools first, so that a client that caches them has something to get wrong.
func upgrade(ctx context.Context, b *blow) (string, error) {
	if err := b.Client.ListTools(ctx); err != nil {
		return "", err
	}
	tool := b.Process.Upgrade()
	proof, err := restart(ctx, b)
	if err != nil {
		return "", err
	}
	b.record(journal.Event{Kind: journal.Upgraded, Text: tool})
	return proof + "; the new build lists " + tool, nil
}

// killHolding kills the process, and with it the replies that the trap holds.
func (b *blow) killHolding(trap Trap) func(context.Context) (string, error) {
	return func(ctx context.Context) (string, error) {
		defer trap.Lift()
		proof, err := b.Process.Kill(ctx)
		if proof != "" {
			b.Wire.Reset(0)
		}
		return proof, err
	}
}

// replace ends the process and starts the next. A stdio client may respawn at
// once, unless the user asked for a downtime.
func (b *blow) replace(ctx context.Context, end func(context.Context) (string, error)) (string, error) {
	downtime := !b.Traits.Stdio || b.timed
	if downtime {
		b.Wire.Down()
		defer b.Wire.Up()
	}
	b.Wire.Forget()
	proof, err := end(ctx)
	if err != nil {
		return "", err
	}
	if !b.Traits.Stdio {
		// A draining server may have opened more sessions.
		b.Wire.Forget()
	}
	if downtime && b.Traits.Owned {
		wait(ctx, b.lasts)
	}
	if err := b.Process.Start(ctx); err != nil {
		return "", err
	}
	if proof == "" {
		return "", missed("no server process was seen to end")
	}
	return proof, nil
}
