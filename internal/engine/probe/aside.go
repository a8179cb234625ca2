package probe

import (
	"context"
	"slices"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/internal/engine/bare"
	"github.com/mcpquake/mcpquake/internal/engine/play"
	"github.com/mcpquake/mcpquake/internal/engine/survey"
	"github.com/mcpquake/mcpquake/internal/engine/upstream"
	"github.com/mcpquake/mcpquake/results/journal"
	"github.com/mcpquake/mcpquake/targets/backend"
)

// Hindrance says that the server works without our proxy and not with it, and how. The audit is to be made again without.
type Hindrance string

func (h Hindrance) Error() string { return string(h) }

// hindrance tries, on a copy with nothing behind it, what has failed with the proxy there: the list, or one call.
func (p *prober) hindrance(ctx context.Context) error {
	if p.server.Behind == nil {
		return nil
	}
	_, backends := upstream.WithBackends(ctx)
	unlisted, suspect := len(p.player.Tools) == 0 && len(backends.List()) > 0, p.suspect()
	if !unlisted && suspect == nil {
		return nil
	}
	plain, without := *p, *p.sc
	without.Backends, plain.sc = "", &without
	plain.Record = func(journal.Event) {}
	second, end, err := plain.secondCopy(ctx)
	if err != nil {
		return nil
	}
	defer end()
	second.player.Pass = nil
	run := second.player.Begin(ctx, second.revision)
	defer run.End()
	switch {
	case !run.Play(open).OK():
	case unlisted && run.Do(run.Session(play.First), bare.Request{Method: "tools/list"}).Result.Get("tools.#").Int() > 0:
		return Hindrance("the server lists its tools without its proxy, and not with it")
	case !unlisted && run.Play(stepOf(suspect.Operation(suspect.Args))).OK():
		return Hindrance(text.Line(suspect.Name, 60) + " works without its proxy, and fails through it")
	}
	return nil
}

// suspect is a tool that reads, may have failed because of the proxy, and has a real call left. Once any call has worked through it, there is none.
func (p *prober) suspect() *survey.Entry {
	proxy := p.server.Behind
	if p.survey == nil || proxy.Spent() || slices.ContainsFunc(p.survey.Working(), func(e *survey.Entry) bool { return len(proxy.Reach(e.Name).Hosts) > 0 }) {
		return nil
	}
	for _, e := range p.survey.Entries {
		reach := proxy.Reach(e.Name)
		outward := len(reach.Hosts) > 0 || e.OpenWorld || len(p.survey.Working()) == 0
		if e.IsTool() && e.Tries > 0 && !e.Works && !e.Writes() && outward && reach.Real < backend.CallsOfTool && !p.survey.Gate.RoundUs(e.Name) {
			return e
		}
	}
	return nil
}
