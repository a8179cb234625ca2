package targets

import (
	"fmt"
	"time"
)

// A Meter is Measure for many readings in quick succession. Most of a reading's cost is
// the search for descendants, so it may be a moment late in counting a new one.
type Meter struct {
	table table
	root  int
	stale time.Time
}

// Measure spends at most a tenth of its caller's time on the search.
func (m *Meter) Measure(pid int) (Usage, error) {
	if began := time.Now(); pid != m.root || began.After(m.stale) {
		t, err := snapshot()
		if err != nil {
			return Usage{}, err
		}
		m.table, m.root, m.stale = t, pid, time.Now().Add(10*time.Since(began))
	}
	u, err := m.table.measure(pid, true)
	if err != nil {
		return Usage{}, fmt.Errorf("measure process %d: %w", pid, err)
	}
	return u, nil
}
