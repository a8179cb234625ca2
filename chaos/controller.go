package chaos

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/mcpquake/mcpquake/results/journal"
)

// Arena is where a plan is carried out.
type Arena struct {
	Targets []Target
	Record  func(journal.Event)
	// Reach waits until the load has run for that long. It returns false if the load ended first.
	Reach func(ctx context.Context, at time.Duration) bool
	// Settle waits until the client has recovered, or has had its time to.
	Settle func(ctx context.Context)
}

// shortest keeps a fault long enough to be felt, however crowded the schedule.
const shortest = 150 * time.Millisecond

const overlapTries = 10

// Run injects the plan's faults, and returns when the last has healed and
// settled. Its error is a fault that could not be carried out or undone.
func Run(ctx context.Context, plan Plan, arena Arena) error {
	c := &controller{plan: plan, arena: arena}
	group, ctx := errgroup.WithContext(ctx)
	for stream, track := range plan.tracks() {
		random := rand.New(rand.NewPCG(uint64(plan.Seed), ^uint64(stream)))
		group.Go(func() error {
			for due := range track {
				reached := arena.Reach(ctx, due.at)
				if ctx.Err() != nil {
					return nil
				}
				if err := c.strike(ctx, due, reached, random.Uint64()); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}

// Forgo records a fault that was asked for and cannot be injected, so that the run cannot pass.
func Forgo(spec Spec, why string, record func(journal.Event)) {
	event := journal.Event{Kind: journal.FaultBegan, Fault: spec.Kind, Effects: spec.Effects(), N: injections.Add(1)}
	record(event)
	event.Kind, event.Outcome, event.Text = journal.FaultEnded, journal.Missed, why
	record(event)
}

// injections numbers the faults, across every plan that shares a journal.
var injections atomic.Int64

type controller struct {
	plan  Plan
	arena Arena
	// turns holds a *sync.Mutex for each thing that only one fault at a time may act on.
	turns sync.Map
}

type turn struct {
	upstream int
	family   string
}

func (c *controller) strike(ctx context.Context, due slot, reached bool, seed uint64) error {
	kind, known := kindNamed(due.spec.Kind)
	if !known {
		return fmt.Errorf("unknown fault %q", due.spec.Kind)
	}
	in := c.aim(kind, due, seed)
	if !reached {
		kind.inject = func(context.Context, *injection) (string, error) {
			return "", missed("the load had ended; if nothing cut it short, give more --calls, or a --duration")
		}
	}
	if err := c.inject(ctx, kind, in); err != nil || !reached {
		return err
	}
	c.arena.Settle(ctx)
	if kind.effects.Has(journal.ChangesTools) && ctx.Err() == nil {
		return in.Client.ListTools(ctx)
	}
	return nil
}

func (c *controller) aim(kind Kind, due slot, seed uint64) *injection {
	upstream := due.spec.Upstreams[due.nth%len(due.spec.Upstreams)]
	lasts := kind.lasts
	if due.room > 0 {
		lasts = min(lasts, max(due.room, shortest))
	}
	return &injection{
		Target: c.arena.Targets[upstream], arena: &c.arena, spec: due.spec, upstream: upstream,
		lasts: cmp.Or(due.spec.For, lasts), timed: due.spec.For > 0,
		share:   cmp.Or(due.spec.Share, kind.share),
		variant: int(uint64(c.plan.Seed)%6) + due.nth,
		random:  rand.New(rand.NewPCG(seed, 0)),
	}
}

func (c *controller) inject(ctx context.Context, kind Kind, in *injection) error {
	// Session faults and process faults both end sessions, so they share a turn.
	key := turn{in.upstream, kind.Family}
	switch kind.Family {
	case session:
		key.family = process
	case caller:
		key.upstream = 0
	}
	lock, _ := c.turns.LoadOrStore(key, new(sync.Mutex))
	lock.(*sync.Mutex).Lock()
	defer lock.(*sync.Mutex).Unlock()

	event := journal.Event{Kind: journal.FaultBegan, Fault: kind.Name, Effects: kind.effects, N: injections.Add(1)}
	in.record(event)
	proof, err := kind.inject(ctx, in)
	// Another fault may have left it nothing to hit for a moment.
	for tries := 1; c.plan.Overlap && isMiss(err) && tries < overlapTries && ctx.Err() == nil; tries++ {
		wait(ctx, brief)
		proof, err = kind.inject(ctx, in)
	}
	event.Kind, event.Outcome, event.Text = journal.FaultEnded, journal.OK, proof
	if err != nil {
		event.Outcome, event.Text = journal.Missed, err.Error()
	}
	in.record(event)
	if err == nil || isMiss(err) || ctx.Err() != nil {
		return nil
	}
	return fmt.Errorf("fault %s: %w", kind.Name, err)
}
