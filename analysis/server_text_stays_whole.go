package analysis

import (
	"fmt"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

// TextStaysWhole is a check of a server.
const TextStaysWhole journal.Check = "text-stays-whole"

var textStaysWholeCheck = ofServer(definition{
	name:     string(TextStaysWhole),
	rule:     "A long text in several scripts comes back undamaged from a tool that repeats it.",
	note:     "A reply may cut it short.",
	harm:     "Tools get, and store, other text than the user wrote, with no error.",
	clause:   "Transports: JSON-RPC messages MUST be UTF-8 encoded.",
	fix:      "Collect a message's bytes and decode them once, as UTF-8. A chunk may end in the middle of a character.",
	warnsIf:  always,
	outright: true,
	sees:     func(x *exchange) journal.Step { return trialIf(x.Repeats) },
}, func(k *trail) results.Check {
	verdict := whyUntried(k.untried)
	for _, e := range k.steps {
		if call := moveOf(e); call.Garbled {
			return results.Check{Verdict: results.Fail, Summary: fmt.Sprintf("a long text came back from %s with broken characters", text.Line(call.Tool, 60)),
				Tools: []string{call.Tool}, Evidence: []string{"sent  " + text.Line(e.Probe.Sent, 300), "got   …" + text.Line(e.Text, 60) + "…"}}
		}
		verdict = pass("a long text in several scripts came back undamaged")
	}
	return verdict
})
