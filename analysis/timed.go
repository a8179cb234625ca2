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

// Figures is what an arm that was only timed has in place of a journal.
type Figures struct {
	Arm results.Arm
	// Failed counts each operation's failed calls by the way that they failed.
	Failed map[string][journal.Failures]int64
	// Queued is true if its limit was our own queue for server processes, whose timeouts Failed has as Starved.
	Queued bool
	// Exits are its ServerExited events, and Watched says whether an exit could have been seen.
	Exits   []journal.Event
	Watched bool
}

// Timed judges an arm by its figures.
func Timed(setup Setup, f Figures) Report {
	l := newLedger(setup)
	l.bookkeeper.books = f.books(setup)
	report := Report{Causes: l.bookkeeper.causes(setup), Doubt: l.bookkeeper.doubt(setup)}
	if !usersServer(setup) {
		return report
	}
	report.Notes = l.bookkeeper.notes(setup)
	report.Checks = []results.Check{verdictOf(&serverAnswers{base: base{ledger: l}}, serverAnswersCheck, setup)}
	if f.Watched {
		report.Checks = append(report.Checks, verdictOf(&serverStaysUp{base: base{ledger: l}, watched: true, count: int64(len(f.Exits)), exits: f.Exits}, serverStaysUpCheck, setup))
	}
	return report
}

func (f Figures) books(setup Setup) (b books) {
	arm := f.Arm
	evidence := []string{"sent  " + text.Line(arm.Calling, 300)}
	errors := slices.SortedStableFunc(slices.Values(arm.Errors), func(a, b results.ErrorCount) int { return cmp.Compare(b.Count, a.Count) })
	var words string
	for _, e := range errors[:min(len(errors), 3)] {
		words = cmp.Or(words, e.Text)
		evidence = append(evidence, fmt.Sprintf("got   %s× %s", text.Number(e.Count), text.Line(e.Text, 200)))
	}
	operations := arm.Operations
	if len(operations) == 0 {
		operations = []results.Operation{{Calls: arm.Calls, Latency: arm.Latency}}
	}
	var starved int64
	for _, op := range operations {
		a := b.of(op.Name)
		a.ok, a.failed, a.slowest = op.Calls.OK, f.Failed[op.Name], fromMillis(op.Latency.Max)
		a.failed[journal.Unexplained] += max(op.Calls.Failed-a.failures(), 0)
		f.excuseMachine(a, setup.Timeout)
		starved += a.failed[journal.Starved]
		for how := range a.evidence {
			a.words[how], a.evidence[how] = words, evidence
		}
	}
	if g := arm.Generator; g != nil {
		b.shortage = g.Shortage
	}
	b.silence = silenceIn(arm.Timeline)
	// Calls that were in flight at the last success show nothing of the time after it.
	b.silence.failed = max(b.silence.failed-starved-arm.PeakInFlight, 0)
	return b
}

// excuseMachine moves the failures that this machine explains.
func (f Figures) excuseMachine(a *tally, timeout time.Duration) {
	g := cmp.Or(f.Arm.Generator, &results.Generator{})
	move := func(how journal.Failure, most int64) {
		n := min(a.failed[how], most)
		a.failed[how], a.failed[journal.Starved] = a.failed[how]-n, a.failed[journal.Starved]+n
	}
	// Behind a full CPU all calls queue. One that is lost while the others are quick is the server's.
	if g.Limit != "" && !f.Queued && a.slowest > timeout/2 {
		move(journal.Late, a.failed[journal.Late])
	}
	// Each stall that is long enough to matter can time out the calls in flight, and no more.
	if spare := windowOf(0, timeout).spare; spare > 0 {
		move(journal.Late, int64(fromMillis(g.StalledMS)/spare)*f.Arm.PeakInFlight)
	}
}

func silenceIn(timeline []results.Point) (s silence) {
	for _, p := range timeline {
		end := fromMillis(p.AtMS + p.ForMS)
		if p.OK > 0 {
			s = silence{since: end, served: s.served + p.OK}
		} else if p.Failed > 0 {
			s.failed, s.until = s.failed+p.Failed, end
		}
	}
	return s
}

func fromMillis(ms float64) time.Duration { return time.Duration(ms * float64(time.Millisecond)) }
