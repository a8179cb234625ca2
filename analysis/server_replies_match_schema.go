package analysis

import (
	"slices"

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
}, func(k *trail) results.Check {
	trials := k.all(journal.Trial)
	if i := slices.IndexFunc(trials, func(e journal.Event) bool { return e.Outcome != journal.OK }); i >= 0 {
		return results.Check{Verdict: results.Fail, Summary: "a tool does not keep to the rules of outputSchema",
			Evidence: []string{"sent  " + text.Line(trials[i].Probe.Sent, 300), "got   " + text.Line(trials[i].Text, 400)}}
	}
	if k.last(journal.Called).Kind != "" {
		return pass("the result of a call fitted its schema, of %s", text.Count(len(trials)-1, "valid one"))
	}
	return pass("it lists %s; no result was held against one", text.Count(len(trials), "valid outputSchema"))
})
