package analysis

import (
	"fmt"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

// ListeningStreamWorks is a check of a server.
const ListeningStreamWorks journal.Check = "listening-stream-works"

var listeningStreamCheck = ofServer(definition{
	name:   string(ListeningStreamWorks),
	rule:   "GET gives an event stream or 405, and can be opened again within a few seconds of a drop.",
	harm:   "Clients report an error or retry without end, and get no notifications.",
	clause: "Transports, Listening for Messages from the Server: the server MUST return text/event-stream or 405.",
	fix:    "Answer 405 if you offer no stream. If you do, forget a session's stream when its connection closes.",
	sees: func(x *exchange) journal.Step {
		// A second stream beside the first may be refused.
		// And a server may end a session that gave up on a request, which is no fault of its streams.
		ended := x.Status == 404 && x.stateful && x.pestered && x.interrupted
		if x.Op != journal.DoListen || x.Method != "GET" || !x.owed || x.listening || ended {
			return ""
		} else if x.dropped {
			return journal.Reopened
		}
		return journal.Trial
	},
}, func(k *trail) results.Check {
	verdict := pass("GET gave an event stream")
	for _, e := range k.steps {
		switch {
		case e.Status == 405:
			return pass("GET got 405, which is allowed")
		case e.Outcome == journal.Cancelled:
			return skipped("GET was held open with no headers sent")
		case e.Status == 0 || turnedAway(e):
			return k.unclear(e)
		case e.Outcome != journal.OK && e.Probe.Step == journal.Trial:
			return k.accuse("GET got neither an event stream nor 405", e)
		case e.Outcome != journal.OK:
			return k.accuse(fmt.Sprintf("%s after a drop, the stream could still not be opened again", text.Duration(e.Probe.Took)), e)
		case e.Probe.Step == journal.Reopened:
			verdict = pass("GET gave an event stream, and another after a drop")
		}
	}
	return verdict
})
