package probe

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/mcpquake/mcpquake/analysis"
	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/internal/engine/bare"
	"github.com/mcpquake/mcpquake/internal/engine/behind"
	"github.com/mcpquake/mcpquake/internal/engine/play"
	"github.com/mcpquake/mcpquake/results/journal"
)

// backendScene is one of the two things that are done behind a server. Each may take a minute, and spoil its copy.
type backendScene struct {
	checks []journal.Check
	play   func(behind.Stage, context.Context)
	// rests is true if the server is also watched at rest while a backend is down.
	rests bool
}

var backendScenes = []backendScene{{behind.OfFailures, behind.Stage.Failures, true}, {behind.OfSilence, behind.Stage.Silence, false}}

// failBackends begins those scenes, each on a further copy of the server. The caller must wait for them.
// If the server can run only once, that is when they are played, on the one copy.
func (p *prober) failBackends(ctx context.Context) (wait func()) {
	tools, calls, err := p.backendTools()
	if err != nil || !p.wants(behind.Checks...) && !p.wants(analysis.IdleIsQuiet) {
		p.untried(err, behind.Checks...)
		return func() {}
	}
	var playing sync.WaitGroup
	var later []backendScene
	for _, each := range backendScenes {
		if !p.wants(each.checks...) && (!each.rests || !p.wants(analysis.IdleIsQuiet)) {
			continue
		}
		second, end, err := p.secondCopy(ctx)
		if err != nil {
			later = append(later, each)
			continue
		}
		playing.Go(func() {
			defer end()
			second.playBehind(ctx, each, tools, calls, p.began)
		})
	}
	return func() {
		p.Began(string(behind.Checks[0]))
		for _, each := range later {
			p.playBehind(ctx, each, tools, calls, p.began)
			p.player.Fresh()
		}
		playing.Wait()
	}
}

// backendTools are the tools that work and may be called freely, or why none of them calls a backend that can be failed.
func (p *prober) backendTools() (tools []behind.Tool, calls map[string]play.Step, err error) {
	proxy := p.server.Behind
	switch {
	case p.ours() != nil:
		return nil, nil, p.ours()
	case proxy == nil && p.sc.StoodAside != "":
		return nil, nil, cannot{why: "mcpquake stood aside, since " + p.sc.StoodAside}
	case proxy == nil:
		return nil, nil, cannot{why: "mcpquake does not stand behind the server"}
	}
	calls, err = map[string]play.Step{}, cannot{why: "no call that worked was seen to go to a backend"}
	var round []string
	for _, entry := range p.survey.Working() {
		reach := proxy.Reach(entry.Name)
		switch {
		case !entry.IsTool() || destroys(entry):
		case p.survey.Gate.RoundUs(entry.Name):
			round = append(round, entry.Name)
			err = cannot{"the traffic of " + text.Line(entry.Name, 60) + " went round mcpquake's proxy", "write its backend's address as {backend:URL}"}
		case reach.Aside != "":
			err = cannot{why: "mcpquake stood aside for " + reach.Aside}
		case len(reach.Hosts) > 0 && !p.survey.Gate.Free(entry.Name):
			err = cannot{text.Line(entry.Name, 60) + " cannot be answered from memory, and the cap on real calls leaves it none", "name it with --tool"}
		case p.survey.Gate.Free(entry.Name):
			args := entry.Args
			// A cache would keep a repeat from the backend.
			if marked, ok := args.Marked(); ok && reach.Replayed {
				args = marked
			}
			step := stepOf(entry.Operation(args))
			calls[entry.Name] = step
			tools = append(tools, behind.Tool{Name: entry.Name, Writes: entry.Writes(), Hosts: reach.Hosts, Opaque: reach.Opaque,
				Shown: text.Line(p.Scrub(fmt.Sprintf("tools/call %s %s", step.Tool, step.Args)), 130)})
		}
	}
	if len(round) > 0 {
		p.Notes = append(p.Notes, "The traffic of "+text.Line(strings.Join(round, ", "), 200)+
			" went round mcpquake's proxy, so it keeps the cap on real calls. Write its backend's address as {backend:URL}.")
	}
	if !slices.ContainsFunc(tools, func(t behind.Tool) bool { return len(t.Hosts) > 0 }) {
		return nil, nil, err
	}
	return tools, calls, nil
}

// playBehind plays the scene on this prober's copy. No other check hears of it: what breaks there is the scene's to name.
func (p *prober) playBehind(ctx context.Context, scene backendScene, tools []behind.Tool, calls map[string]play.Step, began time.Time) {
	record := p.player.Record
	p.player.Record = func(journal.Event) {}
	defer func() { p.player.Record = record }()
	ctx, cancel := context.WithCancel(ctx)
	run := p.player.Begin(ctx, p.revision)
	defer run.End()
	defer cancel()
	if !run.Play(open).OK() {
		p.untried(run.Obstacle(), scene.checks...)
		return
	}
	a := &attempt{prober: p, run: run, ctx: run.Context()}
	process := a.run.Process()
	// However long the server took to start, some trials get their turn.
	scene.play(behind.Stage{Proxy: p.server.Behind, Tools: tools, Record: p.Record, Wants: p.wants, Scrub: p.Scrub,
		Until: time.Now().Add(max(time.Until(began.Add(p.sc.Budget*3/4)), p.sc.Budget/6)), Patient: p.sc.Budget >= behind.HostsGiveUp,
		Call:  func(ctx context.Context, tool string) (bare.Answer, error) { return a.callBehind(ctx, calls[tool]) },
		Ended: process.Exit, Rest: a.restBehind,
	}, ctx)
}

func (a *attempt) restBehind(words string) {
	if !a.wants(analysis.IdleIsQuiet) {
		return
	}
	if used, err := play.Rest(a.ctx, a.run.Process(), 3*time.Second, false); err == nil && a.ctx.Err() == nil {
		e := probed(analysis.IdleIsQuiet, journal.Aftermath, words, bare.Answer{Outcome: journal.OK, Took: used.Took})
		e.N, e.Probe.Bytes = int64(used.CPU), used.Written
		a.Record(e)
	}
}

var errCapped = errors.New("the cap on real calls left no answer for one of its requests")

// callBehind cancels the call when ctx ends, in both ways that a host has.
func (a *attempt) callBehind(ctx context.Context, step play.Step) (bare.Answer, error) {
	c, id := a.session(), bare.NextID()
	request := a.run.Request(step, play.Marker(id))
	request.ID = id
	end := a.server.Behind.Calling(step.Tool)
	answer := c.Do(ctx, request)
	if ctx.Err() != nil && (c.Revision != bare.Modern || !c.Streamable()) {
		telling, stop := context.WithTimeout(a.ctx, time.Second)
		defer stop()
		c.Notify(telling, "notifications/cancelled", bare.Object{"requestId": id})
	}
	if end().Refused {
		return answer, errCapped
	}
	return answer, nil
}
