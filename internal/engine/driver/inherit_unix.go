//go:build unix

package driver

import (
	"os"
	"syscall"
)

// inherit makes the descriptor non-blocking, so that closing it interrupts a read.
func inherit(fd int) *os.File {
	_ = syscall.SetNonblock(fd, true)
	return os.NewFile(uintptr(fd), "subject")
}
