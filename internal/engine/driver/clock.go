package driver

import (
	"slices"
	"time"
)

// Clock reads the time since an origin that several processes share.
type Clock struct{ origin time.Duration }

// NewClock ties a wall-clock origin to this process's monotonic clock. One
// reading could be torn by a preemption between the two, so it takes a median.
func NewClock(origin time.Time) Clock {
	estimates := make([]time.Duration, 9)
	for i := range estimates {
		wall, monotonic := readClocks()
		estimates[i] = monotonic + origin.Round(0).Sub(wall)
	}
	slices.Sort(estimates)
	return Clock{estimates[len(estimates)/2]}
}

// Now is the journal's time.
func (c Clock) Now() time.Duration { return readMonotonic() - c.origin }
