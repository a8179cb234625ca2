package observe

import (
	"sync"
	"time"

	"github.com/mcpquake/mcpquake/results/journal"
	"github.com/mcpquake/mcpquake/targets"
)

// noticeable is the shortest stall that is recorded.
const noticeable = 100 * time.Millisecond

// WatchStalls records each time that this process, or one that it started, goes without a CPU, until stop is called.
// It is for probes. Under load, the polls of the driver show the stalls of both of our processes.
func (o *Observer) WatchStalls() (stop func()) {
	var watchers sync.WaitGroup
	done := make(chan struct{})
	every := func(pause time.Duration, look func(slept time.Duration)) {
		watchers.Go(func() {
			for watching := true; watching; {
				asleep := time.Now()
				select {
				case <-time.After(pause):
				case <-done:
					watching = false
				}
				look(time.Since(asleep))
			}
		})
	}
	const often, seldom = 20 * time.Millisecond, 250 * time.Millisecond
	every(often, func(slept time.Duration) {
		if late := slept - often; late > noticeable {
			o.Stalled(late)
		}
	})
	starvation := targets.WatchStarvation()
	every(seldom, func(slept time.Duration) {
		if waited := min(starvation.Since(), slept); waited > noticeable {
			o.Record(journal.Event{Kind: journal.Stalled, N: int64(waited), Text: "the subject"})
		}
	})
	return func() {
		close(done)
		watchers.Wait()
	}
}
