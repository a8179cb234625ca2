package behind

import (
	"strings"

	"github.com/mcpquake/mcpquake/internal/base/content"
	"github.com/mcpquake/mcpquake/internal/engine/bare"
)

// novel is the text of a reply under a fault, less the words that the tool also gives while its backend works.
// Those may be the backend's, from a cache, and that must reach no screen. The keys of JSON stay.
func novel(said, known string) string {
	const most = 2000
	if said == known {
		return "the same as when the backend works"
	}
	familiar := map[string]bool{}
	for _, at := range content.Words(known) {
		familiar[known[at[0]:at[1]]] = true
	}
	said = said[:min(len(said), most)]
	var shown strings.Builder
	from := 0
	for _, at := range content.Words(said) {
		if familiar[said[at[0]:at[1]]] && !strings.HasPrefix(said[at[1]:], `":`) {
			shown.WriteString(said[from:at[0]] + "…")
			from = at[1]
		}
	}
	return shown.String() + said[from:]
}

func textOf(answer bare.Answer) string {
	var parts []string
	for _, part := range answer.Result.Get("content.#.text").Array() {
		parts = append(parts, part.Str)
	}
	if len(parts) == 0 {
		return answer.Result.Get("structuredContent").Raw
	}
	return strings.Join(parts, " ")
}
