package analysis

import (
	"testing"
	"time"

	"github.com/mcpquake/mcpquake/results/journal"
)

func TestFaultsAreCountedPastThoseThatAreListed(t *testing.T) {
	j := NewJudge(Setup{Upstreams: []Upstream{{}}, Users: 1})
	for n := range int64(faultsKept + 3) {
		at := time.Duration(n) * time.Millisecond
		j.Observe(journal.Event{At: at, Kind: journal.FaultBegan, Fault: "latency", N: n})
		j.Observe(journal.Event{At: at, Kind: journal.FaultEnded, Fault: "latency", N: n, Outcome: map[int64]journal.Outcome{0: journal.Missed}[n]})
	}
	if listed := j.Report().Faults; len(listed) != faultsKept || listed[faultsKept-1].Nth != faultsKept+2 {
		t.Errorf("%d are listed, the last being %+v", len(listed), listed[len(listed)-1])
	}
}
