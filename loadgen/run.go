package loadgen

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"
)

// never is an offset that no run reaches, with room to add to it.
const never = time.Duration(math.MaxInt64 / 4)

// run is the state of one Run. All its times are offsets from start.
type run struct {
	Options
	caller   Caller
	calls    context.Context
	start    time.Time
	random   *rand.Rand
	recorder *recorder
	workers  sync.WaitGroup

	scheduled, shed, inFlight, peak atomic.Int64

	crew crew
	// seats holds, for each place in a closed loop, a channel that its latest worker closes on leaving.
	seats []chan struct{}
}

// Run makes the calls that the options describe, and returns when all have
// ended. Cancelling ctx aborts the calls in flight, which count as cancelled.
func Run(ctx context.Context, caller Caller, options Options) Totals {
	r := &run{
		Options:  options,
		caller:   caller,
		calls:    ctx,
		random:   rand.New(rand.NewPCG(uint64(options.Seed), 0)),
		recorder: newRecorder(),
		crew:     crew{jobs: make(chan job, 1024)},
	}
	r.start = time.Now()
	finishIntervals := r.reportIntervals()

	var end time.Duration
	var lastLoop *closedLoop
	for i, stage := range options.Stages {
		if r.stopped() {
			break
		}
		s := span{Stage: stage, from: end, until: never}
		if stage.Duration > 0 {
			s.until = end + min(stage.Duration, never)
			if i == len(options.Stages)-1 {
				s.hold = options.Hold
			}
		}
		if stage.Rate > 0 {
			end, lastLoop = r.runOpen(s), nil
		} else {
			end, lastLoop = r.runClosed(s)
		}
	}
	okOnTime := r.recorder.succeeded()
	close(r.crew.jobs)
	r.workers.Wait()
	finishIntervals()

	totals := r.recorder.finish()
	totals.Scheduled, totals.Shed, totals.PeakInFlight = r.scheduled.Load(), r.shed.Load(), r.peak.Load()
	if lastLoop != nil {
		totals.Elapsed = lastLoop.meanEnd()
	} else {
		totals.Elapsed = openElapsed(end, r.recorder.firstOK, r.recorder.lastOK, okOnTime, totals.OK)
	}
	return totals
}

func (r *run) now() time.Duration { return time.Since(r.start) }

func (r *run) stopped() bool { return closed(r.calls.Done()) || closed(r.Stop) }

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// span is a stage with its place in the run.
type span struct {
	Stage
	from, until time.Duration
	hold        <-chan struct{}
}

func (s span) overAt(t time.Duration) bool {
	return t >= s.until && (s.hold == nil || closed(s.hold))
}

// number books a call as scheduled.
func (r *run) number() int64 { return r.First + r.scheduled.Add(1) - 1 }

// takeOff books a call as in flight, and returns how many are.
func (r *run) takeOff() int64 {
	n := r.inFlight.Add(1)
	for peak := r.peak.Load(); n > peak && !r.peak.CompareAndSwap(peak, n); {
		peak = r.peak.Load()
	}
	return n
}

// worker is what one goroutine keeps from call to call.
type worker struct {
	*run
	shard   *shard
	timeout callTimeout
}

func (r *run) newWorker() *worker {
	return &worker{run: r, shard: r.recorder.nextShard(), timeout: callTimeout{parent: r.calls, limit: r.Timeout}}
}

// call makes and records one call that has taken off.
func (w *worker) call(n int64, s sample) sample {
	err := w.caller.Call(w.timeout.begin(w.start.Add(s.sent)), n)
	s.ended = w.now()
	w.timeout.end()
	switch {
	case err == nil:
		s.outcome = succeeded
	case errors.Is(err, ErrCancelled) || w.calls.Err() != nil:
		s.outcome = cancelled
	default:
		s.outcome, s.reason = failed, w.shard.reason(err)
	}
	w.inFlight.Add(-1)
	w.shard.add(s)
	return s
}
