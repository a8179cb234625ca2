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

var sessionsAreFreedCheck = ofServer(definition{
	name: "sessions-are-freed",
	rule: "Memory and descriptors come back after deleted sessions, dropped streams and requests with no session.",
	harm: "The process grows with every client that comes and goes, until it is killed or runs out of descriptors.",
	fix:  "Drop a session from every table when it closes, close a stream's socket when its client has gone, and create nothing for a request that you refuse.",
}, func(k *trail) results.Check {
	said := map[results.Verdict][]string{}
	var evidence []string
	for _, kind := range []struct {
		step journal.Step
		noun string
	}{{journal.DeletedSessions, "deleted session"}, {journal.DroppedStreams, "dropped stream"}, {journal.StrayRequests, "sessionless request"}} {
		left := leftBy(k.all(kind.step))
		if verdict, words := left.judge(kind.noun); verdict != "" {
			said[verdict], evidence = append(said[verdict], words), append(evidence, left.lines()...)
		}
	}
	if left := leftBy(k.all(journal.AbandonedSessions)); left.last.N >= 100 {
		each := size(slope(left.first, left.last))
		said[results.Pass] = append(said[results.Pass], each+" an abandoned session")
		evidence = append(evidence, left.lines()[0], "got   "+each+" each; only a soak can tell whether they expire")
	}
	verdict := results.Check{Evidence: evidence, Summary: strings.Join(slices.Concat(said[results.Fail], said[results.Warn]), "; ")}
	switch {
	case said[results.Fail] != nil:
		verdict.Verdict = results.Fail
	case said[results.Warn] != nil:
		verdict.Verdict = results.Warn
	case said[results.Skipped] != nil || said[results.Pass] == nil:
		verdict.Verdict, verdict.Fix = results.Skipped, "--only sessions-are-freed goes on for longer"
		verdict.Summary = strings.Join(append(said[results.Skipped], "too few were made to tell a leak from garbage"), "; ")
	default:
		verdict.Verdict, verdict.Summary = results.Pass, "no steady growth: "+strings.Join(said[results.Pass], ", ")
	}
	return verdict
})

const (
	// harmless and tolerable are the bytes that each may leave without a warning, and without a failure.
	harmless, tolerable = 1_000, 50_000
	// stretches is into how many parts the readings after the first third are cut.
	stretches = 4
	// few is how many must be made to say anything of memory, and enough how many to be sure of it.
	few, enough = 500, 2000
)

// leftover is what each of many leaves behind, by the readings of one kind of churn.
type leftover struct {
	// warm is the reading a third of the way in.
	first, warm, last journal.Event
	// bytes is since warm; low, high and lately are the least, the most and the last that a stretch of that showed.
	bytes, low, high, lately float64
	// even is true if nearly every reading grew alike, which a collected heap does not: it grows in jumps.
	even bool
}

func slope(from, to journal.Event) float64 {
	return float64(to.Probe.Bytes-from.Probe.Bytes) / float64(to.N-from.N)
}

func leftBy(readings []journal.Event) (l leftover) {
	if len(readings) == 0 {
		return l
	}
	l.first, l.last = readings[0], readings[len(readings)-1]
	warm := slices.CompactFunc(slices.Clone(readings[len(readings)/3:]), func(a, b journal.Event) bool { return a.N == b.N })
	if l.last.N < few || len(warm) <= stretches {
		return l
	}
	l.warm, l.bytes, l.low, l.high = warm[0], slope(warm[0], warm[len(warm)-1]), math.Inf(1), math.Inf(-1)
	for i := range stretches {
		each := slope(warm[i*(len(warm)-1)/stretches], warm[(i+1)*(len(warm)-1)/stretches])
		l.low, l.high, l.lately = min(l.low, each), max(l.high, each), each
	}
	odd := 0
	for i := range warm[1:] {
		if math.Abs(slope(warm[i], warm[i+1])-l.bytes) > l.bytes/3 {
			odd++
		}
	}
	l.even = odd <= len(warm)/8
	return l
}

func (l leftover) holdsDescriptors() bool {
	return l.last.N >= 100 && 2*(l.last.Probe.Descriptors-l.first.Probe.Descriptors) >= l.last.N
}

// leaks is true of steady growth that garbage cannot explain. A collector may let
// a process double before it runs, but does run in the course of many thousands.
func (l leftover) leaks() bool {
	if l.warm.Probe == nil || l.low < harmless {
		return false
	}
	grown := float64(l.last.Probe.Bytes-l.warm.Probe.Bytes) / float64(l.warm.Probe.Bytes)
	switch n := l.last.N; {
	case l.even && n >= enough/2:
		return grown > 0.1 && (l.bytes < tolerable || grown > 0.5)
	case n >= 5*enough:
		return grown > 0.5
	}
	return grown > 1 && (l.last.N >= enough || l.last.Probe.Bytes > 4*l.first.Probe.Bytes)
}

// Churned reports whether more of one kind of churn would add nothing to these readings.
func Churned(readings []journal.Event) bool {
	l := leftBy(readings)
	if decided := l.leaks() || l.holdsDescriptors() && l.last.N >= 200; decided || l.warm.Probe == nil {
		return decided
	}
	recent := readings[len(readings)-1-max(min(len(readings)/2, 10), len(readings)/4)]
	return l.last.N >= enough && l.lately < harmless && slope(recent, l.last) < harmless/2
}

// judge gives no verdict for a kind that was not made at all.
func (l leftover) judge(noun string) (results.Verdict, string) {
	switch {
	case l.holdsDescriptors():
		return results.Fail, "each " + noun + " leaves a descriptor open"
	case l.leaks() && l.bytes >= tolerable:
		return results.Fail, "each " + noun + " leaves " + size(l.bytes)
	case l.leaks():
		return results.Warn, "each " + noun + " leaves " + size(l.bytes)
	case l.last.N <= 2*stretches:
		return "", ""
	case l.warm.Probe == nil:
		return results.Skipped, "only " + text.Count(l.last.N, noun)
	case l.bytes < harmless:
		return results.Pass, size(l.bytes) + " a " + noun
	case l.lately < harmless:
		return results.Pass, fmt.Sprintf("%s a %s once it had levelled off", size(l.lately), noun)
	}
	return results.Skipped, fmt.Sprintf("%s took %s each", text.Count(l.last.N, noun), size(l.bytes))
}

func (l leftover) lines() []string {
	memory := ""
	if l.warm.Probe != nil {
		memory = fmt.Sprintf("%s each (%s to %s); ", size(l.bytes), size(l.low), size(l.high))
	}
	return []string{fmt.Sprintf("sent  %s× %s", text.Number(l.last.N), l.last.Probe.Sent),
		fmt.Sprintf("got   %s%d descriptors, from %d", memory, l.last.Probe.Descriptors, l.first.Probe.Descriptors)}
}

func size(bytes float64) string { return humanize.Bytes(uint64(max(bytes, 0))) }
