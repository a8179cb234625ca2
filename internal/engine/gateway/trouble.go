package gateway

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/mcpquake/mcpquake/internal/engine/play"

	"github.com/mcpquake/mcpquake/analysis"
	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/internal/engine/bare"
	"github.com/mcpquake/mcpquake/results/journal"
)

// These probes ask how the subject takes a server that is in trouble.

func (p *prober) slowNeighbour(ctx context.Context) error {
	victim := len(p.taps) - 1
	held := p.taps[victim].Hold()
	return p.callNeighbours(ctx, victim, func() error { held.Lift(); return nil })
}

func (p *prober) frozenNeighbour(ctx context.Context) error {
	_, resume, err := p.servers.Servers[0].Process(ctx, p.taps[0]).Pause()
	if resume == nil {
		return err
	}
	return p.callNeighbours(ctx, 0, resume)
}

func (p *prober) deadNeighbour(ctx context.Context) error {
	victim := len(p.taps) - 1
	p.spent = true
	p.taps[victim].Down()
	// A subject that starts a server for each call has none to kill, and can now start none.
	if _, err := p.servers.Servers[victim].Process(ctx, p.taps[victim]).Kill(ctx); err != nil {
		return err
	}
	return p.callNeighbours(ctx, victim, func() error { return nil })
}

// callNeighbours keeps calling the victim too, to fill any queue and trip any breaker that the servers share.
func (p *prober) callNeighbours(ctx context.Context, victim int, release func() error) error {
	const rounds, apart, doomedEach = 6, 150 * time.Millisecond, 4
	doomed, giveUp := context.WithCancel(ctx)
	defer giveUp()
	var stuck, healthy sync.WaitGroup
	p.record(journal.Event{Kind: journal.Afflicted, Upstream: victim})
	healthy.Go(func() { p.newcomer(ctx, victim) })
	for range rounds {
		p.launch(doomed, &stuck, slices.Repeat([]call{{server: victim, within: time.Minute}}, doomedEach)...)
		play.Pause(ctx, apart)
		for server := range p.taps {
			if server != victim {
				p.launch(ctx, &healthy, call{server: server, within: min(p.Scenario.Timeout, p.patience/2+30*p.usual)})
			}
		}
	}
	healthy.Wait()
	p.record(journal.Event{Kind: journal.Released, Upstream: victim})
	err := release()
	if p.spent {
		giveUp()
	}
	defer time.AfterFunc(p.patience, giveUp).Stop()
	stuck.Wait()
	return err
}

// newcomer records what a host that starts now is told of the healthy servers.
func (p *prober) newcomer(ctx context.Context, victim int) {
	sent, answer := p.arrive(ctx, victim, p.takesNewcomers)
	e := journal.Event{Kind: journal.Probed, Outcome: answer.Outcome, Status: answer.Status, Text: answer.Text,
		Probe: &journal.Probe{For: neighbours, Step: journal.Trial, Sent: sent, Took: answer.Took, Code: answer.Code}}
	p.record(e)
}

// arrive lists the tools, with fresh as a new client. A list that lacks a healthy server is Errored.
func (p *prober) arrive(ctx context.Context, victim int, fresh bool) (sent string, answer bare.Answer) {
	line, sent := p.users[0], "tools/list"
	if fresh {
		line = p.front.Line(p.Revision, 0)
		defer line.Close()
	}
	ctx, cancel := context.WithTimeout(ctx, p.Scenario.Timeout)
	defer cancel()
	began := time.Now()
	tools, answer := line.Tools(ctx)
	answer.Took = time.Since(began)
	if err := p.lacking(described(tools), victim); answer.OK() && err != nil {
		answer.Outcome, answer.Text = journal.Errored, err.Error()
	}
	if answer.Unsent {
		sent = "a new client's handshake"
	}
	return sent, answer
}

// refusing answers with the status for a second, which is what the 429 asks a client to wait.
func refusing(status int) func(*prober, context.Context) error {
	return func(p *prober, ctx context.Context) error {
		defer p.taps[0].Reject(func() int { return status }).Lift()
		p.together(ctx, slices.Repeat([]call{{within: time.Second}}, 4)...)
		return nil
	}
}

// renewal has half of the calls meet the lost session together, and the rest come while it is renewed.
func (p *prober) renewal(ctx context.Context) error {
	const half, window = 25, 100 * time.Millisecond
	wire := p.taps[0]
	// On HTTP+SSE a session ends with its stream, and takes its calls with it.
	if p.Scenario.Upstreams[0].Transport == scenario.SSE || wire.Expire(true) == 0 {
		p.record(journal.Event{Kind: journal.ProbeSkipped, Text: "the subject held no session that could expire"})
		return nil
	}
	wire.Gather(window, nil)
	defer wire.Gather(0, nil)
	var running sync.WaitGroup
	p.launch(ctx, &running, p.forUsers(half, call{})...)
	for _, late := range p.forUsers(half, call{}) {
		play.Pause(ctx, 3*window/half)
		p.launch(ctx, &running, late)
	}
	running.Wait()
	return nil
}

// streams watches until the subject has been quiet for long enough to have backed off.
func (p *prober) streams(ctx context.Context) error {
	const quiet = 2 * time.Second
	if p.Scenario.Upstreams[0].Transport == scenario.SSE {
		return nil
	}
	ending, open := p.taps[0].EndStreams()
	defer ending.Lift()
	began := p.Observer.Now()
	until(ctx, analysis.StreamsWatched, func() bool {
		n, last := p.count(journal.Request, "GET")
		return open+n == 0 || n >= analysis.StreamsEnough*p.Scenario.Clients() || p.Observer.Now() > max(began, last)+quiet
	})
	return nil
}
