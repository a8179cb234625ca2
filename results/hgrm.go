package results

import (
	"bytes"
	"fmt"
	"io"
	"time"

	"github.com/mcpquake/mcpquake/internal/base/hist"
	"github.com/mcpquake/mcpquake/internal/base/text"
)

// writeHGRM writes each arm's percentile distribution, in milliseconds, after a comment that names it.
func writeHGRM(w io.Writer, r *Result) error {
	const ticksPerHalfDistance = 5
	var out bytes.Buffer
	for _, arm := range r.Arms {
		h, err := hist.Decode(arm.Histograms.Latency)
		if err != nil {
			return fmt.Errorf("arm %.40q: %w", arm.Name, err)
		}
		fmt.Fprintf(&out, "# %s: latency in milliseconds of %s\n", text.Line(arm.Name, 80), text.Count(h.TotalCount(), "successful call"))
		if h.TotalCount() == 0 {
			continue
		}
		if _, err := h.PercentilesPrint(&out, ticksPerHalfDistance, float64(time.Millisecond)); err != nil {
			return err
		}
	}
	_, err := out.WriteTo(w)
	return err
}
