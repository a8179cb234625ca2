package chaos

import (
	"context"
	"fmt"
	"time"
)

// Deployer is a Process that can be replaced under load.
type Deployer interface {
	// Deploy returns once no old process is left. Each gets grace between SIGTERM and SIGKILL.
	Deploy(ctx context.Context, grace time.Duration) (proof string, err error)
}

// IdleCutter is a Wire that can drop quiet connections.
type IdleCutter interface {
	// WatchIdle's function silences the connections that have been quiet since, and counts them.
	WatchIdle() (cut func() int)
}

// These defaults stand for production's, so a crowded schedule does not shorten them.
const (
	podGrace  = 30 * time.Second
	idleLimit = 30 * time.Second
)

// deploy leaves the wire alone: whatever is lost, the server or its balancer lost.
func deploy(ctx context.Context, in *injection) (string, error) {
	deployer, ok := in.Process.(Deployer)
	if !ok {
		return "", missed("this server cannot be deployed")
	}
	return deployer.Deploy(ctx, in.given(podGrace))
}

// idleCut has not missed if nothing was quiet: keeping connections busy is the defence.
func idleCut(ctx context.Context, in *injection) (string, error) {
	cutter, ok := in.Wire.(IdleCutter)
	if !ok {
		return "", missed("this wire cannot drop connections")
	}
	cut, limit := cutter.WatchIdle(), in.given(idleLimit)
	wait(ctx, limit)
	if ctx.Err() != nil {
		return "", ctx.Err()
	}
	return fmt.Sprintf("connections dropped after %s of quiet: %d", limit, cut()), nil
}

// given is the user's for=, or else usual.
func (in *injection) given(usual time.Duration) time.Duration {
	if in.timed {
		return in.lasts
	}
	return usual
}
