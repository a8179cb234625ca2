//go:build !windows

package driver

import "time"

var loaded = time.Now()

func readClocks() (wall time.Time, monotonic time.Duration) {
	now := time.Now()
	return now, now.Sub(loaded)
}

func readMonotonic() time.Duration { return time.Since(loaded) }
