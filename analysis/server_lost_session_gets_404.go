package analysis

import (
	"fmt"
	"strings"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

// LostSessionGets404 is a check of a server.
const LostSessionGets404 journal.Check = "lost-session-gets-404"

var lostSessionCheck = ofServer(definition{
	name:    string(LostSessionGets404),
	rule:    "A session id that the server issued and has since lost gets 404.",
	harm:    "Only a 404 tells a client to initialize again, so after each restart clients fail until their users reconnect them by hand.",
	clause:  "Transports, Session Management: once it has ended a session, the server MUST respond to its id with 404.",
	fix:     "Answer 404 to an id that is not in your table of sessions, and keep 400 for a request with no id.",
	warnsIf: unaudited,
	unseen:  "it refused no session id that it had issued",
	sees: func(x *exchange) journal.Step {
		// Silence after requests were cut off may be the whole server's.
		return trialIf(x.plain() && (x.state == lost || x.afterDelete()) && (x.Outcome != journal.TimedOut || !x.interrupted))
	},
	traffic: func(k *trail) check { return lostSession{k} },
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

// lostSession finds the trials in traffic.
type lostSession struct{ *trail }

func (k lostSession) observe(e *journal.Event, _ *call) {
	s := k.sessionOf(e)
	if e.Kind != journal.Reply || s == nil || s.multiplexed || !s.lost || e.Text == journal.Injected || e.Method == "DELETE" {
		return
	}
	// A tool's own error says nothing of the session, unless it names it.
	if e.Outcome == journal.Stale || e.Outcome == journal.Errored && s.faulted && strings.Contains(strings.ToLower(e.Text), "session") {
		k.overhear(*e, e.At, text.Line(e.Method, 40)+" with the id of a lost session, "+k.when(e.At)+" into the load")
	}
}
