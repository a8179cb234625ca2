//go:build unix

package httpx

import (
	"errors"
	"syscall"
)

// peek looks at a non-blocking socket without consuming anything.
func peek(fd uintptr) (pending, closed bool) {
	n, err := peekByte(fd)
	if err != nil {
		return false, !errors.Is(err, syscall.EAGAIN) && !errors.Is(err, syscall.EINTR)
	}
	return n > 0, n == 0
}

// quiet has nothing to add where peek runs just before each write.
func (c *conn) quiet() bool { return true }
