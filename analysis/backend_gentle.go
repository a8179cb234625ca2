package analysis

import (
	"fmt"
	"time"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

// GentleOnBackend is a check of a server.
const GentleOnBackend journal.Check = "gentle-on-backend"

const (
	mostTries = 10
	// mostDials leaves room for a pool that opens all its connections again.
	mostDials = 60
	// noPause is less than any backoff that helps.
	noPause = 25 * time.Millisecond
)

var gentleOnBackendCheck = ofServer(definition{
	name: string(GentleOnBackend),
	rule: "Retries of a backend are bounded, back off and honour Retry-After, and connections to it are reused.",
	note: "It warns of over 10 tries, of 3 or more with under 25 ms between any two, and of a new connection for every one of 5 calls. Reuse is not judged for a " +
		"client that treats a proxy differently, as axios does.",
	harm:    "The server multiplies the load on a backend that is already in trouble, and gets its key throttled.",
	fix:     "Retry a few times at most, with a growing pause that is no less than Retry-After, and share one HTTP client between calls.",
	warnsIf: always,
}, func(k *trail) results.Check {
	// Retries do more harm than connections, and so are worded first.
	judged := *k
	judged.steps = append(k.all(journal.Trial), k.all(journal.InTurn)...)
	return judged.judgeBehind("it was gentle on a backend that failed", func(e journal.Event, b *journal.Behind) (string, bool) {
		if e.Probe.Step == journal.InTurn {
			return reconnects(e, b), false
		}
		return hammers(e, b), b.Count > 0
	})
})

func reconnects(e journal.Event, b *journal.Behind) string {
	connections := map[int64]bool{}
	for _, asked := range b.Requests {
		connections[asked.Conn] = true
	}
	if int64(len(b.Requests)) < e.N || len(connections) < len(b.Requests) {
		return ""
	}
	return fmt.Sprintf("%s opened a new connection to %s for each of %s", b.Tool, b.Host, text.Count(len(b.Requests), "request"))
}

func hammers(e journal.Event, b *journal.Behind) string {
	tries := repeated(b.Requests, func(a journal.Asked) bool { return a.Method != "" })
	var shortest, longest time.Duration
	for i := 1; i < len(tries); i++ {
		pause := tries[i].After - tries[i-1].After
		if i == 1 || pause < shortest {
			shortest = pause
		}
		longest = max(longest, pause)
	}
	switch {
	case len(tries) > mostTries*max(b.Usual, 1), len(tries) == 0 && b.Count > mostDials:
		return fmt.Sprintf("one call of %s tried %s in %s when %s", b.Tool, text.Count(b.Count, "time"), text.Duration(e.Probe.Took), conductOf(b))
	// Several requests at once cannot be told from retries.
	case b.Usual != 1 || len(tries) < 2:
	case shortest < b.RetryAfter*9/10:
		return fmt.Sprintf("%s tried again after %s when %s", b.Tool, text.Duration(shortest), conductOf(b))
	case len(tries) >= 3 && longest < noPause:
		return fmt.Sprintf("%s tried %d times with no pause when %s", b.Tool, len(tries), conductOf(b))
	}
	return ""
}
