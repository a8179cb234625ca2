package analysis

import (
	"fmt"
	"time"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

// IdleIsQuiet is a check of a server.
const IdleIsQuiet journal.Check = "idle-is-quiet"

var idleIsQuietCheck = ofServer(definition{
	name:    string(IdleIsQuiet),
	rule:    "With nothing to do, the server uses under a tenth of a core.",
	harm:    "Each idle copy drains a laptop's battery or a node's CPU, and a host starts one for every window.",
	fix:     "Look for a loop that polls without waiting, or that goes on reading a stream which has ended.",
	warnsIf: always,
	sees: func(x *exchange) journal.Step {
		return trialIf(x.Op == journal.DoRest && x.Outcome == journal.OK && !x.beside)
	},
}, func(k *trail) results.Check {
	// What a server does for less than this may be left over from its work.
	const lasting = 2 * time.Second
	verdict := whyUntried(k.untried)
	for _, e := range k.steps {
		used, share := text.Duration(time.Duration(e.N))+" of CPU in "+text.Duration(e.Probe.Took), float64(e.N)/float64(e.Probe.Took)
		if e.Probe.Took > lasting && share > 0.1 {
			return results.Check{Verdict: results.Fail, Summary: fmt.Sprintf("with nothing to do, it used %.0f%% of a core", 100*share),
				Evidence: []string{"sent  " + text.Line(e.Probe.Sent, 300), "got   " + used}}
		} else if share <= 0.1 {
			verdict = pass("with nothing to do, it came to rest")
		}
	}
	return verdict
})
