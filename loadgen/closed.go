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
	loop.end = sync.OnceFunc(func() {
		close(loop.over)
		r.wake()
	})
	defer loop.end()

	size := s.Concurrency
	if s.Calls > 0 {
		size = int(min(int64(max(size, 1)), s.Calls))
	}
	taken := len(r.seats)
	for place := range size {
		var empty time.Duration
		if place >= taken {
			r.seats, empty = append(r.seats, nil), r.stagger(s, place-taken, size-taken)
		}
		r.take(place, loop, empty)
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

// seat is one place in a closed loop, for one stage.
type seat struct {
	loop   *closedLoop
	wait   delay
	retry  time.Duration
	worked bool
	// heir is the next stage's, which begins once this one has left.
	left bool
	heir *seat
}

// take gives a place to a stage, once the last stage has left it and it has been empty for that long.
func (r *run) take(place int, loop *closedLoop, empty time.Duration) {
	s := &seat{loop: loop}
	s.wait = delay{r.now() + empty, loop.over, s}
	r.crew.underWay.Add(1)
	r.seating.Lock()
	defer r.seating.Unlock()
	if previous := r.seats[place]; previous != nil && !previous.left {
		previous.heir = s
	} else {
		r.later(&s.wait)
	}
	r.seats[place] = s
}

// resume calls again and again, until the stage is over or the seat must wait.
func (s *seat) resume(w *worker) {
	now := w.now()
	for ; !w.stopped() && s.loop.claim(now); now = w.now() {
		s.worked = true
		last, over := w.work(w.admit(), sample{due: now, sent: now}, s)
		if !over || s.holdsBack(w, last) {
			return
		}
	}
	s.leave(w.run, now)
}

// holdsBack reports whether the seat has gone to wait after a failure.
func (s *seat) holdsBack(w *worker, last sample) bool {
	if last.outcome == succeeded {
		s.retry = 0
	}
	if last.outcome != failed {
		return false
	}
	longest := longestRetry
	if w.agents != nil {
		longest = longestReturn
	}
	s.retry = min(max(2*s.retry, shortestRetry), longest)
	s.wait.until = w.now() + s.retry - (last.ended - last.sent)
	w.later(&s.wait)
	return true
}

func (s *seat) leave(r *run, now time.Duration) {
	defer r.crew.underWay.Done()
	if s.worked {
		s.loop.mu.Lock()
		s.loop.left++
		s.loop.endsSum += float64(now)
		s.loop.mu.Unlock()
	}
	r.seating.Lock()
	defer r.seating.Unlock()
	s.left = true
	if s.heir != nil {
		r.later(&s.heir.wait)
	}
}

// meanEnd is valid once the workers have left.
func (l *closedLoop) meanEnd() time.Duration {
	if l.left == 0 {
		return l.from
	}
	return time.Duration(l.endsSum / float64(l.left))
}
