package analysis

import (
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

const methodNotFound = -32601

// SecondClientWorks is a check of a server.
const SecondClientWorks journal.Check = "second-client-works"

var secondClientCheck = ofServer(definition{
	name:   string(SecondClientWorks),
	rule:   "Two clients can initialize and call at once.",
	harm:   "The server works for whoever connects first, and for nobody else, nor for that client's next window.",
	clause: "Transports, Streamable HTTP: the server is an independent process that can handle multiple client connections.",
	fix:    "Create a transport and a server object for each session, not one for the process.",
	sees: func(x *exchange) journal.Step {
		if x.blame != SecondClientWorks {
			return controlIf(x.Index == 1 && x.Op == journal.DoOpen)
		}
		// Another user may simply not be let in.
		return trialIf(x.owed && (x.User == 0 || !turnedAway(x.Event)) && (x.plain() || x.Op == journal.DoOpen))
	},
}, func(k *trail) results.Check {
	first, trials := k.last(journal.Control), k.all(journal.Trial)
	if len(trials) == 0 {
		return whyUntried(k.untried)
	} else if first.Outcome != journal.OK {
		return k.unclear(first)
	}
	for i, e := range trials {
		handshake := i == 0 || moveOf(e).Op == journal.DoOpen
		// An error that is a call's own answer is left to server-answers.
		switch answer := !handshake && (e.Outcome == journal.Errored && (e.Probe.Code == 0 || e.Probe.Code == methodNotFound || moveOf(e).Op != journal.DoPing) || e.Outcome == journal.InputRequired); {
		case e.Outcome == journal.OK || answer:
		case turnedAway(e):
			return k.unclear(e)
		case handshake:
			return k.accuse("a second client could not connect", e)
		case moveOf(e).On == moveOf(first).On && e.Probe.Move != nil:
			return k.accuse("the first client breaks when a second connects", e)
		default:
			return k.accuse("with two clients connected, a request failed", e)
		}
	}
	return pass("two clients connected, and both were answered")
})
