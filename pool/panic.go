package pool

import (
	"errors"
	"fmt"
)

// ErrPanic is among the causes of a call's error if a handler or a token source panicked.
var ErrPanic = errors.New("panic")

// guarded runs the host's code on a goroutine of the pool's, where the host could not recover a panic.
func guarded(f func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("%w: %v", ErrPanic, value)
		}
	}()
	return f()
}

// notePanic reports a handler's panic, and fails the call that it ran for, if that is known.
func (s *session) notePanic(err error, from *caller) {
	if !errors.Is(err, ErrPanic) {
		return
	}
	s.entry.emit(EventHandlerPanicked, err.Error(), 0)
	if from != nil {
		from.cancel(err)
	}
}
