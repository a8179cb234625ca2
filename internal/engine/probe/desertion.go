package probe

// This file waits for the timers that clients leave behind, such as a keep-alive or the timeout of a question.

import (
	"context"
	"slices"

	"github.com/mcpquake/mcpquake/internal/engine/explore"
	"github.com/mcpquake/mcpquake/internal/engine/play"
	"github.com/mcpquake/mcpquake/results/journal"
)

// desertion has clients go in each way, and then waits a minute. It is nil if that is not for this audit.
func (p *prober) desertion() (all steps) {
	if p.server.Stdio() || !p.player.Newcomer || len(p.sc.Only) > 0 {
		return nil
	}
	call, err := p.slowest()
	if err != nil {
		call = list
	}
	listen, leave, end := do(journal.DoListen), do(journal.DoLeave), do(journal.DoDelete)
	// A subscription or a level of logging may have a timer too.
	return slices.Concat(steps{open, listen}, p.repertoire().Requests, steps{
		call.Named("x"), into(call, 4), leave,
		open.At("b"), listen.At("b"), call.At("b").Named("y"), into(call, 4), end.At("b"),
		open.At("c").In(journal.Capable), leave.At("c"),
		open.At("d").In(journal.Capable), end.At("d"),
		play.Idle(held),
	})
}

// desert plays it on a further copy, where nothing else can be the cause, and no DELETE or restart clears the timers.
func (p *prober) desert(ctx context.Context, explorer *explore.Explorer, desertion steps) {
	third, end, err := p.secondCopy(ctx)
	if err != nil {
		return
	}
	defer end()
	third.player.Newcomer = true
	run := third.player.Begin(ctx, third.revision)
	run.PlayAll(desertion...)
	explorer.Keep(run)
}
