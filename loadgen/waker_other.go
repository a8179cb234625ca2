//go:build !linux

package loadgen

import "time"

// waker has nothing to do where the runtime's own sleep is finer than a millisecond.
type waker struct{}

func newWaker() waker              { return waker{} }
func (waker) wakeIn(time.Duration) {}
func (waker) close()               {}
