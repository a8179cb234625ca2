package analysis

import (
	"slices"
	"time"

	"github.com/mcpquake/mcpquake/results/journal"
)

// cost is a fault as a user feels it.
type cost struct {
	// outage is the longest time without a success, and lastOK when the current one began.
	outage, lastOK time.Duration
	lostCalls      int64
	lostSessions   int64
	// hurt holds the operations that failed under a fault behind the server.
	hurt map[string]bool
}

// costs is what an upstream needs to charge each loss to a fault.
type costs struct {
	// recent holds its latest faults, oldest first.
	recent []*fault
	// usual holds the ways in which its calls fail with no fault near.
	usual map[failure]bool
	// worked holds the operations that have succeeded.
	worked map[string]bool
	// gone holds the sessions that were seen lost since the last fault began, and goneBefore those of the one before.
	gone, goneBefore map[int64]bool
}

// failure is a way to fail, as the caller and the wire saw it.
type failure struct {
	call, reply journal.Outcome
	status      int
}

const (
	costsKept = 16
	// aftermath is how long a deploy goes on once its command has ended: old pods have that long to stop.
	aftermath = 30 * time.Second
)

func (l *ledger) enterCost(u *upstream, e *journal.Event, c *call) {
	k := &u.costs
	if e.Kind == journal.CallEnded && c != nil {
		k.enterBackend(c)
	}
	switch {
	case e.Kind == journal.FaultBegan:
		f := l.faults.active[e.N]
		f.lastOK = e.At
		k.recent = append(k.recent[max(0, len(k.recent)+1-costsKept):], f)
		k.gone, k.goneBefore = map[int64]bool{}, k.gone
	case e.Kind == journal.CallEnded && c != nil && c.failed():
		k.charge(c)
	case e.Kind == journal.CallEnded && c != nil && c.outcome == journal.OK && !c.preliminary(), e.Kind == journal.LoadEnded:
		for _, each := range l.upstreams {
			if each == u || c == nil {
				each.costs.served(e.At, c)
			}
		}
	case e.Kind == journal.Reply && e.Outcome == journal.Stale, e.Kind == journal.SessionEnded && e.Outcome == journal.Lost:
		k.lose(e, l.sessionOf(e))
	}
}

// served ends the current wait for a success. A fault is charged up to the call that shows its recovery.
func (k *costs) served(at time.Duration, c *call) {
	for _, f := range k.recent {
		if f.lastOK == 0 || f.spares(c) {
			continue
		}
		if f.outage, f.lastOK = max(f.outage, at-f.lastOK), at; f.recovery != nil {
			f.lastOK = 0
		}
	}
}

// touches reports whether the fault, or the recovery from it, was under way during the call.
func (f *fault) touches(c *call) bool {
	if f.ended.Kind == "" || f.recovery == nil {
		return f.ended.Outcome != journal.Missed || c.started <= f.ended.At
	}
	after := time.Duration(*f.recovery*float64(time.Millisecond)) + noticing
	if f.began.Effects.Has(journal.Deploys | journal.CutsIdle) {
		after += aftermath
	}
	return c.started <= f.ended.At+after
}

// charge gives a failed call to the latest fault that touched it, unless calls also fail that way with none.
func (k *costs) charge(c *call) {
	how := failure{c.outcome, c.reply.Outcome, c.reply.Status}
	for i, f := range slices.Backward(k.recent) {
		// A call that one fault cut off may hang through the next ones.
		cutEarlier := i > 0 && c.reply.Outcome == journal.Lost && c.reply.At < f.began.At && k.recent[i-1].touches(c)
		if cutEarlier || !f.touches(c) {
			continue
		}
		if !k.usual[how] {
			c.lostTo = f
			f.lostCalls++
		}
		return
	}
	if k.usual == nil {
		k.usual = map[failure]bool{}
	}
	// A stray broken connection must not excuse all that a fault breaks later.
	k.usual[how] = c.reply.Outcome == journal.Errored && c.reply.Status < 500
}

// lose counts a session when the wire shows it gone, since one that the server keeps elsewhere outlives a kill.
func (k *costs) lose(e *journal.Event, s *session) {
	if k.gone[e.Session] || k.goneBefore[e.Session] || s != nil && s.closed {
		return
	}
	for _, f := range slices.Backward(k.recent) {
		if f.began.Effects.Has(journal.EndsSessions | journal.Disrupts) {
			k.gone[e.Session] = true
			f.lostSessions++
			return
		}
	}
}
