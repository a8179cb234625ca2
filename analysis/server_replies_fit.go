package analysis

import (
	"fmt"

	"github.com/mcpquake/mcpquake/analysis/leak"
	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

// RepliesFit is a check of a server.
const RepliesFit journal.Check = "replies-fit"

// Hosts take about so many tokens of a reply, and a token is about so many characters.
const mostTokens, tokenLength = 25_000, 4

var repliesFitCheck = ofServer(definition{
	name:    string(RepliesFit),
	rule:    "An ordinary call's text fits in what hosts accept: about 25,000 tokens.",
	note:    "A token counts as four characters. Images and audio do not count.",
	harm:    "The host cuts the reply short or refuses it, or it fills the model's context.",
	fix:     "Return a page and a cursor, or a summary and a link to a resource.",
	warnsIf: always,
}, func(k *trail) results.Check {
	var longest int64
	return k.eachTool(func(t toolSteps) results.Check {
		e := t.steps[len(t.steps)-1]
		longest = max(longest, e.N)
		if e.N <= mostTokens*tokenLength {
			return pass("")
		}
		return results.Check{Verdict: results.Fail, Summary: fmt.Sprintf("%s returns about %s tokens", t.title(), text.Number(e.N/tokenLength/1000*1000)),
			Evidence: []string{"sent  " + e.Probe.Sent, fmt.Sprintf("got   %s characters of text, in a result of %s", text.Number(e.N), leak.Size(float64(e.Probe.Bytes)))}}
	}, func(tools string) string {
		return fmt.Sprintf("the longest reply of %s has about %s", tools, text.Count(longest/tokenLength, "token"))
	})
})
