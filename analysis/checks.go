package analysis

import (
	"cmp"
	"fmt"
	"time"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

var table = []struct {
	name, rule string
	new        func(*ledger) check
}{
	{"one-initialize-per-restart", "A key shakes hands once, and once more for each loss of its session.", newOneInitialize},
	{"recovers", "Calls succeed again within the bound after each fault ends.", newRecovers},
	{"every-call-ends", "No call is left to its timeout once its reply can no longer come.", newEveryCallEnds},
	{"no-needless-failure", "A call fails only if a fault touched it or the upstream answered it with an error.", newNoNeedlessFailure},
	{"no-goroutine-leak", "No goroutine outlives the client's close.", newNoGoroutineLeak},
	{"no-process-leak", "No descendant or zombie outlives its owner, and there are never more servers than keys.", newNoProcessLeak},
	{"no-fd-leak", "Descriptors return to their baseline after close; a foreign subject's do not grow from outage to outage.", newNoFDLeak},
	{"no-session-leak", "By the end, a DELETE was sent for each session that the upstream still holds.", newNoSessionLeak},
	{"connections-reused", "In a quiet stretch, new connections follow the calls in flight, not the calls made.", newConnectionsReused},
	{"no-crossed-reply", "A call gets its own reply, and travels with its own user's token and session.", newNoCrossedReply},
	{"no-duplicate-effect", "A call that may have run is not sent again.", newNoDuplicateEffect},
	{"no-stale-token", "No call that began after a rotation carries the old token, and an expiry causes one refresh.", newNoStaleToken},
	{"cancel-isolated", "A cancelled call returns promptly, the upstream hears of it, and other calls go on.", newCancelIsolated},
	{"clean-handshake", "An initialize carries nothing of an old session, and only pings come before it completes.", newCleanHandshake},
	{"bounded-retries", "Attempts to connect during an outage back off.", newBoundedRetries},
	{"subscriptions-survive", "After a fault, updates reach every subscriber again, on the session that calls use.", newSubscriptionsSurvive},
	{"fresh-catalogue", "After an upgrade, the tool list is the new one.", newFreshCatalogue},
	{"drains-on-shutdown", "Calls in flight at a shutdown finish.", newDrainsOnShutdown},
}

// Description is a check's name and rule.
type Description struct{ Name, Rule string }

// Checks lists the checks of an observed arm.
func Checks() []Description {
	var all []Description
	for _, entry := range table {
		all = append(all, Description{entry.name, entry.rule})
	}
	return all
}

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
	conclude() results.Check
	found() *finding
}

// base gives a check the ledger, its finding, and hooks that do nothing.
type base struct {
	*ledger
	finding
}

func (*base) observe(*journal.Event, *call) {}
func (*base) callClosed(*call)              {}
func (*base) sessionGone(*session)          {}
func (*base) tick()                         {}
func (*base) waiting() bool                 { return false }
func (b *base) found() *finding             { return &b.finding }

// finding is a check's violations: how many, and the first in full.
type finding struct {
	count    int64
	first    string
	evidence []string
	// slow is how many of them rest on something not having happened in time.
	slow int64
	// doubt is the first that a starved machine may explain.
	doubt string
}

// flag notes a violation, with the events that show it.
func (b *base) flag(what string, events ...journal.Event) {
	b.count++
	if b.count == 1 {
		b.violations++
		b.first, b.evidence = what, b.around(events)
	}
}

// flagSlow notes a violation that rests on something not having happened in
// [from, to]. If the suite itself was starved for much of that time, it is only a doubt.
func (b *base) flagSlow(from, to time.Duration, what string, events ...journal.Event) {
	if b.stalls.within(from, to) > (to-from)/4 {
		b.doubt = cmp.Or(b.doubt, what)
	} else {
		b.flagLate(what, events...)
	}
}

// flagLate is flagSlow for a deadline that already allows for the stalls before it.
func (b *base) flagLate(what string, events ...journal.Event) {
	b.slow++
	b.flag(what, events...)
}

func (f *finding) verdict() results.Check {
	summary := f.first
	if f.count > 1 {
		summary += fmt.Sprintf(" (and %s more)", text.Number(f.count-1))
	}
	return results.Check{Verdict: results.Fail, Summary: summary, Evidence: f.evidence}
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
