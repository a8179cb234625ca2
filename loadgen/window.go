package loadgen

import "time"

// window is the steady part of a run: from the end of its Ramp stages to the end of its schedule.
// A run with no such stage has one that is always open.
type window struct{ from, until time.Duration }

func windowOf(stages []Stage) window {
	if len(stages) > 0 && stages[0].Ramp {
		return window{never, never}
	}
	return window{0, never}
}

// enter opens the window, or keeps it open, for a stage that is about to begin.
func (r *run) enter(s span) {
	if s.Ramp || !r.Stages[0].Ramp {
		return
	}
	r.recorder.edit(func(t *Totals) {
		w := &r.recorder.window
		w.from, w.until = min(w.from, s.from), s.until
		t.Window = w.until - w.from
	})
}

func (w window) holds(at time.Duration) bool { return at >= w.from && at < w.until }

// meets is true of a call that was under way in the window, so that one which is stuck through it counts.
func (w window) meets(s sample) bool { return s.ended >= w.from && s.due < w.until }
