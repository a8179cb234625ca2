package run

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/mcpquake/mcpquake/chaos"
	"github.com/mcpquake/mcpquake/internal/engine/driver"
	"github.com/mcpquake/mcpquake/results/journal"
	"github.com/mcpquake/mcpquake/targets"
	"github.com/mcpquake/mcpquake/targets/tap"
)

// target gives the chaos controller its hands on one upstream.
func (t *trial) target(u *upstream, traits chaos.Traits) chaos.Target {
	wire := t.taps[u.index]
	target := chaos.Target{Traits: traits, Wire: countingWire{wire, t}, Credentials: tokens{t, u}, Client: &host{trial: t, upstream: u.index}}
	if u.Owned() {
		target.Process = &ownProcess{upstream: u, stdioServers: wire.Servers}
	} else {
		target.Process = &restartCommand{upstream: u, wire: wire}
	}
	return target
}

// countingWire counts an audited subject's descriptors at the end of each outage.
type countingWire struct {
	*tap.Tap
	trial *trial
}

func (w countingWire) Up() {
	w.trial.countDescriptors(journal.InOutage)
	w.Tap.Up()
}

// ownProcess is a server that we, or a client of ours, started.
type ownProcess struct {
	*upstream
	stdioServers func() []int
	edition      int
}

func (p *ownProcess) Kill(ctx context.Context) (string, error) {
	return p.end(ctx, func(pid int) (string, error) {
		n, err := targets.Kill(pid)
		if n == 0 {
			return "", err
		}
		return "SIGKILL", err
	})
}

func (p *ownProcess) Terminate(ctx context.Context) (string, error) {
	return p.end(ctx, func(pid int) (string, error) {
		if !targets.Alive(pid) {
			return "", nil
		}
		forced, err := targets.Terminate(pid, stopGrace)
		if forced {
			return "SIGKILL, having outlived SIGTERM", err
		}
		return "SIGTERM", err
	})
}

// pids waits a moment for a stdio server, which the client may be in the middle of replacing.
func (p *ownProcess) pids(ctx context.Context) (pids []int) {
	if p.stdio() {
		eventually(ctx, func() bool { pids = p.stdioServers(); return len(pids) > 0 })
	} else if process, _ := p.running(); process != nil {
		pids = []int{process.PID()}
	}
	return pids
}

func (p *ownProcess) end(ctx context.Context, signal func(pid int) (how string, err error)) (string, error) {
	pids := p.pids(ctx)
	p.take()
	var dead []string
	var cause string
	for _, pid := range pids {
		how, err := signal(pid)
		if err != nil {
			return "", err
		}
		if how != "" {
			dead, cause = append(dead, strconv.Itoa(pid)), how
		}
	}
	if dead == nil {
		return "", nil
	}
	return fmt.Sprintf("pid %s ended by %s", strings.Join(dead, ", "), cause), nil
}

func (p *ownProcess) Start(ctx context.Context) error {
	if p.stdio() {
		return nil
	}
	// A launcher that daemonises leaves the real server outside the tree that was ended.
	if dial(ctx, p.address, time.Second) == nil {
		if err := p.site.keeper.End(p.owner()); err != nil {
			return err
		}
	}
	return p.start(ctx)
}

func (p *ownProcess) Pause() (string, func() error, error) {
	pids := p.pids(context.Background())
	resume := func() (err error) {
		for _, pid := range pids {
			err = errors.Join(err, targets.Resume(pid))
		}
		return err
	}
	for _, pid := range pids {
		if err := targets.Pause(pid); err != nil && targets.Alive(pid) {
			return "", nil, errors.Join(err, resume())
		}
	}
	if len(pids) == 0 {
		return "", nil, nil
	}
	return fmt.Sprintf("pid %d was stopped", pids[0]), resume, nil
}

// Upgrade alternates between the revision in use and the one before, which a client that asked for the first must accept.
func (p *ownProcess) Upgrade() string {
	p.edition++
	flags := "--edition " + strconv.Itoa(p.edition)
	if older := map[string]string{"2025-11-25": "2025-06-18", "2025-06-18": "2025-03-26"}[p.Protocol]; older != "" && p.edition%2 == 1 {
		flags += " --protocol " + older
	}
	// If this fails the new tool is not listed, and so the fault cannot pass unnoticed.
	_ = os.WriteFile(p.buildFile, []byte(flags), 0o600)
	return "edition-" + strconv.Itoa(p.edition)
}

