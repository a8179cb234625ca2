package analysis

import (
	"slices"
	"time"

	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

// byHost is the changes that a host makes to its own client.
const byHost = journal.ReplacesEntry | journal.StopsClient

type fault struct {
	began, ended journal.Event
	recovery     *float64
	// nth counts the faults of its kind that have landed, up to this one.
	nth int64
	cost
}

// faultLog keeps every fault's count, and the latest ones in full.
type faultLog struct {
	kept        []*fault
	active      map[int64]*fault
	hit, missed faultCounts
	firstMiss   journal.Event
	landed      map[string]int64
}

const faultsKept = 10_000

func (l *ledger) enterFault(u *upstream, e *journal.Event) {
	log := &l.faults
	if log.active == nil {
		log.active, log.hit, log.missed = map[int64]*fault{}, faultCounts{}, faultCounts{}
		log.landed = map[string]int64{}
	}
	// A foreign client may drop the calls of a session that it has learnt is dead.
	harsh := e.Effects.Has(journal.Disrupts) || l.Foreign && e.Effects.Has(journal.EndsSessions)
	if e.Kind == journal.FaultBegan {
		log.active[e.N] = &fault{began: *e}
		log.kept = append(log.kept[max(0, len(log.kept)+1-faultsKept):], log.active[e.N])
		u.healing.active++
		l.bookkeeper.faulted.openIf(l.bookkeeper.faulted.depth == 0 && e.Effects != journal.CancelsCalls, e.At)
		u.struck.openIf(harsh, e.At)
		return
	}
	f := log.active[e.N]
	if f == nil {
		return
	}
	delete(log.active, e.N)
	f.ended = *e
	u.healing.active--
	u.struck.closeIf(harsh, e.At)
	if e.Outcome == journal.Missed {
		log.missed[e.Effects]++
		if log.firstMiss.Kind == "" {
			log.firstMiss = *e
		}
	} else {
		log.hit[e.Effects]++
		log.landed[e.Fault]++
		f.nth = log.landed[e.Fault]
	}
	if e.Effects.Has(byHost) {
		for _, each := range l.upstreams {
			each.unsettled.add(f.began.At, e.At)
		}
	}
	if e.Outcome != journal.Missed && !l.final(e) {
		u.healing.begin(f, harsh)
	}
}

// final is true of a fault that nothing recovers from: a foreign subject that was told to stop does not come back.
func (l *ledger) final(e *journal.Event) bool { return l.Foreign && e.Effects.Has(journal.StopsClient) }

// faultCounts counts faults by what they do.
type faultCounts map[journal.Effects]int64

// with counts those that have any of the effects.
func (counts faultCounts) with(some journal.Effects) (n int64) {
	for effects, count := range counts {
		if effects.Has(some) {
			n += count
		}
	}
	return n
}

// under counts the faults in progress that have any of the effects.
func (log *faultLog) under(some journal.Effects) (n int) {
	for _, f := range log.active {
		if f.began.Effects.Has(some) {
			n++
		}
	}
	return n
}

// unjudged returns the verdict of a check whose faults never landed, and false if one did.
func (log *faultLog) unjudged(what string, effects journal.Effects) (results.Check, bool) {
	switch {
	case log.hit.with(effects) > 0:
		return results.Check{}, false
	case log.missed.with(effects) > 0:
		return inconclusive("every %s missed", what), true
	default:
		return skipped("no %s was scheduled", what), true
	}
}

func (log *faultLog) list(origin time.Duration) []results.Fault {
	list := []results.Fault{}
	for _, f := range log.kept {
		entry := results.Fault{Kind: f.began.Fault, Nth: f.nth, AtMS: millis(max(f.began.At-origin, 0)), RecoveryMS: f.recovery,
			Missed: f.ended.Outcome == journal.Missed, Detail: f.ended.Text,
			OutageMS: millis(f.outage), LostCalls: f.lostCalls, LostSessions: f.lostSessions}
		if f.ended.Kind != "" {
			entry.ForMS = millis(f.ended.At - f.began.At)
		}
		list = append(list, entry)
	}
	return list
}

func millis(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

// healing follows an upstream from the end of a fault until calls succeed again.
type healing struct {
	// active counts its faults in progress.
	active int
	// open holds the faults that not every user has recovered from, and since is when the last ended.
	open  []*fault
	since time.Duration
	harsh bool
	// firstOK is when the first call sent after since succeeded, or 0.
	firstOK time.Duration
	// trying holds, for each user who has called since and not yet succeeded, when they began.
	trying    map[int]time.Duration
	recovered map[int]bool
}

func (h *healing) begin(f *fault, harsh bool) {
	h.open = append(slices.DeleteFunc(h.open, func(f *fault) bool { return f.recovery != nil }), f)
	h.since, h.firstOK, h.harsh = f.ended.At, 0, h.harsh || harsh
	h.trying, h.recovered = map[int]time.Duration{}, map[int]bool{}
}

func (h *healing) attempt(c *call) {
	if _, known := h.trying[c.userIndex]; len(h.open) > 0 && !known && !h.recovered[c.userIndex] {
		h.trying[c.userIndex] = c.started
	}
}

// heal takes a successful call as proof of recovery from the faults that ended before it was sent.
func (l *ledger) heal(c *call) {
	h := &c.upstream.healing
	if slices.ContainsFunc(h.open, func(f *fault) bool { return f.recovery == nil && f.spares(c) }) {
		return
	}
	sent := max(c.sent.At, c.started)
	for _, f := range h.open {
		if f.recovery == nil && sent >= f.ended.At {
			f.recovery = new(millis(c.ended - f.ended.At))
		}
	}
	if len(h.open) == 0 || sent < h.since {
		return
	}
	if h.firstOK == 0 {
		h.firstOK = c.ended
	}
	h.recovered[c.userIndex] = true
	delete(h.trying, c.userIndex)
	if len(h.trying) == 0 {
		if h.harsh {
			c.upstream.unsettled.add(h.since, min(c.ended, h.since+l.bound(c.upstream)))
		}
		h.open, h.harsh = nil, false
	}
}

// bound is the time allowed for recovery. On stdio the client must also start the server.
func (l *ledger) bound(u *upstream) time.Duration { return l.RecoverWithin + 2*u.startup }

// calm is true when the upstream has no fault in progress and none to recover from.
func (u *upstream) calm() bool { return u.healing.active == 0 && len(u.healing.open) == 0 }

// noteCalm ends the time in which faults explain failures, once every upstream has recovered.
func (l *ledger) noteCalm() {
	calm := !slices.ContainsFunc(l.upstreams, func(u *upstream) bool { return !u.calm() })
	l.bookkeeper.faulted.closeIf(calm && l.bookkeeper.faulted.depth > 0, l.now)
}

// disturbed reports whether the upstream was struck, or the client still recovering, at any time in [from, to].
func (l *ledger) disturbed(u *upstream, from, to time.Duration) bool {
	h := &u.healing
	return u.struck.overlaps(from, to) || u.unsettled.overlaps(from, to) ||
		h.harsh && to >= h.since && from <= h.since+l.bound(u)
}
