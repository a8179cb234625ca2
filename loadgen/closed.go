package loadgen

import (
	"sync"
	"sync/atomic"
	"time"
)

// A failed call and the pause after it last at least this long, doubling with
// each failure in a row, so that a dead server causes no spin.
const (
	shortestRetry = time.Millisecond
	longestRetry  = 100 * time.Millisecond
	// longestReturn is longestRetry for agents: they are many, and each attempt costs a connection.
	longestReturn = time.Second
)

// closedLoop is one stage of workers that each call again as soon as they can.
type closedLoop struct {
	span
	claimed atomic.Int64
	over    chan struct{}
	end     func()

	// mu guards the mean of the times at which the workers that made a call left.
	mu      sync.Mutex
	left    int
	endsSum float64
}

// runClosed returns when the stage makes no more calls, with that time. The loop is nil for a rest.
func (r *run) runClosed(s span) (time.Duration, *closedLoop) {
	loop := &closedLoop{span: s, over: make(chan struct{})}
	loop.end = sync.OnceFunc(func() { close(loop.over) })
	defer loop.end()

	size := s.Concurrency
	if s.Calls > 0 {
		size = int(min(int64(max(size, 1)), s.Calls))
	}
	taken := len(r.seats)
	for seat := range size {
		var empty time.Duration
		if seat >= taken {
			r.seats, empty = append(r.seats, nil), r.stagger(s, seat-taken, size-taken)
		}
		previous, vacated := r.seats[seat], make(chan struct{})
		r.seats[seat] = vacated
		r.workers.Go(func() {
			defer close(vacated)
			if previous != nil {
				<-previous
			}
			loop.wait(empty)
			r.newWorker().repeat(loop)
		})
	}

	timer := time.NewTimer(s.until - r.now())
	defer timer.Stop()
	var hold <-chan struct{}
	for waiting := true; waiting; {
		waiting = false
		select {
		case <-timer.C:
			hold, waiting = s.hold, s.hold != nil
		case <-hold:
		case <-loop.over:
		case <-r.Stop:
		case <-r.calls.Done():
		}
	}
	if size <= 0 {
		return r.now(), nil
	}
	return r.now(), loop
}

// claim reports whether another call may begin at the time now.
func (l *closedLoop) claim(now time.Duration) bool {
	if l.overAt(now) {
		return false
	}
	if l.Calls == 0 {
		return !closed(l.over)
	}
	n := l.claimed.Add(1)
	if n == l.Calls {
		l.end()
	}
	return n <= l.Calls
}

// wait lasts for d, or until the stage is over.
func (l *closedLoop) wait(d time.Duration) {
	if d > 0 {
		select {
		case <-time.After(d):
		case <-l.over:
		}
	}
}

func (w *worker) repeat(loop *closedLoop) {
	defer w.timeout.release()
	var retry time.Duration
	longest := longestRetry
	if w.agents != nil {
		longest = longestReturn
	}
	worked := false
	now := w.now()
	for ; !w.stopped() && loop.claim(now); now = w.now() {
		worked = true
		s := w.work(w.admit(), sample{due: now, sent: now})
		if s.outcome == succeeded {
			retry = 0
			continue
		}
		if s.outcome == cancelled {
			continue
		}
		retry = min(max(2*retry, shortestRetry), longest)
		loop.wait(retry - (s.ended - s.sent))
	}
	if worked {
		loop.mu.Lock()
		defer loop.mu.Unlock()
		loop.left++
		loop.endsSum += float64(now)
	}
}

// meanEnd is valid once the workers have left.
func (l *closedLoop) meanEnd() time.Duration {
	if l.left == 0 {
		return l.from
	}
	return time.Duration(l.endsSum / float64(l.left))
}
