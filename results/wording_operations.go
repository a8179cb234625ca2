package results

import (
	"slices"

	"github.com/mcpquake/mcpquake/internal/base/text"
)

// breakdown is an arm's figures by name.
type breakdown struct {
	Arm, Agents string
	Tables      []table
}

// brokenDown is false for an arm whose only operation has the arm's own figures.
func (a *Arm) brokenDown() bool { return len(a.Operations) > 1 || a.Journeys != nil }

func (r *Result) breakdowns() (all []breakdown) {
	for _, a := range r.Arms {
		if a.brokenDown() {
			tables := []table{a.operationTable(), a.progressTable(), a.Journeys.table()}
			all = append(all, breakdown{a.Name, a.Journeys.words(), slices.DeleteFunc(tables, func(t table) bool { return len(t.Rows) == 0 })})
		}
	}
	return all
}

// cells picks from p50, p90, p99, p99.9 and max by index.
func (l Latency) cells(which ...int) (cells []string) {
	for _, i := range which {
		cells = append(cells, millisOrAbsent(l.trusted()[i]))
	}
	return cells
}

func (a *Arm) operationTable() table {
	t := table{Head: []string{"operation", "ok", "errors", "p50", "p90", "p99", "max"}}
	for _, op := range a.Operations {
		counts := []string{op.Name, text.Number(op.Calls.OK), text.Number(op.Calls.Failed + op.Calls.Shed)}
		t.Rows = append(t.Rows, append(counts, op.Latency.cells(0, 1, 2, 4)...))
	}
	return t
}

func (a *Arm) progressTable() table {
	t := table{Head: []string{"progress", "calls", "first, p50", "first, max", "longest silence"}}
	for _, op := range a.Operations {
		if n := op.FirstProgress.Samples; n > 0 {
			t.Rows = append(t.Rows, slices.Concat([]string{op.Name, text.Number(n)}, op.FirstProgress.cells(0, 4), op.Silence.cells(4)))
		}
	}
	return t
}

func (all *Journeys) table() table {
	t := table{Head: []string{"journey", "completed", "failed", "cut short", "p50", "p99", "max"}}
	if all == nil {
		return t
	}
	for _, j := range all.ByName {
		counts := []string{j.Name, text.Number(j.Completed), text.Number(j.Failed), text.Number(j.CutShort)}
		t.Rows = append(t.Rows, append(counts, j.Duration.cells(0, 2, 4)...))
	}
	return t
}

func (all *Journeys) words() string {
	if all == nil {
		return ""
	}
	return text.Count(all.Started, "agent") + ", at most " + text.Number(all.PeakAgents) + " at once" +
		when(all.Vanished > 0, "; "+text.Number(all.Vanished)+" vanished")
}

func (s *screen) breakdowns(r *Result) {
	for _, b := range r.breakdowns() {
		s.heading("Operations, "+b.Arm, b.Agents)
		for _, t := range b.Tables {
			s.table(t)
		}
	}
}

// breakdownText is the screen's tables, for a view that holds only text.
func (r *Result) breakdownText() string {
	var s screen
	s.breakdowns(r)
	return s.String()
}
