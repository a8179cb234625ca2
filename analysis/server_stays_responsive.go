package analysis

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

// StaysResponsive is a check of a server.
const StaysResponsive journal.Check = "stays-responsive"

var staysResponsiveCheck = ofServer(definition{
	name:    string(StaysResponsive),
	rule:    "One slow call does not hold up a ping or a list.",
	harm:    "Every client waits behind each slow call, and those that ping take the server for dead.",
	clause:  "Ping: the receiver MUST respond promptly.",
	fix:     "Do not block the event loop: await the slow part, or move it to a thread or a worker.",
	warnsIf: always,
	sees: func(x *exchange) journal.Step {
		if x.Op != journal.DoPing || !x.owed || x.Manner != "" {
			return ""
		}
		x.N = int64(x.behind)
		return cmp.Or(trialIf(x.behind >= journal.SlowCall), controlIf(!x.beside))
	},
}, func(k *trail) results.Check {
	trials, e, idle := k.all(journal.Trial), k.last(journal.Trial), k.last(journal.Control)
	prompt := slices.IndexFunc(trials, func(e journal.Event) bool { return e.Probe.Took-idle.Probe.Took < time.Duration(e.N)/2 })
	switch {
	case len(trials) == 0 || idle.Kind == "" || prompt < 0 && len(trials) == 1:
		return whyUntried(k.untried)
	case e.Outcome != journal.OK && e.Outcome != journal.TimedOut || idle.Outcome != journal.OK:
		return k.unclear(e)
	case prompt < 0:
		return k.accuse(fmt.Sprintf("a light request waited %s behind a slow call", text.Duration(e.Probe.Took-idle.Probe.Took)), e, idle)
	}
	return pass("in the middle of a slow call, a light request took %s", text.Duration(trials[prompt].Probe.Took))
})
