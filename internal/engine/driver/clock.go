package driver

import (
	"slices"
	"time"
)

// Clock reads the time since an origin that several processes share.
type Clock struct{ origin time.Time }

// NewClock ties a wall-clock origin to this process's monotonic clock. One
// reading could be torn by a preemption between the two, so it takes a median.
func NewClock(origin time.Time) Clock {
	estimates := make([]time.Time, 9)
	for i := range estimates {
		now := time.Now()
		estimates[i] = now.Add(origin.Round(0).Sub(now))
	}
	slices.SortFunc(estimates, time.Time.Compare)
	return Clock{estimates[len(estimates)/2]}
}

// Now is the journal's time.
func (c Clock) Now() time.Duration { return time.Since(c.origin) }
