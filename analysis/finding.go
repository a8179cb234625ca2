package analysis

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

// finding is a check's violations.
type finding struct {
	// violations are those that no stall can undo.
	violations
	// slow are those that rest on timing. A stall is known only once it is over, so they stay open to doubt.
	slow []slowViolations
	// doubt is the first that a stall explained.
	doubt string
}

// violations is a count, and the first in full.
type violations struct {
	count    int64
	at       time.Duration
	first    string
	evidence []string
}

type slowViolations struct {
	violations
	window
}

// window is the time in which something should have happened, and how much of it stalls may take before they explain why it did not.
type window struct {
	span
	spare time.Duration
}

const (
	// backlog is how far back a machine that was mostly stalled still has work queued up.
	backlog = 10 * time.Second
	// slowKept bounds the windows that stay open to doubt. An older one stands.
	slowKept = 256
)

// windowOf lets stalls take a quarter of the time.
func windowOf(from, to time.Duration) window { return window{span{from, to}, (to - from) / 4} }

// starved reports whether the stalls so far explain why something did not happen in [from, to].
func (l *ledger) starved(from, to time.Duration) bool {
	return windowOf(from, to).explainedBy(&l.stalls)
}

// explainedBy is the one rule for stalls.
func (w window) explainedBy(stalls *spans) bool {
	return stalls.within(w.from, w.to) > w.spare || stalls.within(w.from-backlog, w.to) > max(w.spare, (w.to-w.from+backlog)/2)
}

// like is true of windows so close that the same stalls explain both.
func (w window) like(other window) bool {
	return max((w.from-other.from).Abs(), (w.to-other.to).Abs()) <= (w.to-w.from)/8
}

func (f *finding) stands() bool { return f.count > 0 || len(f.slow) > 0 }

func (f *finding) add(l *ledger, what string, events []journal.Event) {
	if f.count == 0 {
		f.violations = f.begin(l, what, events)
	} else {
		f.count++
	}
}

func (f *finding) begin(l *ledger, what string, events []journal.Event) violations {
	if !f.stands() {
		l.violations++
	}
	return violations{1, l.now, what, l.around(events)}
}

func (f *finding) addSlow(l *ledger, w window, what string, events []journal.Event) {
	switch n := len(f.slow); {
	case w.explainedBy(&l.stalls):
		f.doubt = cmp.Or(f.doubt, what)
	case n > 0 && f.slow[n-1].like(w):
		f.slow[n-1].count++
	default:
		if n == slowKept {
			f.violations = f.join(f.slow[0].violations)
			f.slow = slices.Delete(f.slow, 0, 1)
		}
		f.slow = append(f.slow, slowViolations{f.begin(l, what, events), w})
	}
}

// reconsider takes back the violations that the stalls now explain.
func (f *finding) reconsider(stalls *spans) {
	f.slow = slices.DeleteFunc(f.slow, func(v slowViolations) bool {
		if !v.explainedBy(stalls) {
			return false
		}
		f.doubt = cmp.Or(f.doubt, v.first)
		return true
	})
}

// join counts both, and words the earlier.
func (v violations) join(other violations) violations {
	if v.count == 0 || other.at < v.at {
		v, other = other, v
	}
	v.count += other.count
	return v
}

func (f *finding) verdict(verdict results.Verdict) results.Check {
	all := f.violations
	for _, v := range f.slow {
		all = all.join(v.violations)
	}
	if all.count > 1 {
		all.first += fmt.Sprintf(" (and %s more)", text.Number(all.count-1))
	}
	return results.Check{Verdict: verdict, Summary: all.first, Evidence: all.evidence}
}
