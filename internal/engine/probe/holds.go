package probe

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/mcpquake/mcpquake/analysis"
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
	set, err := upstream.Open(ctx, p.sc, upstream.Options{})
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
	return second, end, nil
}

func (p *prober) learnFrom(other *prober) {
	p.Met, p.revision, p.stateful = other.Met, other.Revisions[0], other.stateful
	p.survey, p.slow = other.survey, other.slow
	p.player.Tools, p.player.NoPing, p.player.Lag, p.player.Pass = other.player.Tools, other.player.NoPing, other.player.Lag, other.player.Pass
}

// hold begins what takes a long time and no work, beside the scenes. The caller must wait for it.
func (p *prober) hold(ctx context.Context) (wait func()) {
	const check = analysis.StreamsSurviveProxies
	if !p.wants(check) || p.overHTTP() != nil {
		p.untried(p.overHTTP(), check)
		return func() {}
	}
	holder, end, err := p.secondCopy(ctx)
	if err != nil {
		// The stream may then be cut by a restart, which leaves the check without a verdict.
		holder = &prober{Options: p.Options, Stage: p.Stage, sc: p.sc,
			player: &play.Player{Stage: guest{p.Stage}, Record: p.Record, Timeout: p.player.Timeout, Startup: p.player.Startup}}
		holder.learnFrom(p)
		end = holder.player.Close
	}
	var holding sync.WaitGroup
	holding.Go(func() {
		defer end()
		_, err := holder.player.Play(ctx, holder.history(do(journal.DoListen).Named("x"), play.Of("x", journal.DoHear).Lasting(quietFor)))
		p.untried(err, check)
	})
	return func() {
		p.Began(string(check))
		holding.Wait()
	}
}
