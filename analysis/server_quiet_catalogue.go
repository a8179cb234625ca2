package analysis

import (
	"fmt"

	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

// QuietCatalogue is a check of a server.
const QuietCatalogue journal.Check = "quiet-catalogue"

var quietCatalogueCheck = ofServer(definition{
	name:    string(QuietCatalogue),
	rule:    "The server sends no list_changed without a change.",
	harm:    "A client lists again on each notification, so the two loop for as long as the session lasts.",
	clause:  "Tools, List Changed Notification: it is sent when the list of tools changes.",
	fix:     "Notify only when the list differs from before, and never from the handler of tools/list.",
	warnsIf: always,
	sees: func(x *exchange) journal.Step {
		x.N = x.notices
		return trialIf(x.Op == journal.DoList && x.owed && x.relisted)
	},
}, func(k *trail) results.Check {
	const inARow = 3
	loops := 0
	for _, e := range k.steps {
		loops++
		if e.N == 0 {
			loops = 0
		}
		if loops == inARow {
			return results.Check{Verdict: results.Fail, Summary: fmt.Sprintf("each of %d listings was followed by list_changed, and the list stayed the same", loops),
				Evidence: []string{"sent  tools/list", "got   the same list, and notifications/tools/list_changed"}}
		}
	}
	if e := k.last(journal.Trial); e.Outcome != journal.OK {
		return k.unclear(e)
	}
	return pass("listing the tools set off no list_changed")
})
