package analysis

import (
	"slices"
	"time"

	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

// The faults that several checks are about.
var (
	sessionEnding = []string{"kill", "restart", "flap", "upgrade", "expire-session", "fail-handshake"}
	// callCutting always takes calls in flight with it; a restart may let them finish.
	callCutting = []string{"kill", "flap", "reset", "blackhole"}
	// gentle leaves every call able to succeed.
	gentle = []string{"latency", "cancel", "rotate-token", "expire-token", "expire-session", "reconfigure", "shutdown"}
)

type fault struct {
	began, ended journal.Event
	recovery     *float64
}

// faultLog keeps every fault's count, and the latest ones in full.
type faultLog struct {
	kept        []*fault
	active      map[int64]*fault
	hit, missed map[string]int64
	firstMiss   journal.Event
}

const faultsKept = 10_000

func (l *ledger) enterFault(u *upstream, e *journal.Event) {
	log := &l.faults
	if log.active == nil {
		log.active, log.hit, log.missed = map[int64]*fault{}, map[string]int64{}, map[string]int64{}
	}
	// A foreign client may drop the calls of a session that it has learnt is dead.
	harsh := !slices.Contains(gentle, e.Fault) || l.Foreign && e.Fault == "expire-session"
	if e.Kind == journal.FaultBegan {
		log.active[e.N] = &fault{began: *e}
		log.kept = append(log.kept[max(0, len(log.kept)+1-faultsKept):], log.active[e.N])
		u.healing.active++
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
		log.missed[e.Fault]++
		if log.firstMiss.Kind == "" {
			log.firstMiss = *e
		}
	} else {
		log.hit[e.Fault]++
	}
	if e.Fault == "reconfigure" || e.Fault == "shutdown" {
		for _, each := range l.upstreams {
			each.unsettled.add(f.began.At, e.At)
		}
	}
	// A foreign subject that was told to stop does not come back.
	if e.Outcome != journal.Missed && (!l.Foreign || e.Fault != "shutdown") {
		u.healing.begin(f, harsh)
	}
}

func (log *faultLog) count(counts map[string]int64, kinds ...string) (n int64) {
	for _, kind := range kinds {
		n += counts[kind]
	}
	return n
}

// unjudged returns the verdict of a check whose faults never landed, and false if one did.
func (log *faultLog) unjudged(what string, kinds ...string) (results.Check, bool) {
	switch {
	case log.count(log.hit, kinds...) > 0:
		return results.Check{}, false
	case log.count(log.missed, kinds...) > 0:
		return inconclusive("every %s missed", what), true
	default:
		return skipped("no %s was scheduled", what), true
	}
}

func (log *faultLog) list(origin time.Duration) []results.Fault {
	list := []results.Fault{}
	for _, f := range log.kept {
		entry := results.Fault{Kind: f.began.Fault, AtMS: millis(f.began.At - origin), RecoveryMS: f.recovery,
			Missed: f.ended.Outcome == journal.Missed, Detail: f.ended.Text}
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

// disturbed reports whether the upstream was struck, or the client still recovering, at any time in [from, to].
func (l *ledger) disturbed(u *upstream, from, to time.Duration) bool {
	h := &u.healing
	return u.struck.overlaps(from, to) || u.unsettled.overlaps(from, to) ||
		h.harsh && to >= h.since && from <= h.since+l.bound(u)
}

// spans is a set of recent stretches of time.
type spans struct {
	closed []span
	// depth counts the stretches that began at openSince and have not ended.
	depth     int
	openSince time.Duration
}

type span struct{ from, to time.Duration }

const (
	spansKept = 256
	// Instants this close together are one stretch.
	spanGap = 20 * time.Millisecond
)

func (s *spans) add(from, to time.Duration) {
	if n := len(s.closed); n > 0 && from <= s.closed[n-1].to+spanGap {
		s.closed[n-1] = span{min(from, s.closed[n-1].from), max(to, s.closed[n-1].to)}
		return
	}
	s.closed = append(s.closed[max(0, len(s.closed)+1-spansKept):], span{from, to})
}

func (s *spans) addIf(condition bool, at time.Duration) {
	if condition {
		s.add(at, at)
	}
}

func (s *spans) openIf(condition bool, at time.Duration) {
	if !condition {
		return
	}
	if s.depth++; s.depth == 1 {
		s.openSince = at
	}
}

func (s *spans) closeIf(condition bool, at time.Duration) {
	if !condition {
		return
	}
	if s.depth--; s.depth == 0 {
		s.add(s.openSince, at)
	}
}

// within is how much of [from, to] the closed stretches cover.
func (s *spans) within(from, to time.Duration) (total time.Duration) {
	for _, c := range s.closed {
		total += max(0, min(c.to, to)-max(c.from, from))
	}
	return total
}

func (s *spans) overlaps(from, to time.Duration) bool {
	return s.depth > 0 && s.openSince <= to ||
		slices.ContainsFunc(s.closed, func(c span) bool { return c.from <= to && from <= c.to })
}
