package loadgen

import (
	"sync"
	"time"
)

// job is what a worker is given: an open loop's call or agent, or else something that had to wait.
type job struct {
	n      int64
	due    time.Duration
	resume resumer
}

// resumer is a seat or an agent, neither of which holds a goroutine while it waits.
type resumer interface{ resume(*worker) }

// crew is the workers. The one that rested last goes first, since its stack and its context are warm.
type crew struct {
	// underWay counts the open loops' calls and agents, and the closed loops' seats.
	underWay sync.WaitGroup
	workers  sync.WaitGroup

	mu       sync.Mutex
	idle     []*worker
	size     int
	finished bool
}

// spareWorkers may idle, and a quarter of those at work. The rest leave.
const spareWorkers = 256

// assign never waits.
func (r *run) assign(j job) {
	c := &r.crew
	c.mu.Lock()
	if last := len(c.idle) - 1; last >= 0 {
		w := c.idle[last]
		c.idle = c.idle[:last]
		c.mu.Unlock()
		w.jobs <- j
		return
	}
	c.size++
	c.mu.Unlock()
	c.workers.Go(func() { r.newWorker().serve(j) })
}

func (w *worker) serve(j job) {
	defer w.timeout.release()
	for more := true; more; j, more = w.nextJob() {
		if j.resume != nil {
			j.resume.resume(w)
		} else if _, over := w.work(j.n, sample{due: j.due, sent: w.now(), paced: true}, nil); over {
			w.crew.underWay.Done()
		}
	}
}

func (w *worker) nextJob() (_ job, more bool) {
	c := &w.crew
	c.mu.Lock()
	if c.finished || len(c.idle) >= spareWorkers+(c.size-len(c.idle))/4 {
		c.size--
		c.mu.Unlock()
		return job{}, false
	}
	if w.jobs == nil {
		w.jobs = make(chan job, 1)
	}
	c.idle = append(c.idle, w)
	c.mu.Unlock()
	j, more := <-w.jobs
	return j, more
}

// finish returns once all that is under way has ended, and every worker has left.
func (c *crew) finish() {
	c.underWay.Wait()
	c.mu.Lock()
	c.finished = true
	for _, w := range c.idle {
		close(w.jobs)
	}
	c.idle = nil
	c.mu.Unlock()
	c.workers.Wait()
}
