package analysis

import (
	"fmt"
	"slices"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

// WritesSurvive is a check of a server.
const WritesSurvive journal.Check = "writes-survive"

var writesSurviveCheck = ofServer(definition{
	name: string(WritesSurvive),
	rule: "A write that was acknowledged can be read back: beside other writes, from a second stdio process, and after a kill.",
	note: "It needs `--tools`. It accuses only if as many writes, made in turn before and after, all show. A loss only at a kill warns. It finds a read that " +
		"shows a write's word, or a number that each write moves, and makes eight writes at a time. A tool that overwrites, a list that is cut short and a " +
		"server that keeps its data in memory are not accused.",
	harm: "The agent is told that its data is saved, and it is gone.",
	fix:  "Read, change and write under one lock or in one transaction, which other processes must honour too, and save before you answer.",
}, func(k *trail) results.Check {
	var ways []string
	return k.eachTool(func(t toolSteps) results.Check {
		worst := skipped("%s takes no writes at once, or no read shows them all", t.title())
		for i, e := range t.steps {
			how := waysToLose[e.Probe.Step]
			if how == "" || e.N < 2 || !t.heldInTurn(i, -1) {
				continue
			}
			if e.Probe.Shown >= e.N {
				if !slices.Contains(ways, how) {
					ways = append(ways, how)
				}
				worst = results.Worse(worst, pass(""))
				continue
			}
			if !t.heldInTurn(i, 1) {
				continue
			}
			lost := results.Check{Verdict: results.Fail, Summary: fmt.Sprintf("%s keeps %d of %s that it acknowledged %s", t.title(), e.Probe.Shown, text.Count(e.N, "write"), how),
				Evidence: []string{"sent  " + e.Probe.Sent, "got   " + e.Text, "      as many in turn, before and after, all showed"}}
			if e.Probe.Step == journal.Killed {
				lost.Verdict, lost.Evidence[2] = results.Warn, "      as many before a polite stop, before and after, all showed"
			}
			worst = results.Worse(worst, lost)
		}
		return worst
	}, func(tools string) string { return tools + " kept every write: " + someOf(ways) })
})

var waysToLose = map[journal.Step]string{journal.AtOnce: "at once", journal.TwoProcesses: "on two processes at once", journal.Killed: "before a kill"}

// heldInTurn reports whether the nearest control, before or after a trial, had as many writes and showed them all.
func (t toolSteps) heldInTurn(trial, direction int) bool {
	for i := trial + direction; i >= 0 && i < len(t.steps); i += direction {
		e := t.steps[i]
		if e.Probe.Step == journal.Control {
			return e.N >= t.steps[trial].N && e.Probe.Shown == e.N
		}
		if e.Probe.Step != t.steps[trial].Probe.Step {
			break
		}
	}
	return false
}
