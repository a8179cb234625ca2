package explore

// This file follows up a history after which the server held more descriptors or children than before.

import (
	"context"
	"slices"
	"time"

	"github.com/mcpquake/mcpquake/internal/engine/play"
	"github.com/mcpquake/mcpquake/results/journal"
)

// playCounting plays the steps and calls end. It reports whether the process then holds more than after the first step.
func playCounting(run *play.Run, steps []play.Step, end func()) bool {
	run.Play(steps[0])
	process := run.Process()
	before, err := run.Holds(process)
	run.PlayAll(steps[1:]...)
	end()
	if err != nil {
		return false
	}
	after, err := run.Holds(process)
	return err == nil && (after.Descriptors > before.Descriptors || after.Children > before.Children)
}

// followUp cuts the history to the steps that leave something behind. One count proves nothing, so those are then repeated.
func (e *Explorer) followUp(ctx context.Context, h play.History) {
	const forCutting, short = 4 * time.Second, time.Second
	s := e.search
	h.Steps = slices.DeleteFunc(slices.Clone(h.Steps), s.unrepeatable)
	leaves := func(h play.History, _ bool) (Finding, bool) {
		run := e.Player.Rehearsal(ctx, h.Revision)
		more := playCounting(run, h.Steps, run.End)
		return Finding{History: run.Played()}, more
	}
	if len(h.Steps) < 2 || h.Steps[0].Do != journal.DoOpen {
		return
	}
	// A pool or a cache fills only once.
	found, again := leaves(h, false)
	if !again {
		return
	}
	h = cut(found, leaves, 1, time.Now().Add(forCutting)).History
	if _, lasts := s.foresee(h); lasts <= short {
		h.Steps = append(h.Steps, play.Step{Do: journal.DoRepeat})
		_, _ = e.Play(ctx, h) // a step that does not apply is simply left out
	}
}

// unrepeatable is true of a step that may leave what we cannot end, or that has no place in a round.
func (s *search) unrepeatable(step play.Step) bool {
	switch step.Do {
	case journal.DoOpen:
		return step.Name != ""
	case journal.DoDelete, journal.DoLeave:
		return !s.Several
	}
	return step.Do == journal.DoRest || step.Do == journal.DoUpset
}
