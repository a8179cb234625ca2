package analysis

import (
	"testing"
	"time"

	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

func TestAStallExcusesOnlyACaseThatRestsOnTime(t *testing.T) {
	for _, c := range []struct {
		rests   journal.Outcome
		stalled bool
		want    results.Verdict
		causes  results.Causes
	}{
		{journal.TimedOut, false, results.Fail, results.Causes{Server: 1}},
		{journal.TimedOut, true, results.Inconclusive, results.Causes{Machine: 1}},
		{journal.OK, true, results.Fail, results.Causes{Machine: 1}},
	} {
		h := newHistory(func(s *Setup) { s.Probes, s.Contract = true, true })
		h.add(journal.Event{Kind: journal.ProbeBegan})
		h.add(journal.Event{Kind: journal.CaseBegan, Text: "deadline: a", Probe: &journal.Probe{}})
		h.want(t, "deadline: a", results.Inconclusive, "not judged")
		h.wait(time.Second)
		h.add(journal.Event{Kind: journal.Probed, Outcome: journal.TimedOut, Probe: &journal.Probe{Took: time.Second}})
		h.add(journal.Event{Kind: journal.CaseEnded, Text: "no reply", Outcome: c.rests, Probe: &journal.Probe{Step: journal.Step(results.Fail)}})
		if c.stalled {
			h.add(journal.Event{Kind: journal.Stalled, N: int64(time.Second)})
		}
		h.want(t, "deadline: a", c.want, "no reply")
		if report := h.Report(); report.Causes[""] != c.causes || len(report.Checks) != 1 {
			t.Errorf("%+v: got %+v", c, report)
		}
	}
}
