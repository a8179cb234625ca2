package probe

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/mcpquake/mcpquake/analysis"
	"github.com/mcpquake/mcpquake/internal/engine/bare"
	"github.com/mcpquake/mcpquake/internal/engine/explore"
	"github.com/mcpquake/mcpquake/internal/engine/play"
	"github.com/mcpquake/mcpquake/internal/engine/upstream"
	"github.com/mcpquake/mcpquake/results/journal"
)

// quietFor is a little over the 30 s at which some servers send their keep-alives.
const quietFor = 31 * time.Second

// secondCopy starts the server once more, and opens a session on it, for what must not be disturbed for a long time.
// The prober that it returns may be used beside this one. The caller calls end.
func (p *prober) secondCopy(ctx context.Context) (second *prober, end func(), err error) {
	if err := p.ours(); err != nil {
		return nil, nil, err
	}
	set, err := upstream.Open(ctx, p.sc, upstream.Options{Gateway: p.Set.Gateway()})
	if err != nil {
		return nil, nil, fmt.Errorf("a second copy of the server did not start: %w", err)
	}
	set.Servers[0].Spec.Transport = p.server.Spec.Transport
	opts := p.Options
	opts.Set, opts.Began = set, func(string) {}
	opts.Record = func(e journal.Event) {
		e.Text = set.Secrets.Scrub(e.Text)
		p.Record(e)
	}
	second, err = newProber(opts)
	end = func() {
		second.close()
		_ = set.Close() // the watchdog ends whatever this leaves
	}
	if err == nil {
		second.learnFrom(p)
		_, _, err = second.player.Meet(ctx, second.revision)
	}
	if err != nil {
		end()
		return nil, nil, set.Scrubbed(fmt.Errorf("a second copy of the server did not start: %w", err))
	}
	if watch := second.server.Eyes().Watch; watch != nil && p.survey != nil {
		watch(p.survey.Gate.Strayed)
	}
	return second, end, nil
}

func (p *prober) learnFrom(other *prober) {
	p.Met, p.revision, p.stateful = other.Met, other.Revisions[0], other.stateful
	p.survey, p.slow = other.survey, other.slow
	p.player.Tools, p.player.NoPing, p.player.Lag, p.player.Pass = other.player.Tools, other.player.NoPing, other.player.Lag, other.player.Pass
}

// hold begins what takes a long time and no work, beside the scenes. The caller must wait for it.
// apart is true if it cannot be disturbed, since it has a server of its own.
func (p *prober) hold(ctx context.Context) (wait func(), apart bool) {
	const stream, minute, rest = analysis.StreamsSurviveProxies, analysis.LongCallSurvives, analysis.IdleIsQuiet
	obstacles := map[journal.Check]error{stream: p.overHTTP(), rest: p.ours()}
	if p.sc.Budget < held+held/4 || len(p.sc.Only) == 0 && p.left() < held {
		obstacles[minute] = cannot{"the budget has no room left for a minute", "raise --budget"}
	}
	wanted := func(check journal.Check) bool { return p.wants(check) && obstacles[check] == nil && !p.NoScenes }
	holder, end, apart := p, func() {}, true
	if wanted(stream) || wanted(minute) || wanted(rest) {
		var err error
		if holder, end, err = p.secondCopy(ctx); err != nil {
			holder, end = p.visitor()
			apart = false
			obstacles[rest] = cmp.Or(obstacles[rest], err)
			// Our own restarts would cut what is held on the first copy.
			if p.ours() == nil {
				obstacles[minute] = cmp.Or(obstacles[minute], err)
			}
		}
	}
	for _, check := range checks(stream, minute, rest) {
		p.untried(obstacles[check], check)
	}
	if !wanted(stream) && !wanted(minute) && !wanted(rest) {
		end()
		return func() {}, true
	}
	var holding, deserted sync.WaitGroup
	if desertion := p.desertion(); apart && wanted(minute) && desertion != nil {
		deserted.Go(func() { holder.desert(ctx, p.explorer, desertion) })
	}
	holding.Go(func() {
		defer end()
		defer deserted.Wait()
		holder.keepStill(ctx, p.explorer, p.long, wanted)
	})
	return func() {
		p.Began("holding")
		holding.Wait()
	}, apart
}

// visitor is a prober that may be used beside this one, on the same server.
func (p *prober) visitor() (visitor *prober, end func()) {
	visitor = &prober{Options: p.Options, Stage: p.Stage, sc: p.sc,
		player: &play.Player{Stage: guest{p.Stage}, Record: p.Record, Timeout: p.player.Timeout, Startup: p.player.Startup}}
	visitor.learnFrom(p)
	return visitor, visitor.player.Close
}

// keepStill holds a stream and a silent call on one session, for as long as the checks that are wanted need.
func (p *prober) keepStill(ctx context.Context, explorer *explore.Explorer, long play.Step, wanted func(journal.Check) bool) {
	run, began := p.player.Begin(ctx, p.revision), time.Now()
	defer explorer.Keep(run, analysis.StreamsSurviveProxies, analysis.LongCallSurvives, analysis.IdleIsQuiet)
	idleUntil := func(age time.Duration) {
		if left := time.Until(began.Add(age)); left > 0 {
			run.Play(play.Idle(left))
		}
	}
	minute := wanted(analysis.LongCallSurvives)
	if !run.Play(open).OK() {
		p.untried(run.Obstacle(), analysis.StreamsSurviveProxies, analysis.LongCallSurvives, analysis.IdleIsQuiet)
		return
	}
	listen := do(journal.DoListen).Named("x")
	var opened bare.Answer
	if p.overHTTP() == nil {
		opened = run.Play(listen)
		// What a mere stream has broken is not the minute's doing, and the other histories name it.
		if run.Do(run.Session(play.First), run.Light()).Outcome == journal.TimedOut {
			p.untried(cannot{why: "it stopped answering as soon as a stream was asked for"}, analysis.StreamsSurviveProxies, analysis.LongCallSurvives)
			run.Stop()
			return
		}
	}
	if minute && long.Do != "" {
		run.Play(long.Named("y"))
	}
	// Its headers may come only with a first event, or never.
	if opened.Outcome == journal.Cancelled && wanted(analysis.StreamsSurviveProxies) {
		opened = run.Play(listen.Lasting(min(quietFor, p.sc.Budget/2)))
	}
	listening := opened.OK()
	if !listening {
		p.untried(run.Obstacle(), analysis.StreamsSurviveProxies)
	}
	// Headers that came late came with an event, which leaves no quiet to time.
	if listening && opened.Took < quietFor/6 && wanted(analysis.StreamsSurviveProxies) {
		run.Play(play.Of("x", journal.DoHear).Lasting(min(quietFor, p.sc.Budget/2)))
	}
	if wanted(analysis.IdleIsQuiet) {
		// A process goes on compiling and collecting for a while after it starts.
		idleUntil(min(3*time.Second, p.sc.Budget/6))
		if run.Play(do(journal.DoRest).In(journal.Long).Lasting(min(8*time.Second, p.sc.Budget/3))).Outcome == journal.Missed {
			p.untried(cannot{why: "the CPU time of the server cannot be read"}, analysis.IdleIsQuiet)
		}
	}
	if !minute {
		return
	}
	if listening {
		run.Play(play.Of("x", journal.DoHear).In(journal.Long).Lasting(held))
	}
	run.Play(play.Idle(max(time.Until(began.Add(held)), 0)).In(journal.Long))
}
