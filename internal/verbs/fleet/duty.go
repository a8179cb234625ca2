package fleet

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpquake/mcpquake/internal/base/secret"
	"github.com/mcpquake/mcpquake/internal/engine/upstream"
)

// duty is a worker's part in one run. It owns the shard's load and the hosted
// servers, so that neither depends on an activity staying alive.
type duty struct {
	*agent
	run     string
	job     job
	secrets *secret.Set

	// span ends with the duty. loading, within it, ends when the load is to stop.
	span, loading context.Context
	release, halt context.CancelFunc
	followers     atomic.Int64
	ending        sync.Once

	// hosting is held while the servers start, stop or are acted on, and guards the fields below.
	hosting sync.Mutex
	servers *upstream.Host
	hostErr error
	// steps holds what came of each meeting's step, for an activity that is repeated.
	steps map[string]done

	mu    sync.Mutex // guards shard
	shard *shard
}

func newDuty(a *agent, runID string, j job, secrets *secret.Set) *duty {
	d := &duty{agent: a, run: runID, job: j, secrets: secrets, steps: map[string]done{}}
	d.span, d.release = context.WithCancel(a.life)
	d.loading, d.halt = context.WithCancel(d.span)
	return d
}

// mind returns when the run has no more use for this worker. While nobody
// follows the shard it asks why: the run may be closed, or have given it up as lost.
func (d *duty) mind() {
	ticker := time.NewTicker(2 * time.Second)
	defer ticker.Stop()
	for {
		select {
		case <-d.span.Done():
			return
		case <-ticker.C:
		}
		if d.followers.Load() > 0 {
			continue
		}
		s := d.begun()
		now, err := takeCensus(d.span, d.client, d.run)
		if err != nil {
			continue
		}
		out := s != nil && !slices.Contains(now.Living, s.Shard)
		if !now.Open || out && !d.job.needs(s.Shard) {
			return
		}
		if out {
			d.halt()
		}
	}
}

func (d *duty) begun() *shard {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.shard
}

// begin starts the shard, once. It returns nil if that is not this duty's to run.
func (d *duty) begin(given assignment) *shard {
	host := d.openedHost()
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.shard == nil && d.span.Err() == nil {
		d.shard = newShard(d, given, host)
		go d.shard.carryOut(d.loading)
	}
	if d.shard == nil || d.shard.Shard != given.Shard {
		return nil
	}
	return d.shard
}

func (d *duty) openHost() (*upstream.Host, error) {
	d.hosting.Lock()
	defer d.hosting.Unlock()
	if err := d.span.Err(); err != nil {
		return nil, err
	}
	if d.servers == nil && d.hostErr == nil {
		d.servers, d.hostErr = upstream.NewHost(d.span, &d.job.Scenario, d.advertise)
	}
	return d.servers, d.hostErr
}

// openedHost is nil on any worker but the owner, and once the shard has begun, when a step may hold the lock for long.
func (d *duty) openedHost() *upstream.Host {
	if d.begun() != nil {
		return nil
	}
	d.hosting.Lock()
	defer d.hosting.Unlock()
	return d.servers
}

func (d *duty) act(what step) done {
	d.hosting.Lock()
	defer d.hosting.Unlock()
	if d.servers == nil || what.Upstream < 0 || what.Upstream >= len(d.servers.Endpoints) {
		return done{Error: "the worker does not own this server"}
	}
	outcome, repeated := d.steps[what.Meeting]
	if !repeated {
		began := time.Now()
		proof, err := d.servers.Act(d.span, what.Upstream, what.Step)
		if outcome = (done{Proof: proof, Took: time.Since(began)}); err != nil {
			outcome.Error = d.secrets.Scrub(err.Error())
		}
		d.steps[what.Meeting] = outcome
	}
	return outcome
}

// end returns when every process of the duty is gone.
func (d *duty) end() {
	d.ending.Do(func() {
		d.release()
		if s := d.begun(); s != nil {
			<-s.ended
		}
		d.hosting.Lock()
		defer d.hosting.Unlock()
		if d.servers != nil {
			if err := d.servers.Close(); err != nil {
				d.log.Warn("cannot end the servers", "run", d.run, "because", err)
			}
			d.servers = nil
		}
		d.log.Info("left", "run", d.run)
	})
}
