// Package analysis judges what a run recorded. Every check is a fold over the
// journal: it has no clock and does no I/O, so the same events give the same verdict.
package analysis

import (
	"cmp"
	"time"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

// Setup is what the checks must know that no event says.
type Setup struct {
	Upstreams []Upstream
	// Foreign marks a client that is not our pool. It is held only to what any sound program must do.
	Foreign bool
	// Policy is the number of sessions that the client promises: Shared, PerClient or PerCall.
	Policy Policy
	Users  int
	// CanRace is true if the load is dense enough for calls to meet at a handshake.
	CanRace       bool
	Subscribers   int
	Timeout       time.Duration
	RecoverWithin time.Duration
	// IdleTTL is how long a session must idle before closing it counts as a cause for a new one.
	IdleTTL time.Duration
	// Crowded is true if there are more keys than the pool may keep.
	Crowded bool
	// LoadSockets is the most of a foreign subject's sockets that calls in flight can explain.
	LoadSockets int
}

// Upstream describes one observed server.
type Upstream struct {
	Stdio   bool
	BuiltIn bool
	// Identified is true if the tap can tell users apart by their tokens.
	Identified bool
}

// Policy is what a client promises about its sessions.
type Policy string

// A client keeps one session for each key, for each of its own clients, or for each call.
const (
	Shared    Policy = "shared"
	PerClient Policy = "per-client"
	PerCall   Policy = "per-call"
)

// Judge folds one arm's events. It is not safe for concurrent use. Its memory
// follows the calls in flight, not the length of the run.
type Judge struct {
	ledger   *ledger
	checks   []check
	notes    notes
	nextTick time.Duration
}

// tickEvery is how often, in the journal's time, deadlines are looked at.
const tickEvery = 100 * time.Millisecond

// NewJudge returns a judge that has seen nothing.
func NewJudge(setup Setup) *Judge {
	j := &Judge{ledger: newLedger(setup)}
	for _, entry := range table {
		j.checks = append(j.checks, entry.new(j.ledger))
	}
	j.ledger.onCallClosed = func(c *call) {
		for _, k := range j.checks {
			k.callClosed(c)
		}
	}
	j.ledger.onSessionGone = func(s *session) {
		for _, k := range j.checks {
			k.sessionGone(s)
		}
	}
	return j
}

// Observe takes the next event. Events must come in the order of their times.
func (j *Judge) Observe(e journal.Event) {
	j.Advance(e.At)
	c := j.ledger.enter(&e)
	for _, k := range j.checks {
		k.observe(&e, c)
	}
	j.notes.observe(j.ledger, &e)
	j.ledger.leave(&e, c)
}

// Advance says that no event before now is still to come.
func (j *Judge) Advance(now time.Duration) {
	j.ledger.now = max(j.ledger.now, now)
	if now < j.nextTick {
		return
	}
	j.nextTick = now + tickEvery
	j.ledger.sweep(now - linger)
	for _, k := range j.checks {
		k.tick()
	}
}

// Settled reports whether the client has recovered from every fault that has
// ended, or has had all the time that it is allowed.
func (j *Judge) Settled() bool {
	for _, k := range j.checks {
		if k.waiting() {
			return false
		}
	}
	return true
}

// Rested reports whether there has been a quiet stretch long enough to judge.
func (j *Judge) Rested() bool {
	for _, k := range j.checks {
		if reuse, ok := k.(*connectionsReused); ok {
			return reuse.rested()
		}
	}
	return true
}

// Lonely reports whether a handshake after a lost session is under way, and calls have yet to race for it.
func (j *Judge) Lonely() bool {
	for _, k := range j.checks {
		if counter, ok := k.(*oneInitialize); ok {
			return counter.lonely()
		}
	}
	return false
}

// CancelledInFlight counts the calls that were cancelled while the upstream had them.
func (j *Judge) CancelledInFlight() int64 { return j.ledger.cancelledInFlight }

// Violations counts what the checks have found so far.
func (j *Judge) Violations() int { return j.ledger.violations }

// Wire returns the counts so far.
func (j *Judge) Wire() results.Wire { return j.ledger.wire }

// Sessions reports whether the upstream has issued a session that it could forget.
func (j *Judge) Sessions(upstream int) bool { return j.ledger.upstreams[upstream].stateful }

// Report is a judge's findings.
type Report struct {
	Checks []results.Check
	Faults []results.Fault
	Notes  []string
}

// Report may be asked for at any time. Before the last event, a check that needs the end is inconclusive.
func (j *Judge) Report() Report {
	report := Report{Notes: j.notes.lines(), Faults: j.ledger.faults.list(j.ledger.loadBegan)}
	l := j.ledger
	// Then work queues up for seconds, also in the moments when no poll is late.
	overwhelmed := l.stalled > (l.now-l.loadBegan)/2
	if l.stalled > (l.now-l.loadBegan)/5 {
		report.Notes = append(report.Notes, "The generator waited "+text.Duration(l.stalled)+
			" for a CPU, so this machine, not the client or the server, set the times under faults.")
	}
	for i, k := range j.checks {
		verdict := k.conclude()
		if found := k.found(); found.count > found.slow || found.count > 0 && !overwhelmed {
			verdict = found.verdict()
		} else if doubt := cmp.Or(found.first, found.doubt); doubt != "" {
			verdict = inconclusive("this machine was too busy to tell whose fault it is: %s", doubt)
		}
		verdict.Name, verdict.Rule = table[i].name, table[i].rule
		report.Checks = append(report.Checks, verdict)
	}
	return report
}
