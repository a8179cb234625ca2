//go:build unix

package quaketest

import (
	"os"

	"golang.org/x/sys/unix"
)

// divertStdout sends to stderr whatever is printed from now on, also by a logger
// that already holds os.Stdout, and returns the real one.
func divertStdout() (*os.File, error) {
	original, err := unix.FcntlInt(uintptr(unix.Stdout), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(original), "stdout"), unix.Dup2(unix.Stderr, unix.Stdout)
}
