package analysis

import (
	"cmp"
	"time"

	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

// CompressionWorks is a check of a server.
const CompressionWorks journal.Check = "compression-works"

var compressionWorksCheck = ofServer(definition{
	name:   string(CompressionWorks),
	rule:   "With Accept-Encoding: gzip, replies are readable and as prompt as without.",
	harm:   "Node and Python clients send that header by default, so their calls fail or hang while curl's work.",
	clause: "RFC 9110, sections 8.4 and 8.6: Content-Encoding and Content-Length describe the bytes that are sent.",
	fix:    "Leave text/event-stream uncompressed, or flush after each event. Set Content-Length after compressing.",
	sees: func(x *exchange) journal.Step {
		if x.Manner == journal.Gzip {
			return trialIf(x.owed && (!x.broke() || x.blame == CompressionWorks))
		}
		return cmp.Or(controlIf(x.owed && x.Manner == journal.Identity), x.aftermathFor(CompressionWorks))
	},
}, func(k *trail) results.Check {
	verdict, controls := skipped("no request succeeded without gzip either"), map[uint32]journal.Event{}
	for _, e := range k.steps {
		switch control := controls[moveOf(e).Question]; {
		case e.Probe.Step == journal.Control:
			controls[moveOf(e).Question] = e
		case e.Probe.Step == journal.Aftermath:
			return k.accuse("after a request that accepts gzip it stopped answering", e)
		case control.Outcome != journal.OK || turnedAway(e):
		case unanswered(e) || crashed(e):
			return k.accuse("a reply that is readable without gzip is not with it", e, control)
		case e.Outcome == journal.OK && e.Text != "" && e.Probe.Took > 2*control.Probe.Took+time.Second:
			return k.accuse("a compressed reply came late", e, control)
		case e.Outcome == journal.OK && e.Text != "":
			verdict = pass("compressed replies were readable and prompt")
		case e.Outcome == journal.OK && verdict.Verdict != results.Pass:
			verdict = pass("asked for gzip, it answered uncompressed")
		}
	}
	return verdict
})
