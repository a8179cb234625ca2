package analysis

import (
	"fmt"

	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

// BackendErrorsReported is a check of a server.
const BackendErrorsReported journal.Check = "backend-errors-reported"

var backendErrorsReportedCheck = ofServer(definition{
	name:    string(BackendErrorsReported),
	rule:    "A backend's failure does not come back as a plain success.",
	note:    "A cached or default answer may be meant, so the reply is shown, less the words that the tool also gives while its backend works.",
	harm:    "The model takes an outage for an answer, such as that there are no results, and acts on it.",
	clause:  "Tools: API failures are reported in the result, with isError: true.",
	fix:     "Check the status of the backend's reply, and return isError: true with what went wrong.",
	warnsIf: always,
}, func(k *trail) results.Check {
	return k.judgeBehind("a backend's failure came back as an error", func(e journal.Event, b *journal.Behind) (string, bool) {
		switch {
		// Its open connections were reset, but this call had no need of one.
		case b.Count == 0:
			return "", false
		case e.Outcome == journal.OK:
			return fmt.Sprintf("%s gave a plain success when %s", b.Tool, conductOf(b)), true
		}
		return "", e.Outcome == journal.Errored
	})
})
