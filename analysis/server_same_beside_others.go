package analysis

import (
	"slices"

	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

// SameBesideOthers is a check of a server.
const SameBesideOthers journal.Check = "same-beside-others"

var sameBesideOthersCheck = ofServer(definition{
	name: string(SameBesideOthers),
	rule: "A call that gives a session a steady answer alone gives that answer beside other calls, and on a resumed stream.",
	note: "It fails if the answer is another's, or none; any other change warns. A refusal is no finding.",
	harm: "Under load, a user gets another's data, or an answer that they would not get alone.",
	fix:  "Take the user, the token and the session from each request, and hand them down as arguments. Keep none of them in a global.",
	sees: func(x *exchange) journal.Step {
		switch {
		case x.Op == journal.DoResume:
			return trialIf(x.Outcome == journal.OK && x.Reply != 0)
		case x.Manner != journal.Steady || !x.owed:
			return ""
		case x.beside:
			// What broke after a provocation is not the neighbours' doing.
			return trialIf(x.Outcome == journal.OK || x.broke() && !x.provoked)
		}
		return controlIf(x.Outcome == journal.OK)
	},
}, func(k *trail) results.Check {
	verdict := whyUntried(k.untried)
	for i, e := range k.steps {
		call := moveOf(e)
		alone := func(own bool, reply uint32) func(journal.Event) bool {
			return func(other journal.Event) bool {
				m := moveOf(other)
				return other.Probe.Step == journal.Control && (m.Question == call.Question && m.On == call.On) == own && (reply == 0 || m.Reply == reply)
			}
		}
		// The answer must be the same alone both before and after.
		before := slices.IndexFunc(k.steps[:i], alone(true, 0))
		if e.Probe.Step != journal.Trial || before < 0 {
			continue
		}
		usual := moveOf(k.steps[before]).Reply
		wavers := slices.ContainsFunc(k.steps, func(other journal.Event) bool { return alone(true, 0)(other) && moveOf(other).Reply != usual })
		steady := !wavers && slices.ContainsFunc(k.steps[i:], alone(true, usual))
		// If it is the other's answer, that one's steadiness will do.
		anothers := !wavers && call.Reply != usual && slices.ContainsFunc(k.steps[:i], alone(false, call.Reply)) &&
			(steady || slices.ContainsFunc(k.steps[i:], alone(false, call.Reply)) && slices.ContainsFunc(k.steps[:before], alone(false, call.Reply)))
		found := func(verdict results.Verdict, summary, got string) results.Check {
			return results.Check{Verdict: verdict, Summary: summary, Tools: []string{call.Tool}, Evidence: []string{"sent  " + e.Probe.Sent, "got   " + got}}
		}
		switch {
		case e.Outcome != journal.OK:
			return k.accuse("a call that is answered alone got no answer beside others", e)
		case anothers:
			return found(results.Fail, "beside other calls, one call got the answer that belongs to another", "the answer that the other call gets when it is alone")
		case !steady:
		case call.Reply == usual:
			verdict = results.Worse(verdict, pass("steady answers stayed the same beside other calls"))
		default:
			verdict = results.Worse(verdict, found(results.Warn, "an answer that is steady alone changed beside other calls", "another answer than just before and just after, alone"))
		}
	}
	return verdict
})
