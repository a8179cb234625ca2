//go:build !unix

package httpx

import (
	"errors"
	"os"
	"time"
)

// peek cannot look at a socket here without blocking; quiet stands in for it.
func peek(uintptr) (pending, closed bool) { return false, false }

// quiet spends a millisecond to see whether a connection that has idled is still open.
func (c *conn) quiet() bool {
	if c.reply != nil || c.idleLimit-time.Until(c.expires) < 50*time.Millisecond {
		return true
	}
	_ = c.socket.SetReadDeadline(time.Now().Add(time.Millisecond))
	_, err := c.socket.Read(make([]byte, 1))
	_ = c.socket.SetReadDeadline(time.Time{})
	return errors.Is(err, os.ErrDeadlineExceeded)
}
