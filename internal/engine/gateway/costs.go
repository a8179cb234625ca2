package gateway

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/mcpquake/mcpquake/analysis/leak"
	"github.com/mcpquake/mcpquake/internal/engine/leftover"
	"github.com/mcpquake/mcpquake/targets"

	"github.com/mcpquake/mcpquake/internal/engine/bare"
	"github.com/mcpquake/mcpquake/internal/mcpwire"
	"github.com/mcpquake/mcpquake/results/journal"
)

// overhead sends the direct calls through the tap too, so that only the subject differs.
func (p *prober) overhead(ctx context.Context) error {
	const warmUp, pairs, lasts = 5, 200, 1500 * time.Millisecond
	server := p.behind[0]
	behind, err := p.enter(server)
	if err != nil {
		return err
	}
	revision := mcpwire.NewestSession
	if strings.HasPrefix(server.Protocol, bare.Modern) && !server.SSE {
		revision = bare.Modern
	}
	direct := behind.Line(revision, 0)
	defer direct.Close()
	repeat := func(most int, within time.Duration) bool {
		for began := time.Now(); most > 0 && time.Since(began) < within; most-- {
			if p.call(ctx, call{direct: direct}) != nil || p.call(ctx, call{}) != nil {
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

// large asks for replies that a subject would feel if it kept them.
func (p *prober) large(ctx context.Context) error {
	request := bare.Request{Method: toolsCall, Params: arguments{"name": p.toolName(0, "bytes"), "arguments": arguments{"n": journal.LargeReply}}}
	leftover.Measurement{
		Do: leftover.Each(func(int) bool {
			ctx, cancel := context.WithTimeout(ctx, p.patience)
			defer cancel()
			return p.users[0].Do(ctx, request).OK()
		}),
		Read: func() (targets.Usage, error) { return targets.Measure(p.subject.PID()) },
		For:  6 * time.Second, Longer: 20 * time.Second,
		Record: func(held leak.Held) {
			p.record(journal.Event{Kind: journal.Probed, N: held.N, Probe: &journal.Probe{Bytes: held.Bytes}})
		},
	}.Take(ctx)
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
