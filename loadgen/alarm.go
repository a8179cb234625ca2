package loadgen

import "time"

// alarm is a timer that is punctual to well under a millisecond.
type alarm struct {
	timer *time.Timer
	waker waker
}

func newAlarm() *alarm { return &alarm{timer: time.NewTimer(never), waker: newWaker()} }

func (a *alarm) after(d time.Duration) <-chan time.Time {
	// In this order, so that the timer is ripe when the runtime wakes.
	a.timer.Reset(d)
	a.waker.wakeIn(d)
	return a.timer.C
}

func (a *alarm) close() {
	a.timer.Stop()
	a.waker.close()
}
