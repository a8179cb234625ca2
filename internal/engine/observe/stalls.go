package observe

import (
	"sync"
	"time"
)

// WatchStalls records each time that this process goes without a CPU, until stop is called.
// It is for probes. Under load, the polls of the driver show the stalls of both processes.
func (o *Observer) WatchStalls() (stop func()) {
	const every, noticeable = 20 * time.Millisecond, 100 * time.Millisecond
	var watcher sync.WaitGroup
	done := make(chan struct{})
	watcher.Go(func() {
		for watching := true; watching; {
			asleep := time.Now()
			select {
			case <-time.After(every):
			case <-done:
				watching = false
			}
			if late := time.Since(asleep) - every; late > noticeable {
				o.Stalled(late)
			}
		}
	})
	return func() {
		close(done)
		watcher.Wait()
	}
}
