package analysis

import (
	"fmt"
	"slices"

	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

// NoDoubledRequest is a check of a server.
const NoDoubledRequest journal.Check = "no-doubled-request"

var noDoubledRequestCheck = ofServer(definition{
	name:   string(NoDoubledRequest),
	rule:   "A writing tool's POST or PATCH, whose reply was lost, is not sent again without an idempotency key.",
	note:   "A key that changes with each try is none. A GraphQL query is no write.",
	harm:   "One call orders, pays or posts twice.",
	clause: "RFC 9110: a client SHOULD NOT automatically retry a request with a non-idempotent method.",
	fix:    "Do not retry a POST or a PATCH, or send the same Idempotency-Key with every try.",
}, func(k *trail) results.Check {
	return k.judgeBehind("a write whose reply was lost was not doubled", func(_ journal.Event, b *journal.Behind) (string, bool) {
		tries := repeated(b.Requests, func(a journal.Asked) bool { return a.Writes })
		var keys []int
		effects := 0
		for _, asked := range tries {
			if asked.Key == 0 || !slices.Contains(keys, asked.Key) {
				keys, effects = append(keys, asked.Key), effects+1
			}
		}
		if effects <= max(b.Usual, 1) {
			return "", len(tries) > 0
		}
		how := "no idempotency key"
		if keys[0] != 0 {
			how = "a new idempotency key each time"
		}
		return fmt.Sprintf("%s sent its %s to %s %d times, with %s, when the reply was lost", b.Tool, tries[0].Method, b.Host, len(tries), how), true
	})
})
