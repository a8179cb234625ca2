package analysis

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

// What each may leave behind, in bytes, without a warning and without a failure.
const harmless, tolerable = 1_000, 50_000

var sessionsAreFreedCheck = ofServer(definition{
	name: "sessions-are-freed",
	rule: "Memory and descriptors come back after deleted sessions, dropped streams and requests with no session.",
	harm: "The process grows with every client that comes and goes, until it is killed or runs out of descriptors.",
	fix:  "Drop a session from every table when it closes, close a stream's socket when its client has gone, and create nothing for a request that you refuse.",
}, func(k *trail) results.Check {
	verdict := results.Check{Verdict: results.Skipped, Summary: "too few sessions, streams and requests could be made to measure"}
	var costs, leaks []string
	for _, kind := range []struct {
		step journal.Step
		noun string
	}{{journal.DeletedSessions, "deleted session"}, {journal.DroppedStreams, "dropped stream"}, {journal.StrayRequests, "sessionless request"}} {
		readings := k.all(kind.step)
		cost, measured := costOf(readings)
		if cost.descriptors >= 0.5 {
			verdict.Verdict, leaks = results.Fail, append(leaks, "each "+kind.noun+" leaves a descriptor open")
		} else if !measured {
			continue
		} else if costs = append(costs, size(cost.bytes)+" a "+kind.noun); cost.low >= harmless {
			leaks = append(leaks, "each "+kind.noun+" leaves "+size(cost.bytes))
			if cost.low >= tolerable {
				verdict.Verdict = results.Fail
			} else if verdict.Verdict != results.Fail {
				verdict.Verdict = results.Warn
			}
		}
		verdict.Evidence = append(verdict.Evidence, cost.words(readings, measured)...)
	}
	if readings := k.all(journal.AbandonedSessions); len(readings) > 0 && readings[len(readings)-1].N > 0 {
		from, to := readings[0], readings[len(readings)-1]
		cost := size(float64(to.Probe.Bytes-from.Probe.Bytes) / float64(to.N))
		costs = append(costs, cost+" an abandoned one")
		verdict.Evidence = append(verdict.Evidence, fmt.Sprintf("sent  %s× %s", text.Number(to.N), to.Probe.Sent), "got   "+cost+" each; only a soak can tell whether they expire")
	}
	if leaks != nil {
		verdict.Summary = strings.Join(leaks, "; ")
	} else if len(costs) > 0 {
		verdict.Verdict, verdict.Summary = results.Pass, "no steady growth: "+strings.Join(costs, ", ")
	}
	return verdict
})

// leftover is what each of many leaves behind. low and high are the least and the most that any stretch showed.
type leftover struct{ bytes, low, high, descriptors float64 }

const (
	stretches = 4
	// fewest is how many it takes to tell a leak from a heap that is finding its size.
	fewest = 1000
)

// costOf takes resident memory for a leak only if it grows in every stretch after the first third, as a heap that is warming up does not.
func costOf(readings []journal.Event) (c leftover, measured bool) {
	if len(readings) == 0 {
		return c, false
	}
	first, last := readings[0], readings[len(readings)-1]
	if last.N >= 100 {
		c.descriptors = float64(last.Probe.Descriptors-first.Probe.Descriptors) / float64(last.N)
	}
	warm := slices.CompactFunc(slices.Clone(readings[len(readings)/3:]), func(a, b journal.Event) bool { return a.N == b.N })
	if last.N < fewest || len(warm) <= stretches {
		return c, false
	}
	slope := func(from, to journal.Event) float64 {
		return float64(to.Probe.Bytes-from.Probe.Bytes) / float64(to.N-from.N)
	}
	c.bytes, c.low, c.high = slope(warm[0], warm[len(warm)-1]), math.Inf(1), math.Inf(-1)
	for i := range stretches {
		each := slope(warm[i*(len(warm)-1)/stretches], warm[(i+1)*(len(warm)-1)/stretches])
		c.low, c.high = min(c.low, each), max(c.high, each)
	}
	return c, true
}

func (c leftover) words(readings []journal.Event, measured bool) []string {
	first, last := readings[0], readings[len(readings)-1]
	memory := ""
	if measured {
		memory = fmt.Sprintf("%s each (%s to %s), and ", size(c.bytes), size(c.low), size(c.high))
	}
	return []string{fmt.Sprintf("sent  %s× %s", text.Number(last.N), last.Probe.Sent),
		fmt.Sprintf("got   %s%d descriptors where there were %d", memory, last.Probe.Descriptors, first.Probe.Descriptors)}
}

func size(bytes float64) string { return humanize.Bytes(uint64(max(bytes, 0))) }
