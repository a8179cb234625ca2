package analysis

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mcpquake/mcpquake/analysis/leak"
	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

// SessionsAreFreed is a check of a server.
const SessionsAreFreed journal.Check = "sessions-are-freed"

var sessionsAreFreedCheck = ofServer(definition{
	name: string(SessionsAreFreed),
	rule: "Memory and descriptors come back after deleted sessions, dropped streams and requests with no session.",
	note: "For each of a kind, under 1 kB in the last third passes, and so does under 4 kB once the rise has slowed. Up to 50 kB warns; more, a descriptor or a " +
		"child fails. Growth that [warm-up](soak.md#leak-or-warm-up) could explain, or fewer than 500, is skipped. Only a soak can tell whether abandoned " +
		"sessions expire.",
	harm: "The process grows with every client that comes and goes, until it is killed or runs out of descriptors.",
	fix:  "Drop a session from every table when it closes, close a stream's socket when its client has gone, and create nothing for a request that you refuse.",
}, func(k *trail) results.Check {
	said := map[results.Verdict][]string{}
	var evidence []string
	for _, kind := range []struct {
		step journal.Step
		noun string
	}{{journal.DeletedSessions, "deleted session"}, {journal.DroppedStreams, "dropped stream"}, {journal.StrayRequests, "sessionless request"}} {
		events := k.all(kind.step)
		left := leak.Kept(heldIn(events))
		if verdict, words := left.Judge(kind.noun); verdict != "" {
			if !slices.Contains(said[verdict], words) {
				said[verdict] = append(said[verdict], words)
			}
			evidence = append(evidence, sentTimes(events[len(events)-1]), "got   "+left.Evidence())
		}
	}
	if events := k.all(journal.AbandonedSessions); len(events) > 0 && events[len(events)-1].N >= 100 {
		first, last := events[0], events[len(events)-1]
		each := leak.Size(float64(last.Probe.Bytes-first.Probe.Bytes) / float64(last.N))
		said[results.Pass] = append(said[results.Pass], each+" an abandoned session")
		evidence = append(evidence, sentTimes(last), "got   "+each+" each; only a soak can tell whether they expire")
	}
	verdict := results.Check{Evidence: evidence, Summary: strings.Join(slices.Concat(said[results.Fail], said[results.Warn]), "; ")}
	switch {
	case said[results.Fail] != nil:
		verdict.Verdict = results.Fail
	case said[results.Warn] != nil:
		verdict.Verdict = results.Warn
	case said[results.Skipped] != nil || said[results.Pass] == nil:
		verdict.Verdict, verdict.Fix = results.Skipped, "a larger --budget goes on for longer"
		verdict.Summary = strings.Join(append(said[results.Skipped], "too few were made to tell a leak from garbage"), "; ")
	default:
		verdict.Verdict, verdict.Summary = results.Pass, "no steady growth: "+strings.Join(said[results.Pass], ", ")
	}
	return verdict
})

// heldIn is the readings of one measurement.
func heldIn(events []journal.Event) (readings []leak.Held) {
	for _, e := range events {
		readings = append(readings, leak.Held{AtMS: e.At.Milliseconds(), N: e.N, Bytes: e.Probe.Bytes, Descriptors: e.Probe.Descriptors, Children: e.Probe.Children})
	}
	return readings
}

func sentTimes(last journal.Event) string {
	return fmt.Sprintf("sent  %s× %s", text.Number(last.N), last.Probe.Sent)
}
