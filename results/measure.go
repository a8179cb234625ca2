package results

import (
	"context"
	"runtime"
	"time"

	hdr "github.com/HdrHistogram/hdrhistogram-go"
	"github.com/shirou/gopsutil/v4/cpu"

	"github.com/mcpquake/mcpquake/internal/base/hist"
)

// LatencyOf reads the percentiles of a histogram of nanoseconds, which may be nil.
func LatencyOf(h *hdr.Histogram) Latency {
	if h == nil || h.TotalCount() == 0 {
		return Latency{}
	}
	return Latency{
		P50:     hist.Millis(h, 50),
		P90:     hist.Millis(h, 90),
		P99:     hist.Millis(h, 99),
		P999:    hist.Millis(h, 99.9),
		Max:     hist.Millis(h, 100),
		Samples: h.TotalCount(),
	}
}

// ThisMachine describes the machine that the process runs on.
func ThisMachine() Machine {
	m := Machine{OS: runtime.GOOS, Arch: runtime.GOARCH, CPUs: runtime.NumCPU()}
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	if cpus, err := cpu.InfoWithContext(ctx); err == nil && len(cpus) > 0 {
		m.CPU = cpus[0].ModelName
	}
	return m
}
