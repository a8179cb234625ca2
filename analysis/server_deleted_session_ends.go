package analysis

import (
	"cmp"

	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

// DeletedSessionEnds is a check of a server.
const DeletedSessionEnds journal.Check = "deleted-session-ends"

var deletedSessionCheck = ofServer(definition{
	name:   string(DeletedSessionEnds),
	rule:   "After a DELETE that the server accepted, the session id is refused.",
	harm:   "A user who has signed out still has a session that works, and the server keeps it for good.",
	clause: "Transports, Session Management: DELETE terminates the session, unless the server answers 405.",
	fix:    "Close the session and drop it from your table on DELETE, or answer 405.",
	note:   "Answering 405 is allowed.",
	sees: func(x *exchange) journal.Step {
		return cmp.Or(trialIf(x.plain() && x.afterDelete()), controlIf(x.Manner == journal.Forged))
	},
}, func(k *trail) results.Check {
	switch e := k.last(journal.Trial); {
	case e.Kind == "" || e.Outcome == journal.OK && k.last(journal.Control).Kind == "":
		return whyUntried(k.untried)
	case e.Outcome == journal.OK && k.last(journal.Control).Outcome == journal.OK:
		return skipped("it serves ids that it never issued too, so it keeps no sessions")
	case e.Outcome == journal.OK:
		return k.accuse("a deleted session was still served", e)
	case turnedAway(e) || unanswered(e):
		return k.unclear(e)
	}
	return pass("a deleted session's id was refused")
})
