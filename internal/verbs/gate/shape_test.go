package gate

import (
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/mcpquake/mcpquake/analysis/ab"
	"github.com/mcpquake/mcpquake/internal/engine/driver"
	"github.com/mcpquake/mcpquake/results"
)

func TestRepliesAreComparedByShape(t *testing.T) {
	says := func(words string) string { return `{"content":[{"type":"text","text":` + strconv.Quote(words) + `}]}` }
	rows, none := says(`{"id":"#","rows":[{"n":#},{"n":2},{"n":3}]}`), says(`{"id":"#","rows":[]}`)
	const refusal = `{"isError":true,"content":[]}`
	for name, c := range map[string]struct {
		base, head []string
		n          int
		want       results.Verdict
		says       string
	}{
		"other values":          {[]string{rows}, []string{rows}, 40, results.Pass, "40 replies"},
		"base varies too":       {[]string{rows, none, refusal}, []string{rows, none, refusal}, 40, results.Pass, ""},
		"keys that are ids":     {[]string{says(`{"#":1}`)}, []string{says(`{"#":1}`)}, 40, results.Pass, ""},
		"too few":               {[]string{rows}, []string{none}, 3, results.Skipped, "too few"},
		"an empty list":         {[]string{rows}, []string{none}, 40, results.Warn, "rows is a list with a length of 3 or more in base's replies, and of about 0"},
		"a field is gone":       {[]string{rows}, []string{says(`{"id":"#"}`)}, 40, results.Warn, "rows is a list in all 40 of base's replies, and missing in 40"},
		"a new field":           {[]string{says(`{}`)}, []string{says(`{"error":"down"}`)}, 40, results.Warn, "error is text in all 40 of head's"},
		"words for JSON":        {[]string{rows}, []string{says("no database")}, 40, results.Warn, "is an object in all 40 of base's replies, and text"},
		"some errors":           {[]string{rows}, []string{rows, refusal}, 40, results.Warn, "a success in all 40 of base's replies, and a tool's error"},
		"another kind of error": {[]string{refusal}, []string{""}, 40, results.Warn, "and JSON-RPC error -32603"},
	} {
		random := rand.New(rand.NewPCG(1, 2))
		draw := func(forms []string) ab.Replies {
			replies := ab.Replies{}
			for range c.n {
				result := strings.ReplaceAll(forms[random.IntN(len(forms))], "#", strconv.Itoa(random.IntN(1e6)))
				replies["find"] = append(replies["find"], shapeOf(driver.Reply{Method: "tools/call", Result: result, Code: -32603}))
			}
			return replies
		}
		got := ab.RepliesAgree(draw(c.base), draw(c.head))
		if got.Verdict != c.want || len(got.Evidence) > 1 || !strings.Contains(got.Summary+strings.Join(got.Evidence, ""), c.says) {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}
