package gateway

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/mcpquake/mcpquake/internal/engine/subject"
	"github.com/mcpquake/mcpquake/pool"
	"github.com/mcpquake/mcpquake/results/journal"
	"github.com/mcpquake/mcpquake/targets/reference"
)

// overhead sends the direct calls through the tap too, so that only the subject differs.
func (p *prober) overhead(ctx context.Context) error {
	const warmUp, pairs, lasts = 5, 200, 1500 * time.Millisecond
	server := p.behind[0]
	if server.Protocol == reference.ModernOnly {
		server.Protocol = ""
	}
	server.Env = append(slices.Clone(server.Env), p.servers.Keeper.Marker(subject.Owner))
	clients, users, err := p.connect(server, 1, pool.Handlers{})
	if err != nil {
		return err
	}
	defer leave(clients)
	repeat := func(most int, within time.Duration) bool {
		for began := time.Now(); most > 0 && time.Since(began) < within; most-- {
			if p.call(ctx, call{direct: users[0]}) != nil || p.call(ctx, call{}) != nil {
				return false
			}
		}
		return true
	}
	p.begin(journal.ProbeInterval, journal.Cancelled)
	if repeat(warmUp, lasts/3) {
		p.begin(journal.ProbeOverhead, "")
		repeat(pairs, lasts)
	}
	return nil
}

// depth doubles the calls in flight until the subject refuses one or keeps one back. No timing of a tool is involved.
func (p *prober) depth(ctx context.Context) error {
	const first, mostAtOnce, mostCalls, mostProcesses, lasts = 8, 64, 1024, 16, 3 * time.Second
	ctx, cancel := context.WithCancel(ctx)
	held := p.taps[0].Hold()
	var running sync.WaitGroup
	quiet := time.Second + 8*p.usual
	for sent, began := 0, time.Now(); sent < min(mostCalls, p.MostCalls) && time.Since(began) < lasts; {
		more := min(max(sent, first), mostAtOnce)
		p.launch(ctx, &running, slices.Repeat([]call{{within: time.Minute}}, more)...)
		sent += more
		var arrived, refused int
		launched := p.Observer.Now()
		until(ctx, 2*p.patience, func() bool {
			var lastArrival, lastRefusal time.Duration
			arrived, lastArrival = p.count(journal.Request, toolsCall)
			refused, lastRefusal = p.count(journal.CallEnded, "")
			return arrived+refused >= sent || p.Observer.Now() > max(launched, lastArrival, lastRefusal)+quiet
		})
		if spawned, _ := p.count(journal.Spawned, ""); arrived < sent || refused > 0 || spawned >= mostProcesses {
			break
		}
	}
	p.record(journal.Event{Kind: journal.Released})
	held.Lift()
	defer time.AfterFunc(p.patience, cancel).Stop()
	running.Wait()
	cancel()
	return nil
}
