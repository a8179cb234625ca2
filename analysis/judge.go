// Package analysis judges what a run recorded. Every check is a fold over the
// journal: it has no clock and does no I/O, so the same events give the same verdict.
package analysis

import (
	"cmp"
	"slices"
	"time"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

// Judge folds one arm's events. It is not safe for concurrent use. Its memory
// follows the calls in flight, not the length of the run.
type Judge struct {
	ledger *ledger
	// entries are the table's that apply, and checks their folds. probing is those of them that see probes.
	entries         []definition
	checks, probing []check
	notes           notes
	cases           cases
	nextTick        time.Duration
	// inference is nil once the policy is known.
	inference *inference
}

const (
	// tickEvery is how often, in the journal's time, deadlines are looked at.
	tickEvery = 100 * time.Millisecond
	// catchUp bounds the ticks that one step in time is given.
	catchUp = time.Minute
)

// NewJudge returns a judge that has seen nothing.
func NewJudge(setup Setup) *Judge { return newJudge(setup, table) }

func newJudge(setup Setup, table []definition) *Judge {
	j := new(Judge)
	j.begin(setup, table)
	if setup.InfersPolicy {
		j.inference = &inference{users: map[int64]int{}, served: map[sessionID][]int{}}
	}
	return j
}

// begin forgets every event.
func (j *Judge) begin(setup Setup, table []definition) {
	*j = Judge{ledger: newLedger(setup)}
	for _, entry := range table {
		if setup.Front && !JudgesFront(entry.name) {
			continue
		}
		if setup.Contract || setup.Probes && entry.judges != results.Server || entry.applies != nil && !entry.applies(setup) {
			continue
		}
		k := entry.new(j.ledger)
		j.entries, j.checks = append(j.entries, entry), append(j.checks, k)
		if entry.probes {
			j.probing = append(j.probing, k)
		}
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
}

// Observe takes the next event. Events must come in the order of their times.
func (j *Judge) Observe(e journal.Event) {
	if j.inference != nil && j.infer(e) {
		return
	}
	j.Advance(e.At)
	l := j.ledger
	l.event = e
	switch e.Kind {
	case journal.Stalled:
		j.stalled(e.At, time.Duration(e.N))
		if e.Text == "" {
			l.stalled += time.Duration(e.N)
		}
	case journal.ProbeBegan:
		l.probe = cmp.Or(e.Text, "unnamed")
	case journal.ArmEnded:
		l.probe = ""
	}
	if l.probe != "" {
		j.cases.observe(&l.event)
		for _, k := range j.probing {
			k.observe(&l.event, nil)
		}
		if e.Kind == journal.ProbeEnded {
			l.probe = ""
		}
		return
	}
	c := l.enter(&l.event)
	for _, k := range j.checks {
		k.observe(&l.event, c)
	}
	j.notes.observe(l, &l.event)
	l.leave(&l.event, c)
}

func (j *Judge) stalled(until, lasted time.Duration) {
	j.ledger.stalls.add(until-lasted, until)
	j.ledger.bookkeeper.reconsider(&j.ledger.stalls)
	for _, k := range j.checks {
		failures, warnings := k.found()
		failures.reconsider(&j.ledger.stalls)
		warnings.reconsider(&j.ledger.stalls)
	}
}

// Advance says that no event before now is still to come. Ticks fall on fixed
// times, so how often it is called changes no verdict.
func (j *Judge) Advance(now time.Duration) {
	l := j.ledger
	if now > j.nextTick+catchUp {
		j.nextTick = (now - catchUp).Truncate(tickEvery)
	}
	for ; j.nextTick <= now; j.nextTick += tickEvery {
		l.now = j.nextTick
		l.sweep(l.now - linger)
		l.noteCalm()
		for _, k := range j.checks {
			k.tick()
		}
	}
	l.now = max(l.now, now)
}

// Probing reports whether the latest event left a probe under way.
func (j *Judge) Probing() bool { return j.ledger.probe != "" }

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

// Policy is the one that the client is held to so far.
func (j *Judge) Policy() Policy {
	if j.inference != nil {
		return j.inference.policy()
	}
	return j.ledger.Policy
}

// Children counts the stdio servers that are running.
func (j *Judge) Children() (n int) {
	for index := range j.ledger.upstreams {
		n += len(j.ledger.children(index))
	}
	return n
}

// Sessions reports whether the upstream has issued a session that it could forget.
func (j *Judge) Sessions(upstream int) bool { return j.ledger.upstreams[upstream].stateful }

// Report is a judge's findings.
type Report struct {
	Checks []results.Check
	Faults []results.Fault
	Notes  []string
	// Causes has each operation's failed calls. Doubt says why they rule out a pass, if no check does.
	Causes map[string]results.Causes
	Doubt  string
	// Wanted has, for each check that one more fault might settle, the effect that it needs.
	Wanted []journal.Effects
}

// Report may be asked for at any time. Before the last event, a check that needs the end is inconclusive.
func (j *Judge) Report() Report {
	report := Report{Notes: j.notes.lines(), Faults: j.ledger.faults.list(j.ledger.loadBegan)}
	l := j.ledger
	report.Causes, report.Doubt = l.bookkeeper.causes(l.Setup), l.bookkeeper.doubt(l.Setup)
	report.Notes = append(report.Notes, l.bookkeeper.notes(l.Setup)...)
	if l.Contract {
		j.cases.report(l, &report)
	}
	if l.InfersPolicy && j.inference == nil && len(l.Only) == 0 {
		report.Notes = append(report.Notes, l.policyNote())
	}
	if l.stalled > (l.now-l.loadBegan)/5 {
		report.Notes = append(report.Notes, "The generator waited "+text.Duration(l.stalled)+
			" for a CPU, so this machine, not the client or the server, set the times under faults.")
	}
	for i, entry := range j.entries {
		if len(l.Only) > 0 && !slices.Contains(l.Only, entry.name) {
			continue
		}
		verdict := verdictOf(j.checks[i], entry, l.Setup)
		report.Checks = append(report.Checks, verdict)
		if verdict.Verdict == results.Inconclusive && entry.provokedBy != 0 {
			report.Wanted = append(report.Wanted, entry.provokedBy)
		}
	}
	return report
}
