package analysis

import (
	"fmt"

	"github.com/dustin/go-humanize"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

// SlowReaderIsolated is a check of a server.
const SlowReaderIsolated journal.Check = "slow-reader-isolated"

var slowReaderCheck = ofServer(definition{
	name:    string(SlowReaderIsolated),
	rule:    "A subscriber that stops reading does not starve the others.",
	harm:    "One laptop that goes to sleep stops the updates of every other subscriber.",
	fix:     "Give each subscriber a bounded queue of its own, and drop its updates or its stream when that is full.",
	warnsIf: always,
}, func(k *trail) results.Check {
	before, stalled, after := k.last(journal.Control), k.last(journal.Trial), k.last(journal.Aftermath)
	var sent int64
	for _, e := range k.all(journal.Trial) {
		sent += e.Probe.Bytes
	}
	switch {
	case before.N >= 4 && stalled.N == 0 && after.N > 0:
		verdict := results.Check{Verdict: results.Fail, Summary: "while one subscriber did not read, the other got no updates"}
		for _, e := range []journal.Event{before, stalled, after} {
			verdict.Evidence = append(verdict.Evidence, fmt.Sprintf("%s: the other got %s in %s", e.Probe.Sent, text.Count(e.N, "update"), text.Duration(e.Probe.Took)))
		}
		return verdict
	case sent < socketBuffers || stalled.N == 0:
		return results.Check{Verdict: results.Skipped, Summary: "too little was sent to fill a slow reader's socket", Fix: "subscribe to a resource that changes by over 1 MB a second"}
	}
	return pass("while one subscriber did not read, the other got %s", humanize.Bytes(uint64(sent)))
})

// socketBuffers is more than the kernel holds for a reader that has stopped.
const socketBuffers = 10 << 20
