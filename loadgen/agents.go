package loadgen

import (
	"context"
	"errors"
	"sync"
	"time"
)

// Play is a journey, or the rest of one.
type Play func(*Agent) (journey int, err error)

// Agents describes a load of journeys: sequences of calls, with pauses between them.
type Agents struct {
	// Journeys names them, for their figures.
	Journeys []string
	// Play takes one agent through a journey, and returns that journey's index. An
	// error that wraps ErrCancelled means that it was cut short. It is called from many goroutines at once.
	Play Play
	// Ramp is the time over which a closed loop's new agents start, so that they do not
	// move in step. It takes at most a quarter of a stage.
	Ramp time.Duration
	// Grace is how long after the last stage's Duration a journey may go on.
	Grace time.Duration
}

// RunAgents is Run for journeys. A stage's Rate, Concurrency and Calls count
// agents, and the totals count their calls. An agent that is shed counts as one
// shed call of the first operation.
func RunAgents(ctx context.Context, agents Agents, options Options) Totals {
	r := newRun(ctx, options)
	r.agents, r.admitted, r.curfew = &agents, &r.present, make(chan struct{})
	r.recorder.totals.Journeys = talliesOf(agents.Journeys)
	return r.execute()
}

// Agent makes the calls of one journey. It is for one goroutine, until Play returns.
type Agent struct {
	worker *worker
	// next has the time at which the next call is due, if anything has set one.
	next sample

	// The rest is not of a parallel branch.
	began time.Duration
	then  Play
	wait  delay
	seat  *seat
}

// Call makes one call of an operation, and returns its error. Once the grace is
// over it makes none, and returns ErrCancelled.
func (a *Agent) Call(operation int, caller Caller) error {
	w, s := a.worker, a.next
	if closed(w.curfew) || w.stopped() {
		return ErrCancelled
	}
	a.next = sample{}
	if s.sent, s.operation = w.now(), int32(operation); !s.paced {
		s.due = s.sent
	}
	w.inFlight.up()
	s, err := w.call(caller, w.number(), s)
	if s.outcome == cancelled {
		return ErrCancelled
	}
	return err
}

// errResting is what Rest gives a Play to return.
var errResting = errors.New("the agent rests")

// Rest has the journey go on with then after d, or once the grace is over. Meanwhile the agent
// holds no goroutine. A Play returns what Rest does, at once.
func (a *Agent) Rest(d time.Duration, then Play) (int, error) {
	a.next, a.then = sample{due: a.worker.now() + d, paced: true, afterPause: true}, then
	return 0, errResting
}

// Pause is Rest for a parallel branch, which keeps its goroutine.
func (a *Agent) Pause(d time.Duration) {
	if d <= 0 {
		return
	}
	a.next = sample{due: a.worker.now() + d, paced: true, afterPause: true}
	select {
	case <-time.After(d):
	case <-a.worker.curfew:
	}
}

// Parallel runs n branches at once, each with an Agent of its own. Of their errors, a failure outranks a cancellation.
func (a *Agent) Parallel(n int, branch func(i int, a *Agent) error) (err error) {
	errs := make([]error, n)
	var branches sync.WaitGroup
	for i := range n {
		forked := &Agent{worker: a.worker.newWorker(), next: a.next}
		branches.Go(func() {
			defer forked.worker.timeout.release()
			errs[i] = branch(i, forked)
		})
	}
	branches.Wait()
	a.next = sample{}
	for _, e := range errs {
		if e != nil && (err == nil || errors.Is(err, ErrCancelled)) {
			err = e
		}
	}
	return err
}

// Progress records a call's time to its first progress, and its longest silence.
func (a *Agent) Progress(operation int, first, silence time.Duration) {
	a.worker.recorder.edit(func(t *Totals) {
		t.Operations[operation].FirstProgress.Record(first)
		t.Operations[operation].Silence.Record(silence)
	})
}

// play takes an agent to its next rest, or to its journey's end, which it records.
func (w *worker) play(a *Agent) (s sample, over bool) {
	a.worker = w
	journey, err := a.then(a)
	if errors.Is(err, errResting) {
		a.wait = delay{a.next.due, w.curfew, a}
		w.later(&a.wait)
		return s, false
	}
	s.due, s.sent = a.began, a.began
	s.ended, s.outcome = w.now(), w.outcomeOf(err)
	w.present.down()
	w.recorder.edit(func(t *Totals) {
		within := w.recorder.window.holds(s.ended)
		t.Journeys[journey].count(s, s.ended-a.began, within, within)
	})
	return s, true
}

func (a *Agent) resume(w *worker) {
	switch last, over := w.play(a); {
	case !over:
	case a.seat == nil:
		w.crew.underWay.Done()
	case !a.seat.holdsBack(w, last):
		a.seat.resume(w)
	}
}

// setCurfew ends the pauses once the grace is over or the run is stopped. The schedule
// ended at end. The function that it returns is for when every agent has left.
func (r *run) setCurfew(end time.Duration) (finish func()) {
	if r.agents == nil {
		return func() {}
	}
	grace := r.agents.Grace - (r.now() - end)
	if n := len(r.Stages); n > 0 && r.Stages[n-1].Duration == 0 {
		grace = never // A number of agents was asked for, so each of them finishes.
	}
	left, called := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(called)
		defer r.wake()
		defer close(r.curfew)
		select {
		case <-time.After(grace):
		case <-r.Stop:
		case <-r.calls.Done():
		case <-left:
		}
	}()
	return func() {
		close(left)
		<-called
	}
}

// stagger is how long the nth of a stage's new seats stays empty.
func (r *run) stagger(s span, n, seats int) time.Duration {
	if r.agents == nil {
		return 0
	}
	return min(r.agents.Ramp, (s.until-s.from)/4) / time.Duration(seats) * time.Duration(n)
}
