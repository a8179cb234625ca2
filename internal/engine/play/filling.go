package play

import (
	"strings"
	"sync"

	"github.com/tidwall/gjson"

	"github.com/mcpquake/mcpquake/internal/base/text"
)

// filler has characters of one to four bytes, so that some straddle any chunk's edge.
const filler = "aé€😀 "

// Filling is the value of {{fill}}.
func Filling(bytes int) string { return strings.Repeat(filler, bytes/len(filler)) }

// damaged matches a character that was split with whole ones on both sides, which no mere truncation gives, or filler read as Latin-1.
var damaged = text.Pattern(`[` + filler + `]{6}\x{FFFD}+[` + filler + `]{6}|aÃ©â`)

// enoughFilling is more than a pipe holds, since less may have met no chunk's edge.
var enoughFilling = sync.OnceValue(func() string { return Filling(66_000) })

// proofread reports whether a result's text repeats enough of the filling to judge, and returns the first damage to it.
func proofread(result gjson.Result) (repeats bool, damage string) {
	for _, block := range result.Get("content.#.text").Array() {
		// The pattern is slow on megabytes.
		at := max(strings.IndexRune(block.Str, '\uFFFD'), strings.Index(block.Str, "Ã©"))
		if at >= 0 {
			const around = 4 * len(filler)
			damage = damaged().FindString(block.Str[max(at-around, 0):min(at+around, len(block.Str))])
		}
		repeats = repeats || damage != "" || strings.Contains(block.Str, enoughFilling())
		if damage != "" {
			break
		}
	}
	return repeats, damage
}
