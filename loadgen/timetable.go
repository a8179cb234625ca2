package loadgen

import (
	"container/heap"
	"sync"
	"time"
)

// timetable holds what is waiting, behind one timer.
type timetable struct {
	mu      sync.Mutex
	waiting delays
	timer   *time.Timer
}

// delay is part of whoever waits, so that waiting allocates nothing.
type delay struct {
	until time.Duration
	// over, once closed, ends it early. Whoever closes it calls wake.
	over <-chan struct{}
	who  resumer
}

type delays []*delay

func (h delays) Len() int           { return len(h) }
func (h delays) Less(i, j int) bool { return h[i].until < h[j].until }
func (h delays) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *delays) Push(w any)        { *h = append(*h, w.(*delay)) }
func (h *delays) Pop() any {
	last := len(*h) - 1
	w := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	return w
}

// later has a worker resume it when its wait is over. The caller must not touch it again.
func (r *run) later(w *delay) {
	t := &r.timetable
	t.mu.Lock()
	defer t.mu.Unlock()
	left := w.until - r.now()
	if left <= 0 || closed(w.over) {
		r.assign(job{resume: w.who})
		return
	}
	heap.Push(&t.waiting, w)
	if t.timer == nil {
		t.timer = time.AfterFunc(left, r.resumeDue)
	} else if t.waiting[0] == w {
		t.timer.Reset(left)
	}
}

func (r *run) resumeDue() {
	t := &r.timetable
	t.mu.Lock()
	defer t.mu.Unlock()
	now := r.now()
	for len(t.waiting) > 0 && t.waiting[0].until <= now {
		r.assign(job{resume: heap.Pop(&t.waiting).(*delay).who})
	}
	if len(t.waiting) > 0 {
		t.timer.Reset(t.waiting[0].until - now)
	}
}

// wake ends the waits that are over early.
func (r *run) wake() {
	t := &r.timetable
	t.mu.Lock()
	defer t.mu.Unlock()
	var left delays
	for _, w := range t.waiting {
		if closed(w.over) {
			r.assign(job{resume: w.who})
		} else {
			left = append(left, w)
		}
	}
	t.waiting = left
	heap.Init(&t.waiting)
	if len(left) == 0 && t.timer != nil {
		t.timer.Stop()
	}
}
