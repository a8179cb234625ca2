package loadgen

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// waker makes Go's timers punctual. An idle runtime sleeps in epoll, whose
// timeout is in whole milliseconds; a timerfd in the same epoll set ends that
// sleep on time. Unlike nanosleep it holds no thread, and the wait can be cancelled.
type waker struct {
	fd   int
	file *os.File // nil without a descriptor to spare: the schedule's lag then shows it
}

func newWaker() waker {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return waker{}
	}
	// NewFile adds a non-blocking descriptor to the runtime's poller.
	return waker{fd: fd, file: os.NewFile(uintptr(fd), "timerfd")}
}

func (w waker) wakeIn(d time.Duration) {
	if w.file != nil {
		_ = unix.TimerfdSettime(w.fd, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(int64(d))}, nil)
	}
}

func (w waker) close() {
	if w.file != nil {
		w.file.Close()
	}
}
