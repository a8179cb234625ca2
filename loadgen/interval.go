package loadgen

import (
	"sync"
	"time"

	"github.com/mcpquake/mcpquake/internal/base/hist"
)

// reportIntervals calls OnInterval until the function that it returns reports the last one.
func (r *run) reportIntervals() (finish func()) {
	if r.OnInterval == nil {
		return func() {}
	}
	before := Interval{Latency: hist.New()}
	report := func() {
		sums := r.recorder.cut(before.Latency)
		sums.Scheduled, sums.At = r.scheduled.Load(), r.now()
		r.OnInterval(Interval{
			At:        before.At,
			Length:    sums.At - before.At,
			Scheduled: sums.Scheduled - before.Scheduled,
			OK:        sums.OK - before.OK,
			Failed:    sums.Failed - before.Failed,
			Cancelled: sums.Cancelled - before.Cancelled,
			Shed:      sums.Shed - before.Shed,
			InFlight:  r.inFlight.now.Load(),
			Latency:   sums.Latency,
		})
		sums.Latency.Reset()
		before = sums
	}

	done := make(chan struct{})
	var reporter sync.WaitGroup
	reporter.Go(func() {
		for ticks := time.Tick(r.Every); ; {
			select {
			case <-ticks:
				report()
			case <-done:
				report()
				return
			}
		}
	})
	return func() {
		close(done)
		reporter.Wait()
	}
}

// breakdown shares no memory with the run.
func (r *run) breakdown() (b Breakdown) {
	r.recorder.flush()
	r.recorder.edit(func(t *Totals) { b.Add(t.Breakdown) })
	b.PeakAgents = r.present.peak.Load()
	return b
}
