package analysis

// This file judges how a server keeps its sessions.

import (
	"fmt"
	"strings"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

var lostSessionCheck = ofServer(definition{
	name:    "lost-session-gets-404",
	rule:    "A session id that the server issued and has since lost gets 404.",
	harm:    "Only a 404 tells a client to initialize again, so after each restart clients fail until their users reconnect them by hand.",
	clause:  "Transports, Session Management: once it has ended a session, the server MUST respond to its id with 404.",
	fix:     "Answer 404 to an id that is not in your table of sessions, and keep 400 for a request with no id.",
	warnsIf: unaudited,
	new:     func(l *ledger) check { return &lostSession{base: base{ledger: l}} },
}, func(k *trail) results.Check {
	verdict := skipped("it still serves the id")
	for _, e := range k.steps {
		switch {
		case e.Status == 404:
			verdict = pass("an id that it had lost got 404")
		case e.Outcome == journal.OK || turnedAway(e) || e.Outcome == journal.Broken:
		case e.Outcome == journal.TimedOut:
			return k.accuse("an id that it had lost got no answer", e)
		default:
			return k.accuse(fmt.Sprintf("an id that it had lost got %d, not 404", e.Status), e)
		}
	}
	return verdict
})

type lostSession struct {
	base
	told int64
}

func (k *lostSession) observe(e *journal.Event, _ *call) {
	s := k.sessionOf(e)
	if e.Kind != journal.Reply || s == nil || s.multiplexed || !s.lost || e.Text == journal.Injected || e.Method == "DELETE" {
		return
	}
	// A tool's own error says nothing of the session, unless it names it.
	disowned := e.Outcome == journal.Stale || e.Outcome == journal.Errored && s.faulted && strings.Contains(strings.ToLower(e.Text), "session")
	switch {
	case !disowned || turnedAway(*e):
	case e.Status == 404:
		k.told++
	default:
		k.flag(fmt.Sprintf("an id that it had lost got %d, not 404", e.Status), *e)
	}
}

func (k *lostSession) conclude() results.Check {
	if k.told == 0 {
		return skipped("it refused no session id that it had issued")
	}
	return pass("%s on a lost session got 404", text.Count(k.told, "request"))
}

var secondClientCheck = ofServer(definition{
	name:   "second-client-works",
	rule:   "Two clients can initialize and call at once.",
	harm:   "The server works for whoever connects first, and for nobody else, nor for that client's next window.",
	clause: "Transports, Streamable HTTP: the server is an independent process that can handle multiple client connections.",
	fix:    "Create a transport and a server object for each session, not one for the process.",
}, func(k *trail) results.Check {
	if first := k.last(journal.Control); first.Outcome != journal.OK {
		return k.unclear(first)
	}
	for i, e := range k.all(journal.Trial) {
		// A tool's own error is an answer.
		switch toolError := i > 0 && e.Outcome == journal.Errored && e.Probe.Code == 0; {
		case e.Outcome == journal.OK || toolError:
		case turnedAway(e):
			return k.unclear(e)
		case i == 0:
			return k.accuse("a second client could not connect", e)
		default:
			return k.accuse("with two clients connected, a request failed", e)
		}
	}
	return pass("two clients connected, and were answered at once")
})

var deletedSessionCheck = ofServer(definition{
	name:   "deleted-session-ends",
	rule:   "After a DELETE that the server accepted, the session id is refused.",
	harm:   "A user who has signed out still has a session that works, and the server keeps it for good.",
	clause: "Transports, Session Management: DELETE terminates the session, unless the server answers 405.",
	fix:    "Close the session and drop it from your table on DELETE, or answer 405.",
}, func(k *trail) results.Check {
	switch e := k.last(journal.Trial); {
	case e.Outcome == journal.OK && k.last(journal.Control).Outcome == journal.OK:
		return skipped("it serves ids that it never issued too, so it keeps no sessions")
	case e.Outcome == journal.OK:
		return k.accuse("a deleted session was still served", e)
	case turnedAway(e) || unanswered(e):
		return k.unclear(e)
	}
	return pass("a deleted session's id was refused")
})

var sessionBoundCheck = ofServer(definition{
	name:    "session-bound-to-user",
	rule:    "One user cannot call on another user's session.",
	harm:    "Any user who learns a session id, from a log or a proxy, gets that session's state and messages.",
	clause:  "Security Best Practices, Session Hijacking: servers SHOULD bind session ids to user-specific information.",
	fix:     "Remember who opened each session, and refuse any other user's token on it.",
	warnsIf: always,
}, func(k *trail) results.Check {
	switch e, own := k.last(journal.Trial), k.last(journal.Control); {
	case own.Outcome != journal.OK:
		return skipped("the second user could not open a session of their own: %s", got(own))
	case e.Outcome == journal.OK:
		return k.accuse("one user was served on another's session", e)
	case unanswered(e):
		return k.unclear(e)
	}
	return pass("another user's token was refused on the session")
})
