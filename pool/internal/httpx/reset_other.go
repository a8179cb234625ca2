//go:build !windows

package httpx

import (
	"errors"
	"syscall"
)

func wasReset(err error) bool {
	return errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}
