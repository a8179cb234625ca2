package probe

// This file has what differs when the server is the front of a gateway.

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/mcpquake/mcpquake/internal/engine/play"

	"github.com/tidwall/gjson"

	"github.com/mcpquake/mcpquake/internal/config/scenario"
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
	p.explorer.Search(ctx, repertoire, uint64(p.sc.Seed)+1, p.sc.Budget/9)
}