// restartCommand restarts a server that is not ours. The wire is the only witness that it did.
type restartCommand struct {
	*upstream
	wire *tap.Tap
	chaos.Process
}

// restartWithin bounds --restart-cmd, which may wait for a deployment.
const restartWithin = 5 * time.Minute

func (r *restartCommand) Terminate(ctx context.Context) (string, error) {
	running, cancel := context.WithTimeout(ctx, restartWithin)
	defer cancel()
	before := r.wire.Dropped()
	// A server that keeps no connection open can only be seen to refuse one.
	wentAway := func() bool { return r.wire.Dropped() > before || dial(ctx, r.address, time.Second) != nil }
	finished := make(chan error, 1)
	go func() {
		_, err := runShell(running, r.RestartCmd, r.Dir, nil)
		finished <- err
	}()
	ticker := time.NewTicker(10 * time.Millisecond)
	defer ticker.Stop()
	for seen := false; ; {
		select {
		case <-ticker.C:
			seen = seen || wentAway()
		case err := <-finished:
			if err != nil {
				return "", fmt.Errorf("--restart-cmd: %w", err)
			}
			if eventually(ctx, func() bool { seen = seen || wentAway(); return seen }); !seen {
				return "", nil
			}
			return "the restart command ran, and the server went away", nil
		}
	}
}

func (r *restartCommand) Start(ctx context.Context) error {
	return r.site.awaitListening(ctx, r.title(), r.address, nil)
}

// tokens records each change before it takes effect.
type tokens struct {
	trial    *trial
	upstream *upstream
}

func (k tokens) Users() int { return k.trial.site.users() }

func (k tokens) Rotate(ctx context.Context, user int) (func(), error) {
	c := k.upstream.credentials
	next, err := c.grant(ctx, user)
	if unchanged(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return func() { c.issuer.Retire(user, next.Grant-1) }, k.trial.rig.driver.call("Rotate", next, nil)
}

func (k tokens) Expire(user int) {
	k.trial.observer.record(journal.Event{Kind: journal.Expired, Upstream: k.upstream.index, User: user})
	k.upstream.credentials.issuer.Expire(user)
}

func (k tokens) Revoke(user int) {
	k.trial.observer.record(journal.Event{Kind: journal.Revoked, Upstream: k.upstream.index, User: user})
	k.upstream.credentials.issuer.Revoke(user)
}

// host acts on the client through its driver.
type host struct {
	trial    *trial
	upstream int
	cancels  atomic.Int64
}

// Cancel goes again, cancelling later each time, until the wire shows that some calls were hit in flight.
func (h *host) Cancel(ctx context.Context, share float64, window time.Duration, hold func(func(int64) bool)) (total int, err error) {
	const enough, soonest, latest = 3, 100 * time.Millisecond, 1600 * time.Millisecond
	o := h.trial.observer
	order := driver.Cancellation{Share: share, Salt: h.trial.sc.Seed + h.cancels.Add(1), Window: window}
	picks := order.Picks
	hold(func(call int64) bool { return call != 0 && picks(call) })
	var before, hit int64
	o.look(func() { before = o.judge.CancelledInFlight() })
	for order.Latest = soonest; order.Latest <= latest && hit < enough; order.Latest *= 2 {
		var hits int64
		if err := h.trial.rig.driver.call("Cancel", order, &hits); err != nil {
			return total, err
		}
		total += int(hits)
		if !o.until(ctx, func() bool { hit = o.judge.CancelledInFlight() - before; return true }) {
			break
		}
	}
	return total, nil
}

func (h *host) Reconfigure(_ context.Context, remove bool) error {
	return h.trial.rig.driver.call("Reconfigure", driver.Question{Upstream: h.upstream, Remove: remove}, nil)
}

func (h *host) Shutdown(context.Context) error {
	t := h.trial
	if t.subject == nil {
		return t.rig.driver.call("Shutdown", nil, nil)
	}
	err := t.rig.driver.call("Stop", nil, nil)
	t.observer.record(journal.Event{Kind: journal.ShutdownBegan})
	t.subject.terminate(t.sc.Timeout)
	return err
}

func (h *host) ListTools(context.Context) error {
	return h.trial.rig.driver.call("ListTools", driver.Question{Upstream: h.upstream}, nil)
}
