package play

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/mcpquake/mcpquake/internal/engine/bare"
	"github.com/mcpquake/mcpquake/results/journal"
	"github.com/mcpquake/mcpquake/targets"
)

// repeat plays all the steps so far again and again, tidying up after each round, and counts what the server is left holding.
// The rounds are not recorded: the first has been.
func (r *Run) repeat(m *move) {
	// Pools and caches fill in the first rounds, and what is let go may take a few seconds to close.
	const warmUp, patience = 2, 5 * time.Second
	process, round := r.Process(), slices.Clone(r.Steps[:len(r.Steps)-1])
	if process == nil || slices.ContainsFunc(round, func(step Step) bool { return step.Do == journal.DoRepeat }) {
		r.skip(m, ErrNotOurs)
		return
	}
	r.begin(m, fmt.Sprintf("all of that %d more times, each time ending every session, call and stream", warmUp+journal.Rounds))
	r.muted = true
	var before, now targets.Usage
	var err error
	for i := 0; i < warmUp+journal.Rounds && err == nil && !r.halted.Load(); i++ {
		if i == warmUp {
			before, err = r.Holds(process)
		}
		r.playRound(round, i)
	}
	r.muted = false
	gained := func() int64 { return max(now.Descriptors-before.Descriptors, now.Children-before.Children) }
	for began := time.Now(); err == nil && r.ctx.Err() == nil; Pause(r.ctx, Settle) {
		now, err = r.Holds(process)
		if gained() < journal.Rounds || time.Since(began) > patience {
			break
		}
	}
	answer := bare.Answer{Outcome: journal.OK, Took: time.Since(m.began)}
	if err != nil || r.halted.Load() || before.Descriptors == 0 {
		answer.Outcome, r.obstacle = journal.Missed, cmp.Or(r.obstacle, err, errors.New("the server's descriptors could not be counted"))
	}
	r.finish(m, answer, func(e *journal.Event) {
		e.Probe.Descriptors, e.Probe.Children = now.Descriptors-before.Descriptors, now.Children-before.Children
	})
}

// playRound gives each round sessions of its own, if the server takes several.
func (r *Run) playRound(steps []Step, round int) {
	first, suffix := len(r.moves), fmt.Sprint("-", round)
	for _, step := range steps {
		if r.Newcomer {
			step.On = step.Session() + suffix
		}
		if step.Name != "" {
			step.Name += suffix
		}
		if step.Of != "" {
			step.Of += suffix
		}
		if r.Newcomer || step.Do != journal.DoOpen {
			r.play(step)
		}
	}
	for _, m := range r.moves[first:] {
		m.cancelled = m.cancelled || m.id != 0 && m.session.over
		r.awaitMove(m)
		m.hangUp()
	}
	for _, m := range r.moves[first:] {
		if m.Do == journal.DoOpen && m.session != nil {
			<-m.session.opened
			r.release(m.session)
		}
	}
	// They are no part of the history.
	r.moves = r.moves[:first]
}

// Holds is what a process holds, but for our own idle connections. It may be asked after the history's end.
func (r *Run) Holds(process *targets.Process) (targets.Usage, error) {
	if process == nil {
		return targets.Usage{}, ErrNotOurs
	}
	if stage, closes := r.Stage.(interface{ Close() }); closes {
		stage.Close()
	}
	Pause(r.parent, Settle/10)
	return targets.Measure(process.PID())
}
