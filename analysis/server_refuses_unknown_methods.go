package analysis

import (
	"cmp"
	"fmt"

	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

// RefusesUnknownMethods is a check of a server.
const RefusesUnknownMethods journal.Check = "refuses-unknown-methods"

var refusesUnknownMethodsCheck = ofServer(definition{
	name:   string(RefusesUnknownMethods),
	rule:   "A request for an unknown method gets an error.",
	harm:   "Clients newer than the server ask for methods that it lacks, and wait for their timeout each time.",
	clause: "JSON-RPC 2.0, sections 5 and 5.1: every request gets a response, and an unknown method the error -32601.",
	fix:    "Answer any method that you do not know with the error -32601, before initialize too.",
	note:   "Silence at a request before `initialize`, or an exit at `server/discover`, only warns: new clients send that, but older revisions did not allow it.",
	sees: func(x *exchange) journal.Step {
		if x.Manner == journal.Unknown {
			return trialIf(x.owed && (!x.broke() || x.blame == RefusesUnknownMethods))
		}
		// It gets little time, so it must have had the server to itself.
		if x.Manner == journal.Early && x.Outcome == journal.TimedOut && x.asks() && !x.excused && !x.beside && !x.interrupted {
			return journal.Premature
		}
		return x.aftermathFor(RefusesUnknownMethods)
	},
}, func(k *trail) results.Check {
	trials := k.all(journal.Trial)
	for _, e := range trials {
		switch {
		case e.Outcome == journal.OK:
			return k.accuse("an unknown method got a result", e)
		case unanswered(e):
			return k.accuse("an unknown method got no answer", e)
		case crashed(e):
			return k.accuse(fmt.Sprintf("an unknown method got HTTP %d, and no JSON-RPC error", e.Status), e)
		}
	}
	if e := k.last(journal.Aftermath); e.Kind != "" {
		return k.accuse("after an unknown method it stopped answering", e)
	}
	if early := k.last(journal.Premature); unanswered(early) {
		verdict := k.accuse(cmp.Or(early.Method, "server/discover")+" before initialize got no answer", early)
		if verdict.Verdict == results.Fail {
			verdict.Verdict, verdict.Harm = results.Warn, "New clients open this way, and old ones go on so after a reconnect. They must then wait, or start the server again, before they can fall back to initialize."
			verdict.Clause = "2026-07-28, Versioning: a client that speaks both eras opens with server/discover. Earlier revisions did not allow that."
		}
		return verdict
	}
	if len(trials) == 0 {
		return whyUntried(k.untried)
	} else if turnedAway(trials[0]) {
		return k.unclear(trials[0])
	}
	return pass("an unknown method got %s", got(journal.Event{Status: trials[0].Status, Probe: trials[0].Probe}))
})
