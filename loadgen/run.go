package loadgen

import (
	"context"
	"errors"
	"math"
	"sync"
	"sync/atomic"
	"time"
)

// never is an offset that no run reaches, with room to add to it.
const never = time.Duration(math.MaxInt64 / 4)

// run is the state of one Run. All its times are offsets from start.
type run struct {
	Options
	// Either caller or agents is set. mix is the caller, if it is one.
	caller Caller
	mix    Mix
	agents *Agents

	calls    context.Context
	start    time.Time
	recorder *recorder

	scheduled atomic.Int64
	// inFlight counts calls and present agents. admitted is the one that a stage's Concurrency is about.
	inFlight, present gauge
	admitted          *gauge
	// curfew is closed when agents must leave.
	curfew chan struct{}

	crew      crew
	timetable timetable
	// seats holds the latest seat of each place in a closed loop. seating guards their left and heir.
	seats   []*seat
	seating sync.Mutex
}

// Run makes the calls that the options describe, and returns when all have
// ended. Cancelling ctx aborts the calls in flight, which count as cancelled.
func Run(ctx context.Context, caller Caller, options Options) Totals {
	r := newRun(ctx, options)
	r.caller, r.admitted = caller, &r.inFlight
	if len(options.Operations) > 1 {
		r.mix, _ = caller.(Mix)
	}
	return r.execute()
}

func newRun(ctx context.Context, options Options) *run {
	if options.Pacer == nil {
		options.Pacer = Even(0)
	}
	return &run{Options: options, calls: ctx, recorder: newRecorder(options.Operations, windowOf(options.Stages))}
}

func (r *run) execute() Totals {
	r.start = time.Now()
	if r.Peek != nil {
		r.Peek(r.breakdown)
	}
	finishIntervals := r.reportIntervals()

	var end time.Duration
	var lastLoop *closedLoop
	for i, stage := range r.Stages {
		if r.stopped() {
			break
		}
		s := span{Stage: stage, from: end, until: never}
		if stage.Duration > 0 {
			s.until = end + min(stage.Duration, never)
			if i == len(r.Stages)-1 {
				s.hold = r.Hold
			}
		}
		r.enter(s)
		if stage.Rate > 0 {
			end, lastLoop = r.runOpen(s), nil
		} else {
			end, lastLoop = r.runClosed(s)
		}
	}
	okOnTime := r.recorder.succeeded()
	finishCurfew := r.setCurfew(end)
	r.crew.finish()
	finishCurfew()
	finishIntervals()

	totals := r.recorder.finish()
	totals.Scheduled, totals.PeakInFlight, totals.PeakAgents = r.scheduled.Load(), r.inFlight.peak.Load(), r.present.peak.Load()
	switch {
	case lastLoop != nil:
		totals.Elapsed = lastLoop.meanEnd()
	case r.agents != nil:
		totals.Elapsed = max(end, r.recorder.lastOK)
	default:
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

// gauge counts what is under way, and remembers its peak.
type gauge struct{ now, peak atomic.Int64 }

func (g *gauge) up() {
	n := g.now.Add(1)
	for peak := g.peak.Load(); n > peak && !g.peak.CompareAndSwap(peak, n); {
		peak = g.peak.Load()
	}
}

func (g *gauge) down() { g.now.Add(-1) }

// worker is what one goroutine keeps from call to call.
type worker struct {
	*run
	shard   *shard
	timeout callTimeout
	jobs    chan job // made when it first rests
}

func (r *run) newWorker() *worker {
	return &worker{run: r, shard: r.recorder.nextShard(), timeout: callTimeout{parent: r.calls, limit: r.Timeout}}
}

// admit books the next call or agent as under way, and returns a call's number. An agent numbers its own calls.
func (r *run) admit() int64 {
	r.admitted.up()
	if r.agents != nil {
		return 0
	}
	return r.number()
}

// work makes the call, or begins the journey, that has been admitted. The seat is nil in an open loop.
// If the journey is not over, its agent has gone to wait, and has taken the seat along.
func (w *worker) work(n int64, s sample, from *seat) (_ sample, over bool) {
	if w.agents != nil {
		return w.play(&Agent{next: s, began: min(s.due, s.sent), then: w.agents.Play, seat: from})
	}
	if w.mix != nil {
		s.operation = int32(w.mix.Operation(n))
	}
	s, _ = w.call(w.caller, n, s)
	return s, true
}

// call makes and records one call that counts as in flight.
func (w *worker) call(caller Caller, n int64, s sample) (sample, error) {
	err := caller.Call(w.timeout.begin(w.start.Add(s.sent)), n)
	s.ended = w.now()
	w.timeout.end()
	if s.outcome = w.outcomeOf(err); s.outcome == failed {
		s.reason = w.shard.reason(err)
		if w.WayOf != nil {
			s.way = w.WayOf(err)
		}
	}
	w.inFlight.down()
	w.shard.add(s)
	return s, err
}

func (r *run) outcomeOf(err error) outcome {
	switch {
	case err == nil:
		return succeeded
	case errors.Is(err, ErrCancelled) || r.calls.Err() != nil:
		return cancelled
	}
	return failed
}
