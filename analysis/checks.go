package analysis

import (
	"cmp"
	"fmt"
	"time"

	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

// check is one fold. The ledger has taken each event in before a check sees it.
type check interface {
	// observe gets the event's call, or nil.
	observe(e *journal.Event, c *call)
	// callClosed comes once nothing more will be heard of a call.
	callClosed(c *call)
	// sessionGone comes when a session is lost, or closed by the client.
	sessionGone(s *session)
	tick()
	// waiting is true while the check needs the load to go on before it can decide.
	waiting() bool
	// conclude gives the verdict that stands if nothing was flagged. It changes nothing.
	// A Rule in it replaces the table's, whatever the verdict.
	conclude() results.Check
	found() (failures, warnings *finding)
	// hamperedBy names the limit of this machine that the load met, if any.
	hamperedBy() string
}

// tallier is a check that follows its first violation with an account of them all.
type tallier interface{ tally() string }

// base gives a check the ledger, its findings, and hooks that do nothing.
type base struct {
	*ledger
	finding
	warnings finding
}

func (*base) observe(*journal.Event, *call)          {}
func (*base) callClosed(*call)                       {}
func (*base) sessionGone(*session)                   {}
func (*base) tick()                                  {}
func (*base) waiting() bool                          { return false }
func (b *base) found() (failures, warnings *finding) { return &b.finding, &b.warnings }

func (l *ledger) hamperedBy() string { return l.hampered }

// flag notes a violation, with the events that show it.
func (b *base) flag(what string, events ...journal.Event) { b.add(b.ledger, what, events) }

// flagSlow notes a violation that rests on something not having happened in
// [from, to]. It is only a doubt if stalls of our own turn out to explain it.
func (b *base) flagSlow(from, to time.Duration, what string, events ...journal.Event) {
	b.addSlow(b.ledger, windowOf(from, to), what, events)
}

// overdue reports whether more than allowed has passed since from, the stalls so far not counted.
func (l *ledger) overdue(from, allowed time.Duration) bool {
	return l.now-from > allowed && l.now-from-l.stalls.within(from, l.now) > allowed
}

// flagOverdue is flagSlow for a deadline that overdue has already put off.
func (b *base) flagOverdue(from time.Duration, what string, events ...journal.Event) {
	known := b.stalls.within(from, b.now)
	b.addSlow(b.ledger, window{span{from, b.now}, known + (b.now-from-known)/4}, what, events)
}

// warn and warnSlow are flag and flagSlow for a finding that fails no run.
func (b *base) warn(what string, events ...journal.Event) { b.warnings.add(b.ledger, what, events) }

func (b *base) warnSlow(from, to time.Duration, what string, events ...journal.Event) {
	b.warnings.addSlow(b.ledger, windowOf(from, to), what, events)
}

const tooBusy = "this machine was too busy to tell whose fault it is: %s"

// verdictOf puts a failure before a doubt about one, and that before a warning.
func verdictOf(k check, entry definition, setup Setup) results.Check {
	failures, warnings := k.found()
	onlyWarns := entry.warnsIf != nil && entry.warnsIf(setup)
	verdict := k.conclude()
	rule, tools := cmp.Or(verdict.Rule, entry.rule), verdict.Tools
	switch {
	case failures.stands():
		verdict = failures.verdict(results.Fail)
		verdict.Tools = tools
		if counted, ok := k.(tallier); ok {
			verdict.Summary += "; " + counted.tally()
		}
	case verdict.Verdict == results.Fail:
	case failures.doubt != "" && !onlyWarns:
		verdict = inconclusive(tooBusy, failures.doubt)
	case warnings.stands():
		verdict = warnings.verdict(results.Warn)
	// What could only have been a warning must not keep the run from passing.
	case verdict.Verdict != results.Warn && failures.doubt+warnings.doubt != "":
		verdict = skipped(tooBusy, cmp.Or(failures.doubt, warnings.doubt))
	}
	if k.hamperedBy() != "" && (verdict.Verdict == results.Fail || verdict.Verdict == results.Warn) {
		verdict = inconclusive("%s", k.hamperedBy())
	}
	if verdict.Verdict == results.Fail && onlyWarns {
		verdict.Verdict = results.Warn
	}
	if verdict.Verdict == results.Inconclusive && onlyWarns && entry.judges == results.Server && k.hamperedBy() == "" {
		verdict.Verdict = results.Skipped
	}
	if verdict.Verdict == results.Fail || verdict.Verdict == results.Warn {
		verdict.Harm, verdict.Clause, verdict.Fix = cmp.Or(verdict.Harm, entry.harm), cmp.Or(verdict.Clause, entry.clause), cmp.Or(verdict.Fix, entry.fix)
	}
	verdict.Name, verdict.Rule, verdict.Judges = entry.name, rule, entry.judges
	return verdict
}

func pass(format string, args ...any) results.Check {
	return results.Check{Verdict: results.Pass, Summary: fmt.Sprintf(format, args...)}
}

func skipped(format string, args ...any) results.Check {
	return results.Check{Verdict: results.Skipped, Summary: fmt.Sprintf(format, args...)}
}

func inconclusive(format string, args ...any) results.Check {
	return results.Check{Verdict: results.Inconclusive, Summary: fmt.Sprintf(format, args...)}
}

var unfinished = inconclusive("this is judged after the client closes, and it has not")
