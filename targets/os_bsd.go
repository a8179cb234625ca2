//go:build unix && !linux && !darwin

package targets

import "time"

// CPUTime is the CPU that all threads of pid have used.
func CPUTime(pid int) (time.Duration, error) {
	times, err := handle(pid).Times()
	if err != nil {
		return 0, err
	}
	return time.Duration((times.User + times.System) * float64(time.Second)), nil
}

func reapedCPU(int) time.Duration { return 0 }
