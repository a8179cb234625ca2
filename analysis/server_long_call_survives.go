package analysis

import (
	"fmt"
	"time"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

// LongCallSurvives is a check of a server.
const LongCallSurvives journal.Check = "long-call-survives"

var longCallSurvivesCheck = ofServer(definition{
	name:    string(LongCallSurvives),
	rule:    "Nothing cuts a silent call, an idle stream or their session within a minute.",
	note:    "The call needs a read-only tool with a number that makes it wait. A stream that is ended in good order is not cut.",
	harm:    "Slow tools fail though their work is done, and a client that pauses loses its session.",
	fix:     "Lift the HTTP server's write and idle timeouts for event streams, send a comment line every 15 s, and never expire a session that has a call running.",
	warnsIf: always,
	sees: func(x *exchange) journal.Step {
		x.N = int64(x.began - x.since)
		held := x.Manner == journal.Long && (x.Op == journal.DoCall || x.Op == journal.DoHear)
		return trialIf(held && !x.excused && x.Outcome != journal.Missed || x.owed && x.plain() && x.blame == LongCallSurvives)
	},
}, func(k *trail) results.Check {
	const aboutAMinute = 50 * time.Second
	verdict := whyUntried(k.untried)
	for _, e := range k.steps {
		switch op, took := moveOf(e).Op, text.Duration(e.Probe.Took); {
		case op == journal.DoHear && e.Outcome == journal.Broken:
			return k.accuse("an idle stream was cut after "+took, e)
		case op == journal.DoHear:
		case op == journal.DoCall && (unanswered(e) || e.Status >= 500):
			return k.accuse(fmt.Sprintf("a silent call of %s was lost after %s", text.Line(moveOf(e).Tool, 60), took), e)
		case op == journal.DoCall && e.Outcome == journal.OK && e.Probe.Took > aboutAMinute:
			verdict = pass("a silent call of %s was answered, and its session lived on", took)
		case op == journal.DoCall:
			verdict = k.unclear(e)
		case time.Duration(e.N) <= aboutAMinute:
		case unanswered(e) || e.Status == 404 || e.Status == 400:
			return k.accuse("a session that was quiet for a minute no longer worked", e)
		case e.Outcome == journal.OK && verdict.Verdict != results.Pass:
			verdict = pass("an idle session lived for a minute; no call lasted that long")
		}
	}
	return verdict
})
