package chaos

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/mcpquake/mcpquake/results/journal"
)

// patience bounds the wait for traffic to hit. It outlasts another fault's outage and the backoff after it.
const patience = 8 * time.Second

// injection is one fault, aimed at one upstream.
type injection struct {
	Target
	arena    *Arena
	spec     Spec
	upstream int
	lasts    time.Duration
	// timed is true if the user chose lasts.
	timed bool
	share float64
	// variant rises by one with each injection of a kind, from a seeded start.
	variant int
	random  *rand.Rand
}

// missed is the error of a fault that had no effect.
type missed string

func (m missed) Error() string { return string(m) }

func isMiss(err error) bool {
	_, is := errors.AsType[missed](err)
	return is
}

func (in *injection) record(e journal.Event) {
	e.Upstream = in.upstream
	in.arena.Record(e)
}

// wait lets a fault last; it ends early with the run.
func wait(ctx context.Context, d time.Duration) {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-ctx.Done():
	}
}

// sprung waits for the trap, and reports whether it sprang within the limit.
func sprung(ctx context.Context, trap Trap, limit time.Duration) bool {
	timer := time.NewTimer(limit)
	defer timer.Stop()
	select {
	case <-trap.Sprung():
		return true
	case <-timer.C:
	case <-ctx.Done():
	}
	return false
}

// endure leaves the trap in place for the fault's time, longer if nothing has
// hit it by then, and returns the number of hits.
func (in *injection) endure(ctx context.Context, trap Trap) int {
	wait(ctx, in.lasts)
	sprung(ctx, trap, patience)
	return trap.Lift()
}
