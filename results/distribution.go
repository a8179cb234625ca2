package results

import (
	"math"
	"strconv"

	"github.com/mcpquake/mcpquake/internal/base/hist"
)

// distribution is several arms' latencies, binned on one logarithmic axis.
type distribution struct {
	// low and high are whole powers of ten, of milliseconds.
	low, high int
	arms      []binned
}

type binned struct {
	name string
	// shares is the share of the arm's calls in each bin.
	shares []float64
}

// distribute leaves out an arm that has no readable histogram.
func distribute(arms []Arm, bins int) distribution {
	type bar struct{ at, share float64 }
	var d distribution
	var bars [][]bar
	low, high := math.Inf(1), math.Inf(-1)
	for _, arm := range arms {
		h, err := hist.Decode(arm.Histograms.Latency)
		if err != nil || h.TotalCount() == 0 {
			continue
		}
		var own []bar
		for _, b := range h.Distribution() {
			if b.Count > 0 {
				at := math.Log10(max(float64(b.To), 1e3) / 1e6)
				low, high = min(low, at), max(high, at)
				own = append(own, bar{at, float64(b.Count) / float64(h.TotalCount())})
			}
		}
		d.arms, bars = append(d.arms, binned{arm.Name, make([]float64, bins)}), append(bars, own)
	}
	if len(d.arms) == 0 {
		return d
	}
	d.low, d.high = int(math.Floor(low)), int(math.Floor(high))+1
	for i, own := range bars {
		for _, b := range own {
			bin := int((b.at - float64(d.low)) / float64(d.high-d.low) * float64(bins))
			d.arms[i].shares[min(bin, bins-1)] += b.share
		}
	}
	return d
}

// roundTime labels an axis with a round number of milliseconds.
func roundTime(ms float64) string {
	unit := " ms"
	switch {
	case ms >= 999.9:
		ms, unit = ms/1000, " s"
	case ms < 0.0999:
		ms, unit = ms*1000, " µs"
	}
	return strconv.FormatFloat(ms, 'g', 6, 64) + unit
}
