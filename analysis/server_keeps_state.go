package analysis

import (
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

// KeepsSessionState is a check of a gateway's front.
const KeepsSessionState journal.Check = "keeps-session-state"

var keepsStateCheck = ofFront(definition{
	name:    string(KeepsSessionState),
	rule:    "At a gateway, the calls that a client makes in turn on one session stay on one session behind.",
	note:    "It is skipped with `--policy per-call`.",
	harm:    "What a server keeps in a session, such as a login, an open page or a cursor, is gone by the client's next call.",
	fix:     "Keep the server's session for as long as the client's. If your servers keep nothing in theirs, say so with --policy per-call.",
	warnsIf: always,
	sees: func(x *exchange) journal.Step {
		return trialIf(x.Behind != 0 && x.owed && x.Outcome == journal.OK && !x.beside && !x.provoked)
	},
}, func(k *trail) results.Check {
	verdict, earlier := whyUntried(k.untried), map[string]journal.Event{}
	for _, e := range k.steps {
		call := moveOf(e)
		before, seen := earlier[call.On]
		switch {
		case seen && moveOf(before).Behind != call.Behind:
			return results.Check{Verdict: results.Fail, Summary: "calls in turn, on one session at the front, changed sessions behind it, so the server's state is lost between calls",
				Evidence: []string{"sent  " + before.Probe.Sent, "sent  " + e.Probe.Sent, "got   their results, from two sessions of the server"}}
		case seen:
			verdict = pass("calls in turn went on one session behind")
		}
		earlier[call.On] = e
	}
	return verdict
})
