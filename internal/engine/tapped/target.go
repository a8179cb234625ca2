package tapped

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/mcpquake/mcpquake/chaos"
	"github.com/mcpquake/mcpquake/internal/engine/driver"
	"github.com/mcpquake/mcpquake/internal/engine/observe"
	"github.com/mcpquake/mcpquake/internal/engine/upstream"
	"github.com/mcpquake/mcpquake/results/journal"
	"github.com/mcpquake/mcpquake/targets/issuer"
	"github.com/mcpquake/mcpquake/targets/tap"
)

// target gives the chaos controller its hands on one upstream.
func (a *arm) target(ctx context.Context, u *upstream.Server, traits chaos.Traits) chaos.Target {
	wire := a.taps[u.Index]
	return chaos.Target{Traits: traits, Wire: a.wireOf(u), Process: u.Deployable(ctx, wire), Credentials: tokens{a, u}, Backends: behind{u.Behind},
		Client: &clientHost{arm: a, upstream: u.Index}}
}

// countingWire counts an audited subject's descriptors at the end of each outage.
type countingWire struct {
	*tap.Tap
	arm *arm
}

func (w countingWire) Up() {
	w.arm.countDescriptors(journal.InOutage)
	w.Tap.Up()
}

// tokens records each change before it takes effect.
type tokens struct {
	arm    *arm
	server *upstream.Server
}

func (k tokens) Users() int { return len(k.server.Credentials.Current()) }

func (k tokens) Rotate(ctx context.Context, user int) (func(), error) {
	c := k.server.Credentials
	next, err := c.Grant(ctx, user)
	if errors.Is(err, issuer.ErrUnchanged) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return func() { c.Issuer.Retire(user, next.Grant-1) }, k.arm.generator.Call("Rotate", next, nil)
}

func (k tokens) Expire(user int) {
	k.arm.observer.Record(journal.Event{Kind: journal.Expired, Upstream: k.server.Index, User: user})
	k.server.Credentials.Issuer.Expire(user)
}

func (k tokens) Revoke(user int) {
	k.arm.observer.Record(journal.Event{Kind: journal.Revoked, Upstream: k.server.Index, User: user})
	k.server.Credentials.Issuer.Revoke(user)
}

// clientHost acts on the client through its driver.
type clientHost struct {
	arm      *arm
	upstream int
	cancels  atomic.Int64
}

// Cancel goes again, cancelling later each time, until the wire shows that some calls were hit in flight.
func (h *clientHost) Cancel(ctx context.Context, share float64, window time.Duration, hold func(func(int64) bool)) (total int, err error) {
	const enough, soonest, latest = 3, 100 * time.Millisecond, 1600 * time.Millisecond
	o := h.arm.observer
	order := driver.Cancellation{Share: share, Salt: h.arm.sc.Seed + h.cancels.Add(1), Window: window}
	picks := order.Picks
	hold(func(call int64) bool { return call != 0 && picks(call) })
	var before, hit int64
	o.Look(func(s *observe.State) { before = s.CancelledInFlight() })
	for order.Latest = soonest; order.Latest <= latest && hit < enough; order.Latest *= 2 {
		var hits int64
		if err := h.arm.generator.Call("Cancel", order, &hits); err != nil {
			return total, err
		}
		total += int(hits)
		if !o.Until(ctx, func(s *observe.State) bool { hit = s.CancelledInFlight() - before; return true }) {
			break
		}
	}
	return total, nil
}

func (h *clientHost) Reconfigure(_ context.Context, remove bool) error {
	return h.arm.generator.Call("Reconfigure", driver.Question{Upstream: h.upstream, Remove: remove}, nil)
}

func (h *clientHost) Shutdown(context.Context) error {
	a := h.arm
	if a.subject == nil {
		return a.generator.Call("Shutdown", nil, nil)
	}
	err := a.generator.Call("Stop", nil, nil)
	a.observer.Record(journal.Event{Kind: journal.ShutdownBegan})
	a.subject.Terminate(a.sc.Timeout)
	return err
}

func (h *clientHost) ListTools(context.Context) error {
	return h.arm.generator.Call("ListTools", driver.Question{Upstream: h.upstream}, nil)
}
