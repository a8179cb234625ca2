package upstream

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/targets"
)

// betweenReplicas lets the sessions of one replica move before the next is taken.
const betweenReplicas = 500 * time.Millisecond

// Deploy rolls as Kubernetes does, with one process more than usual at a time.
func (p *oneAtATime) Deploy(ctx context.Context, grace time.Duration) (string, error) {
	spec := p.template
	if to := spec.DeployTo; to != nil {
		command, err := p.replicated.server.set.Keeper.Contain(targets.Command{Argv: to.Command, Env: to.Env, Dir: to.Dir}, false)
		if err != nil {
			return "", err
		}
		spec.Command, spec.Env, spec.Dir = command, to.Env, to.Dir
	}
	var proofs []string
	for i := range p.Replicas() {
		if i > 0 {
			linger(ctx, betweenReplicas)
		}
		next, err := p.startReplica(ctx, i, spec)
		if err != nil && spec.DeployTo != nil {
			return "", fmt.Errorf("--deploy-to: %w", err)
		}
		if err != nil {
			return "", err
		}
		proof, err := p.replace(ctx, i, next, grace)
		if err != nil {
			return "", err
		}
		proofs = append(proofs, proof)
	}
	return strings.Join(proofs, "; "), nil
}

// replace ends the process of the replica at i, and gives next its place. The two run
// on separate clocks: SIGTERM comes after the preStop sleep, and the balancer hears late.
func (p *oneAtATime) replace(ctx context.Context, i int, next *Replica, grace time.Duration) (proof string, err error) {
	p.mu.Lock()
	old, backend := p.replicas[i], p.backends[i]
	p.mu.Unlock()
	defer old.keepStderr()
	pids := old.pids(ctx, true)
	if len(pids) == 0 {
		return "", fmt.Errorf("%s is not running", p.replicated.server.ReplicaName(i))
	}
	// An interrupted run does not sit out the grace.
	defer context.AfterFunc(ctx, func() { _, _ = targets.Kill(pids[0]) })()

	backend.Leave()
	reroute := func(after time.Duration) {
		linger(ctx, after)
		p.retire(i, p.enter(i, next))
	}
	preStop := p.preStop
	routedFor := scenario.RoutingLag - preStop
	if routedFor <= 0 {
		reroute(scenario.RoutingLag)
		preStop = -routedFor
	}
	linger(ctx, preStop)

	var rerouting sync.WaitGroup
	defer rerouting.Wait()
	forced, err := targets.TerminateAfter(func() {
		proof = fmt.Sprintf("pid %d got SIGTERM with %s in flight", pids[0], text.Count(backend.InFlight(), "call"))
		if routedFor > 0 {
			proof += fmt.Sprintf(", %s before it left the rotation", routedFor)
			rerouting.Go(func() { reroute(routedFor) })
		}
	}, pids[0], grace)
	if forced {
		proof += ", and SIGKILL " + grace.String() + " after SIGTERM"
	}
	return proof, err
}

// linger lets a part of a rollout last. It ends early with the run.
func linger(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
