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

// Noticeable is the least wait behind a call of that length that is a finding. The longer the call, the likelier a hiccup during it.
func Noticeable(call time.Duration) time.Duration { return max(100*time.Millisecond, call/10) }

var staysResponsiveCheck = ofServer(definition{
	name:    string(StaysResponsive),
	rule:    "No tool's call holds up a ping, and ten slow calls do not hold up a quick tool.",
	note:    "A wait counts if it is 0.1 s or more, and a tenth of the call, in every try.",
	harm:    "Every client waits behind each slow call, and those that ping take the server for dead.",
	clause:  "Ping: the receiver MUST respond promptly.",
	fix:     "Do not block the event loop: await the slow part, or move it to a thread or a worker. Give slow tools a pool of their own.",
	warnsIf: always,
	sees: func(x *exchange) journal.Step {
		if x.Op != journal.DoPing || !x.owed || x.Manner != "" {
			return ""
		}
		x.N = int64(x.behind)
		return cmp.Or(trialIf(x.behind >= journal.SlowCall), controlIf(!x.beside))
	},
}, func(k *trail) results.Check {
	if len(byTool(k.steps)) == 0 {
		return k.behindOneCall()
	}
	var longest time.Duration
	return k.eachTool(func(t toolSteps) results.Check {
		blocks, trials := t.blocks()
		queued := t.all(journal.Queued)
		prompt := func(e journal.Event) bool { return e.Probe.Took-time.Duration(e.N) < Noticeable(0) }
		switch {
		case len(trials) == 0:
			return results.Check{}
		case blocks >= Noticeable(time.Duration(trials[0].N)) && len(trials) == 1:
			return skipped("%s held up a ping once, and could not be called again", t.title())
		case blocks >= Noticeable(time.Duration(trials[0].N)):
			return k.accuse(fmt.Sprintf("%s blocks everyone for %s", t.title(), text.Duration(blocks)), trials[0])
		case len(queued) > 1 && !slices.ContainsFunc(queued, prompt):
			e := slices.MinFunc(queued, byTook)
			return k.accuse(fmt.Sprintf("a few calls of %s keep a quick tool waiting for %s", t.title(), text.Duration(e.Probe.Took-time.Duration(e.N))), e)
		}
		longest = max(longest, blocks)
		return pass("")
	}, func(tools string) string {
		return fmt.Sprintf("behind the calls of %s, a ping waited at most %s", tools, text.Duration(longest))
	})
})

func byTook(a, b journal.Event) int { return cmp.Compare(a.Probe.Took, b.Probe.Took) }

// blocks is how much longer a light request took behind a call than without one, in the mildest trial, which comes first.
func (t toolSteps) blocks() (time.Duration, []journal.Event) {
	trials := slices.SortedFunc(slices.Values(t.all(journal.Blocked)), byTook)
	if len(trials) == 0 {
		return 0, nil
	}
	var idle time.Duration
	for _, e := range t.all(journal.Unblocked) {
		idle = max(idle, e.Probe.Took)
	}
	// Reading a large reply holds up our own client too.
	const eachByte = 40 * time.Nanosecond
	return max(trials[0].Probe.Took-idle-time.Duration(trials[0].Probe.Bytes)*eachByte, 0), trials
}

// behindOneCall judges the pings of a history. A trial's N is how long the call before it usually works.
func (k *trail) behindOneCall() results.Check {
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
}
