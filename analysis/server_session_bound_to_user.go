package analysis

import (
	"cmp"

	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

// SessionBoundToUser is a check of a server.
const SessionBoundToUser journal.Check = "session-bound-to-user"

var sessionBoundCheck = ofServer(definition{
	name:    string(SessionBoundToUser),
	rule:    "One user cannot call on another user's session.",
	harm:    "Any user who learns a session id, from a log or a proxy, gets that session's state and messages.",
	clause:  "Security Best Practices, Session Hijacking: servers SHOULD bind session ids to user-specific information.",
	fix:     "Remember who opened each session, and refuse any other user's token on it.",
	warnsIf: always,
	sees: func(x *exchange) journal.Step {
		return cmp.Or(trialIf(x.Manner == journal.Borrowed && x.state == live && !x.excused), controlIf(x.Op == journal.DoOpen && x.User != 0))
	},
}, func(k *trail) results.Check {
	e, own := k.last(journal.Trial), k.last(journal.Control)
	// A tool's error is the tool's own work.
	switch served := e.Outcome == journal.OK || e.Outcome == journal.Errored && e.Probe.Code == 0; {
	case e.Kind == "":
		return whyUntried(k.untried)
	case served:
		// However long it took, no stall explains that.
		return results.Check{Verdict: results.Fail, Summary: "one user was served on another's session", Evidence: exchanges(e)}
	case own.Outcome != journal.OK:
		return skipped("the second user could not open a session of their own: %s", got(own))
	case unanswered(e):
		return k.unclear(e)
	}
	return pass("another user's token was refused on the session")
})
