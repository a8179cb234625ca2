package timed

import (
	"fmt"
	"math"

	"github.com/mcpquake/mcpquake/internal/base/hist"
	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/internal/engine/load"
)

// drift is the factor by which two turns of one arm may differ, if its figures are to be compared with another's.
const drift = 2

// turn is what one turn of an arm measured, under the load from which its figures are shown. Zero is unknown.
type turn struct{ p50, p90, throughput float64 }

func turnOf(s load.Slice, saturated bool) (t turn) {
	if saturated {
		return turn{throughput: s.Throughput()}
	}
	if s.OK >= 5 {
		t.p50 = hist.Millis(s.Latency, 50)
	}
	if s.OK >= 3*hist.SamplesFor(90) {
		t.p90 = hist.Millis(s.Latency, 90)
	}
	return t
}

// disagreement says how an arm's turns differ too much, or returns "". A ratio would then
// show when each arm happened to run. A few milliseconds are the scheduler's on any shared machine.
func disagreement(turns []turn) string {
	for _, figure := range []struct {
		name  string
		of    func(turn) float64
		noise float64
		show  func(float64) string
	}{
		{"p50", func(t turn) float64 { return t.p50 }, 1, text.Millis},
		{"p90", func(t turn) float64 { return t.p90 }, 5, text.Millis},
		{"calls/s", func(t turn) float64 { return t.throughput }, 0, text.Figure},
	} {
		low, high := math.Inf(1), 0.0
		for _, t := range turns {
			if value := figure.of(t); value > 0 {
				low, high = min(low, value), max(high, value)
			}
		}
		if high > drift*low && high-low > figure.noise {
			return fmt.Sprintf("the turns disagree, with %s from %s to %s", figure.name, figure.show(low), figure.show(high))
		}
	}
	return ""
}
