package explore

import (
	"context"
	"reflect"
	"slices"
	"time"

	"github.com/mcpquake/mcpquake/analysis"
	"github.com/mcpquake/mcpquake/internal/engine/play"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

const (
	// tries is how often a history is played to see whether it repeats.
	tries = 3
	// short is the most steps that make a good story.
	short = 8
	// A failure, and a warning that is short already, get this long to be shrunk.
	forFailure, forWarning = 20 * time.Second, 4 * time.Second
)

// trial plays a history out of the journal's sight, and returns the finding if it shows again.
type trial func(h play.History, fresh bool) (Finding, bool)

func (e *Explorer) shrink(ctx context.Context, original Finding) Finding {
	// A request that hangs would make each try last the user's whole timeout, so only the first gets that.
	patience := 2*time.Second + 10*e.Player.Lag
	for _, step := range original.Steps {
		patience += time.Duration(max(step.Times, 1))*time.Duration(step.Usual) + time.Duration(step.Fill)*time.Microsecond
		if step.Do == journal.DoStall {
			patience += 2 * time.Duration(step.For)
		}
	}
	timeout := e.Player.Timeout
	try := func(h play.History, fresh bool) (Finding, bool) {
		// A crash may come from a timer that an earlier try has set.
		if e.Restartable && (fresh || original.Check.Name == string(analysis.ServerStaysUp)) {
			e.Player.Fresh()
		}
		run := e.Player.Rehearse(ctx, h, timeout)
		timeout = patience
		found, shows := e.shows(run, original.Check)
		return found, shows && ctx.Err() == nil
	}
	length := forWarning
	if original.Check.Verdict == results.Fail || len(original.Steps) > short {
		length = forFailure
	}
	found := shortest(original, try, time.Now().Add(length))
	found.Story.Fresh = e.Restartable
	return found
}

// past is a history that has been played.
type past struct {
	play.History
	ended time.Time
}

// traceBack looks for the cause of a crash that its own history does not repeat: a timer that one of the last few has set.
func (e *Explorer) traceBack(ctx context.Context, crash Finding, at time.Time) Finding {
	const furthest, margin = 6 * time.Second, time.Second
	deadline := time.Now().Add(forFailure)
	for _, earlier := range slices.Backward(e.recent) {
		if !e.Restartable || at.Sub(earlier.ended) > furthest || time.Now().After(deadline) {
			break
		}
		h := earlier.History
		h.Steps = append(slices.Clip(h.Steps), play.Idle(at.Sub(earlier.ended)+margin))
		e.Player.Fresh()
		run := e.Player.Rehearse(ctx, h, e.Player.Timeout)
		if found, shows := e.shows(run, crash.Check); shows && ctx.Err() == nil {
			return e.shrink(ctx, found)
		}
	}
	return crash
}

// shows returns the finding of a history in which the check is as grave as it was.
func (e *Explorer) shows(run *play.Run, check results.Check) (Finding, bool) {
	checks := e.judge(run)
	i := slices.IndexFunc(checks, func(c results.Check) bool { return c.Name == check.Name && !graver(check, c) })
	if i < 0 {
		return Finding{}, false
	}
	return findingOf(checks[i], run), true
}

// shortest cuts a history down on whatever process is at hand, and then tries what is left on fresh ones.
func shortest(original Finding, try trial, deadline time.Time) Finding {
	confirmed := confirm(original, try, func(f Finding) bool { return f.Story.Repeats > 0 })
	if confirmed.Story.Repeats == 0 {
		return confirmed
	}
	// Each try at a race is worth less.
	best := cut(confirmed, try, confirmed.Story.Tries, deadline)
	enough := func(f Finding) bool { return f.Story.Repeats > 0 && time.Now().After(deadline) }
	if reflect.DeepEqual(best.Steps, confirmed.Steps) {
		return confirm(confirmed, try, enough)
	}
	best = confirm(best, try, enough)
	// A step or two more is worth it if the finding then shows every time.
	if best.Story.Repeats == best.Story.Tries || best.Story.Repeats > 0 && len(confirmed.Steps) > short {
		return best
	}
	return confirmed
}

// cut leaves out ever shorter stretches, and gives each shorter history so many chances to show the finding.
func cut(best Finding, try trial, chances int, deadline time.Time) Finding {
	for size := max(len(best.Steps)/2, 1); time.Now().Before(deadline); size = (size + 1) / 2 {
		before := len(best.Steps)
		// The first step opens the first session, and stays.
		for end := len(best.Steps); end > 1 && time.Now().Before(deadline); end = min(end-size, len(best.Steps)) {
			shorter := play.History{Revision: best.Revision, Steps: without(best.Steps, max(end-size, 1), end)}
			if len(shorter.Steps) == len(best.Steps) {
				continue
			}
			for range chances {
				if found, shows := try(shorter, false); shows {
					best = found
					break
				}
			}
		}
		if size == 1 && (len(best.Steps) == before || len(best.Steps) <= 3) {
			break
		}
	}
	// A story must not tell of an odd client, if any client will do.
	for i, step := range best.Steps {
		if step.Do != journal.DoOpen || step.Manner == "" {
			continue
		}
		plainer := play.History{Revision: best.Revision, Steps: slices.Clone(best.Steps)}
		plainer.Steps[i].Manner = ""
		if found, shows := try(plainer, false); shows && len(found.Steps) == len(best.Steps) {
			best = found
		}
	}
	return best
}

// without keeps a wait that later steps rest on, since the history would become a race. It goes when its request does.
func without(steps []play.Step, from, to int) []play.Step {
	waits := slices.DeleteFunc(slices.Clone(steps[from:to]), func(step play.Step) bool { return step.Do != journal.DoAwait || to == len(steps) })
	return slices.Concat(steps[:from], waits, steps[to:])
}

// confirm plays a history on fresh servers, until that is enough or has been done often enough.
func confirm(f Finding, try trial, enough func(Finding) bool) Finding {
	for f.Story.Tries < tries && !enough(f) {
		f.Story.Tries++
		if again, shows := try(f.History, true); shows {
			f.Story.Repeats++
			f.Story.Turns = again.Story.Turns
		}
	}
	return f
}
