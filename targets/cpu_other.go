//go:build !linux

package targets

import "errors"

// Pin holds processes to one CPU on Linux, and fails elsewhere.
func Pin(int, ...int) (release func() error, err error) {
	return nil, errors.New("that takes Linux")
}
