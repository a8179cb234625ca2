package load

import (
	"github.com/mcpquake/mcpquake/internal/base/hist"
	"github.com/mcpquake/mcpquake/results"
)

// saveBreakdown gives the arm its operations and journeys. Their histograms were made here, so adding them cannot fail.
func (s Slice) saveBreakdown(arm *results.Arm) {
	for _, t := range s.Operations {
		op := results.Operation{Name: t.Name,
			Calls: results.Calls{Scheduled: t.OK + t.Failed + t.Cancelled + t.Shed, OK: t.OK, Failed: t.Failed, Cancelled: t.Cancelled, Shed: t.Shed}}
		h := &op.Histograms
		h.Latency, h.FirstProgress, h.Silence = hist.Encode(t.Latency.Histogram), hist.Encode(t.FirstProgress.Histogram), hist.Encode(t.Silence.Histogram)
		if op.Calls.Scheduled > 0 {
			_ = arm.AddOperation(op)
		}
	}
	if len(s.Journeys) > 0 {
		arm.Journeys = &results.Journeys{PeakAgents: s.PeakAgents, Vanished: s.Vanished}
	}
	for _, t := range s.Journeys {
		_ = arm.Journeys.Add(results.Journey{Name: t.Name, Started: t.OK + t.Failed + t.Cancelled,
			Completed: t.OK, Failed: t.Failed, CutShort: t.Cancelled, Histogram: hist.Encode(t.Latency.Histogram)})
	}
}

// Itemized is Partial with each operation's figures, which cost the driver more to give.
func (g *Generator) Itemized() Slice {
	slice := g.Partial()
	if err := g.Call("Sofar", nil, &slice.Breakdown); err != nil || len(slice.Operations) == 0 {
		return slice
	}
	// They are newer than the last interval, and the totals must agree with them.
	slice.OK, slice.Failed, slice.Cancelled, slice.Shed = 0, 0, 0, 0
	for _, op := range slice.Operations {
		slice.OK, slice.Failed = slice.OK+op.OK, slice.Failed+op.Failed
		slice.Cancelled, slice.Shed = slice.Cancelled+op.Cancelled, slice.Shed+op.Shed
	}
	slice.Scheduled = slice.OK + slice.Failed + slice.Cancelled + slice.Shed
	return slice
}
