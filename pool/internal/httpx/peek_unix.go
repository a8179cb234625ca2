//go:build unix

package httpx

import (
	"errors"
	"syscall"

	"golang.org/x/sys/unix"
)

// peek looks at a non-blocking socket without consuming anything.
func peek(fd uintptr) (pending, closed bool) {
	// Poll answers the usual case, in which Recvfrom would allocate.
	if n, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0); n == 0 && err == nil {
		return false, false
	}
	var b [1]byte
	n, _, err := unix.Recvfrom(int(fd), b[:], unix.MSG_PEEK)
	if err != nil {
		return false, !errors.Is(err, syscall.EAGAIN) && !errors.Is(err, syscall.EINTR)
	}
	return n > 0, n == 0
}

// quiet has nothing to add where peek runs just before each write.
func (c *conn) quiet() bool { return true }
