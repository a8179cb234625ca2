//go:build !linux

package targets

import (
	"errors"
	"time"
)

// CPUTime is the CPU that all threads of pid have used.
func CPUTime(pid int) (time.Duration, error) {
	times, err := handle(pid).Times()
	if err != nil {
		return 0, err
	}
	return time.Duration((times.User + times.System) * float64(time.Second)), nil
}

// Pin holds processes to one CPU on Linux, and fails elsewhere.
func Pin(int, ...int) (release func() error, err error) {
	return nil, errors.New("that takes Linux")
}
