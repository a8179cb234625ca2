package analysis

import (
	"fmt"
	"slices"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

// RecoversFromErrors is a check of a server.
const RecoversFromErrors journal.Check = "recovers-from-errors"

var recoversFromErrorsCheck = ofServer(definition{
	name: string(RecoversFromErrors),
	rule: "After many refused and cancelled calls of one tool, what worked before still works.",
	note: "It fails only if that happens again on a new process, and as many successful calls do no such thing. A refusal for load is no finding. A tool gets up " +
		"to 110 calls of each kind that it refuses, and 24 cancelled ones.",
	harm: "Models send wrong arguments all day. A few of those leave the server useless for everyone, until a restart.",
	fix:  "Give back connections, locks and slots on every path, with try/finally, with or defer, and roll back after an error.",
}, func(k *trail) results.Check {
	var provocations int64
	return k.eachTool(func(t toolSteps) results.Check {
		trials, controls := t.all(journal.Provoked), t.all(journal.Unprovoked)
		if len(trials) == 0 {
			return results.Check{}
		}
		last := trials[len(trials)-1]
		survived := func(e journal.Event) bool { return e.Outcome == journal.OK }
		switch {
		case survived(last) && len(trials) == 1:
			provocations += last.N
			return pass("")
		case turnedAway(last):
			return skipped("%s met a limit: %s", t.title(), got(last))
		case len(trials) < 2 || slices.ContainsFunc(trials, survived):
			return skipped("a call failed after errors of %s, and not again", t.title())
		case len(controls) == 0 || !survived(controls[len(controls)-1]):
			return skipped("calls fail after as many successes of %s as errors", t.title())
		}
		verdict := k.accuse(fmt.Sprintf("%s wedges the server after %s", t.title(), text.Count(last.N, last.Method)), last)
		verdict.Evidence = append(verdict.Evidence, "      twice, on new processes; after as many successful calls it worked")
		return verdict
	}, func(tools string) string {
		return fmt.Sprintf("all still worked after %s refused or cancelled calls of %s", text.Number(provocations), tools)
	})
})
