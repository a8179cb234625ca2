package probe

// This file has what differs when the server is the front of a gateway.

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"github.com/mcpquake/mcpquake/analysis"
	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/internal/engine/play"
	"github.com/mcpquake/mcpquake/results/journal"
)

// keepOurTools waits until the built-in server's tools are listed, and leaves no other to be called.
func (a *attempt) keepOurTools() error {
	ctx, cancel := context.WithTimeout(a.ctx, a.Set.Startup())
	defer cancel()
	for a.sc.Mix = a.Set.Gateway().Calls(a.player.Tools); len(a.sc.Mix) == 0; a.sc.Mix = a.Set.Gateway().Calls(a.player.Tools) {
		if ctx.Err() != nil {
			return errors.New("it does not list the built-in server's tools")
		}
		a.pause(100 * time.Millisecond)
		a.player.Tools, _ = a.session().List(ctx, "tools")
	}
	a.long = stepOf(a.Set.Gateway().Silent(a.player.Tools, held))
	a.long.Manner, a.long.Usual = journal.Long, play.Duration(held)
	a.player.Tools = slices.DeleteFunc(a.player.Tools, func(tool gjson.Result) bool {
		return !slices.ContainsFunc(a.sc.Mix, func(op scenario.Operation) bool { return op.Tool == tool.Get("name").Str })
	})
	return nil
}

// callInTurn does as a client does that relies on what its last call left in the session.
func callInTurn(p *prober) (steps, error) {
	switch behind := p.Set.Gateway(); {
	case behind == nil:
		return nil, errSilently
	case behind.PerCall():
		return nil, cannot{why: "the subject promises a session for each call"}
	}
	p.untried(cannot{why: "the front, or the server behind it, has no sessions"}, analysis.KeepsSessionState)
	call, err := p.pick(quick)
	return slices.Repeat(steps{call}, 4), err
}

// outstay has clients come and go before a server that, like many, must be signalled to end.
func outstay(p *prober) (steps, error) {
	if behind := p.Set.Gateway(); behind == nil || !behind.Spawns() || !p.player.Newcomer {
		return nil, errSilently
	}
	return steps{{Do: journal.DoUpset, Method: journal.Linger}, p.request(), do(journal.DoRepeat)}, nil
}

// underFaults is the part of the budget that searchUnderFaults gets.
const underFaults = 9

// searchUnderFaults plays histories in which the server behind the gateway fails too. That would cut what the holds hold, so it follows them.
func (p *prober) searchUnderFaults(ctx context.Context) {
	behind := p.Set.Gateway()
	if behind == nil || len(behind.Upsets()) == 0 || !p.wants(searched...) || ctx.Err() != nil {
		return
	}
	p.Began("histories with faults behind it")
	defer p.credit()
	repertoire := p.repertoire()
	repertoire.Upsets = behind.Upsets()
	p.explorer.Search(ctx, repertoire, uint64(p.sc.Seed)+1, p.sc.Budget/underFaults)
}
