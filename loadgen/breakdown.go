package loadgen

import (
	"slices"
	"time"

	"github.com/mcpquake/mcpquake/internal/base/hist"
)

// Mix is a Caller whose calls are of several operations, each with figures of its own.
type Mix interface {
	Caller
	// Operation returns call n's index in Options.Operations.
	Operation(n int64) int
}

// Breakdown is a run's figures by name. It survives gob and JSON.
type Breakdown struct {
	// Operations is in the order of Options.Operations, and adds up to the run's totals.
	Operations []Tally
	// Journeys counts whole journeys, of which one that was cut short is Cancelled.
	Journeys   []Tally
	PeakAgents int64
	// Vanished counts the agents that left without a word. It is for whoever plays them to fill in.
	Vanished int64
	// Window is the length of what followed the Ramp stages, if there were any. In a sum it is the longest.
	Window time.Duration
}

// Tally is the outcomes of one operation, or of one journey.
type Tally struct {
	Name                        string
	OK, Failed, Cancelled, Shed int64
	// Ways is Failed, by Options.WayOf.
	Ways [16]int64
	// InWindow is the part of OK that ended within the Window.
	InWindow int64
	// Latency is of those that succeeded.
	Latency hist.Lazy
	// FirstProgress and Silence are of the calls that had progress: the time to
	// its first report, and the longest that the call went without a word.
	FirstProgress, Silence hist.Lazy
}

// Add takes in the figures of a later run.
func (b *Breakdown) Add(next Breakdown) {
	b.Operations, b.Journeys = addByName(b.Operations, next.Operations), addByName(b.Journeys, next.Journeys)
	b.PeakAgents, b.Vanished = max(b.PeakAgents, next.PeakAgents), b.Vanished+next.Vanished
	b.Window = max(b.Window, next.Window)
}

func addByName(sums, more []Tally) []Tally {
	for _, t := range more {
		i := slices.IndexFunc(sums, func(sum Tally) bool { return sum.Name == t.Name })
		if i < 0 {
			i, sums = len(sums), append(sums, Tally{Name: t.Name})
		}
		sum := &sums[i]
		sum.OK, sum.Failed, sum.Cancelled, sum.Shed = sum.OK+t.OK, sum.Failed+t.Failed, sum.Cancelled+t.Cancelled, sum.Shed+t.Shed
		for way, n := range t.Ways {
			sum.Ways[way] += n
		}
		sum.InWindow += t.InWindow
		sum.Latency.Add(t.Latency)
		sum.FirstProgress.Add(t.FirstProgress)
		sum.Silence.Add(t.Silence)
	}
	return sums
}

func talliesOf(names []string) (tallies []Tally) {
	for _, name := range names {
		tallies = append(tallies, Tally{Name: name})
	}
	return tallies
}

func (t *Tally) count(s sample, latency time.Duration, timed, inWindow bool) {
	switch s.outcome {
	case succeeded:
		t.OK++
		if timed {
			t.Latency.Record(latency)
		}
		if inWindow {
			t.InWindow++
		}
	case failed:
		t.Failed++
		t.Ways[s.way]++
	case cancelled:
		t.Cancelled++
	}
}
