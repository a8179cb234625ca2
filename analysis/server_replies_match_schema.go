package analysis

import (
	"slices"
	"strings"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

// RepliesMatchSchema is a check of a server.
const RepliesMatchSchema journal.Check = "replies-match-schema"

var repliesMatchSchemaCheck = ofServer(definition{
	name:   string(RepliesMatchSchema),
	rule:   "An outputSchema is valid, and structuredContent keeps to it.",
	harm:   "The official clients validate both: they refuse the result, or the whole list of tools.",
	clause: `Tools, Output Schema: servers MUST provide structured results that conform to it. Before 2026-07-28 its root is "type": "object".`,
	fix:    "Return structuredContent that fits the schema, or declare no outputSchema.",
	sees: func(x *exchange) journal.Step {
		if x.Misfit != "" {
			x.Outcome, x.Text, x.Probe = journal.Errored, x.Misfit, new(*x.Probe)
			x.Probe.Tool = x.Tool
		}
		return trialIf(x.Misfit != "")
	},
}, func(k *trail) results.Check {
	trials := k.all(journal.Trial)
	if wrong := slices.DeleteFunc(slices.Clone(trials), func(e journal.Event) bool { return e.Outcome == journal.OK }); len(wrong) > 0 {
		verdict := results.Check{Verdict: results.Fail}
		for _, e := range wrong {
			if e.Probe.Tool != "" && slices.Contains(verdict.Tools, e.Probe.Tool) {
				continue
			}
			verdict.Tools = append(verdict.Tools, toolOf(e)...)
			verdict.Evidence = append(verdict.Evidence, "sent  "+text.Line(e.Probe.Sent, 300), "got   "+text.Line(e.Text, 400))
		}
		verdict.Summary = "a tool does not keep to the rules of outputSchema"
		if verdict.Tools != nil {
			verdict.Summary += ": " + text.Line(strings.Join(verdict.Tools, ", "), 200)
		}
		return verdict
	}
	if called := len(k.all(journal.Called)); called > 0 {
		return pass("the result of %s fitted its schema, of %s", text.Count(called, "call"), text.Count(len(trials)-called, "valid one"))
	}
	return pass("it lists %s; no result was held against one", text.Count(len(trials), "valid outputSchema"))
})
