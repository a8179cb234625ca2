package analysis

import (
	"slices"

	"github.com/mcpquake/mcpquake/analysis/leak"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

// CallsAreFreed is a check of a server.
const CallsAreFreed journal.Check = "calls-are-freed"

var callsAreFreedCheck = ofServer(definition{
	name: string(CallsAreFreed),
	rule: "Memory, descriptors and child processes do not grow with a tool's calls.",
	note: "It warns of a small leak. Tools that write are left out, since keeping things is their job. A tool gets up to 600 calls with the arguments that " +
		"worked, and 600 with a fresh word; what grew is measured again for longer, as for `sessions-are-freed`. A cache that expires only by time can look " +
		"like a leak.",
	harm: "The process grows with every call, until it is killed or runs out of descriptors.",
	fix:  "Bound the caches and logs that the tool adds to, and close its files, connections and children on every path.",
}, func(k *trail) results.Check {
	// What grows with time is no tool's fault, and leaves none of them cleared.
	var withTime results.Check
	byCalls := k.eachTool(func(t toolSteps) (worst results.Check) {
		for _, m := range t.leftovers() {
			verdict, words := m.Judge("call of " + t.title())
			judged := results.Check{Verdict: verdict, Summary: words}
			if m.WithTime() {
				judged.Fix = "Look for a timer or a background task that keeps what it makes. A soak shows it over a longer time."
				if withTime.Verdict != results.Fail {
					withTime = judged
				}
				continue
			}
			switch verdict {
			case "":
				continue
			case results.Skipped:
				judged.Fix = "raise --budget"
				if m.Shape() == leak.TooFew {
					judged.Summary = ""
				}
			case results.Fail, results.Warn:
				judged.Evidence = []string{sentTimes(m.last), "got   " + m.Evidence()}
			}
			switch {
			case worst.Verdict == "":
				worst = judged
			// One kind of call that could not be told keeps the tool from a pass.
			case verdict == results.Skipped && (worst.Verdict == results.Pass || worst.Summary == ""):
				worst = judged
			case worst.Verdict != results.Skipped || verdict != results.Pass:
				worst = results.Worse(worst, judged)
			}
		}
		return worst
	}, func(tools string) string { return "no steady growth with the calls of " + tools })
	if withTime.Verdict != "" && byCalls.Tools == nil {
		return withTime
	}
	return byCalls
})

// callsKept is one measurement of a tool, with its last reading.
type callsKept struct {
	leak.Leftover
	last journal.Event
}

// leftovers has the latest measurement of each kind: one that followed up a first look replaces it.
func (t toolSteps) leftovers() (all []callsKept) {
	for _, step := range []journal.Step{journal.SameCalls, journal.FreshCalls} {
		readings := t.all(step)
		for i, e := range slices.Backward(readings) {
			if e.N == 0 {
				all = append(all, callsKept{leak.Kept(heldIn(readings[i:])), readings[len(readings)-1]})
				break
			}
		}
	}
	return all
}
