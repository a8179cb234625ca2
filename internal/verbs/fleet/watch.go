package fleet

import (
	"context"
	"errors"
	"fmt"
	"time"

	common "go.temporal.io/api/common/v1"
	enums "go.temporal.io/api/enums/v1"
	history "go.temporal.io/api/history/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"
	"golang.org/x/sync/errgroup"

	"github.com/mcpquake/mcpquake/internal/base/progress"
	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/results"
)

// watcher follows a run from outside. It reads only what the server holds, so it
// needs no worker to be alive, and the run does not need it.
type watcher struct {
	client  client.Client
	id      string
	job     *job
	display *progress.Display
	// local is nil unless Temporal is our own.
	local *localFleet
	// checkpoint, if set, gets the result so far.
	checkpoint func(*results.Result) error

	shards []standing
	closed bool
	// stalledAt is the length that the run's history has had since stalledSince, while it waited for a worker.
	stalledAt    int64
	stalledSince time.Time
	// bar shows arm.
	bar *progress.Bar
	arm string
}

// standing is the latest that is known of a shard.
type standing struct {
	// worker is "" until the shard has one.
	worker string
	report
	ended, lost, announced bool
}

// watch returns when the run is over. If ctx ends first it cancels the run, or leaves it running if cancels says so.
func (w *watcher) watch(ctx context.Context, cancels func() bool) (*results.Result, error) {
	w.shards = make([]standing, w.job.Workers)
	defer func() { w.bar.Done() }()
	err := w.follow(ctx, w.job.beat()/2)
	if ctx.Err() == nil {
		return w.conclude(err)
	}
	// Long enough for the shards to drain, and for one that does not answer to be found lost.
	last, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute+3*w.job.beat()+w.job.LostAfter)
	defer cancel()
	if !cancels() {
		w.display.Note(fmt.Sprintf("The run goes on; pick it up with: mcpquake-fleet attach %s", w.id))
	} else if err := cancelRun(last, w.client, w.id); err != nil {
		w.display.Note(fmt.Sprintf("The run goes on: %v. Try again with: mcpquake-fleet cancel %s", err, w.id))
	} else if w.assigned() {
		_ = w.follow(last, time.Second/4)
	}
	return w.conclude(nil)
}

func cancelRun(ctx context.Context, c client.Client, id string) error {
	ctx, cancel := context.WithTimeout(ctx, callWithin)
	defer cancel()
	if err := c.CancelWorkflow(ctx, id, ""); err != nil && !notFound(err) {
		return fmt.Errorf("cannot cancel the run: %w", err)
	}
	return nil
}

func (w *watcher) count(met func(*standing) bool) (n int) {
	for i := range w.shards {
		if met(&w.shards[i]) {
			n++
		}
	}
	return n
}

func (w *watcher) assigned() bool {
	return w.count(func(s *standing) bool { return s.worker != "" }) > 0
}

// follow looks until the run has closed, or until no worker can be left to close it.
func (w *watcher) follow(ctx context.Context, every time.Duration) error {
	ticker := time.NewTicker(every)
	defer ticker.Stop()
	began, busyAt, inTouch := time.Now(), time.Now(), true
	for {
		err := w.look(ctx)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if gone := w.local.gone(); gone != nil {
			return gone
		}
		if err != nil && inTouch {
			w.display.Note(fmt.Sprintf("Temporal does not answer (%v). The load goes on, and so does this command.", err))
		}
		if inTouch = err == nil; inTouch {
			if err := w.show(); err != nil {
				w.display.Note(fmt.Sprintf("%v; no more checkpoints are saved", err))
				w.checkpoint = nil
			}
			switch {
			case w.closed:
				return w.failure(ctx)
			case !w.assigned() && time.Since(began) > w.job.Wait && w.unattended(ctx):
				_ = w.client.TerminateWorkflow(ctx, w.id, "", "no worker came")
				return plain(tooFew(0, w.job))
			case w.count(func(s *standing) bool { return !s.ended }) > 0:
				busyAt = time.Now()
			case w.count(func(s *standing) bool { return !s.lost }) == 0, time.Since(busyAt) > w.job.LostAfter+2*callWithin:
				return nil
			}
		}
		select {
		case <-ctx.Done():
		case <-ticker.C:
		}
	}
}

// unattended reports whether no worker has taken the run up, or none is left that did.
func (w *watcher) unattended(ctx context.Context) bool {
	described, err := describe(ctx, w.client, w.id)
	if err != nil || described.GetPendingWorkflowTask() == nil {
		return false
	}
	events := described.GetWorkflowExecutionInfo().GetHistoryLength()
	if events != w.stalledAt {
		w.stalledAt, w.stalledSince = events, time.Now()
	}
	// The first two events are the server's own.
	return events <= 2 || time.Since(w.stalledSince) > w.job.LostAfter+callWithin
}

// failure is the error of a closed run that never got as far as its shards.
func (w *watcher) failure(ctx context.Context) error {
	if w.assigned() {
		return nil
	}
	return plain(w.client.GetWorkflow(ctx, w.id, "").Get(ctx, nil))
}

// plain strips Temporal's wrapping from an error of ours.
func plain(err error) error {
	ours, is := errors.AsType[*temporal.ApplicationError](err)
	switch {
	case temporal.IsCanceledError(err):
		return errors.New("the run was cancelled before it began")
	case !is:
		return err
	case ours.Type() == misuse:
		return &scenario.UsageError{Message: ours.Message()}
	}
	return errors.New(ours.Message())
}

func (w *watcher) look(ctx context.Context) error {
	now, err := takeCensus(ctx, w.client, w.id)
	if err != nil || now.Open && len(now.Living) == 0 && !w.assigned() {
		return err
	}
	var group errgroup.Group
	group.SetLimit(8)
	for i := range w.shards {
		if s := &w.shards[i]; !s.ended {
			group.Go(func() error {
				ctx, cancel := context.WithTimeout(ctx, callWithin)
				defer cancel()
				if err := w.lookAt(ctx, shardID(w.id, i+1), s); !notFound(err) {
					return err
				}
				return nil
			})
		}
	}
	err = group.Wait()
	if w.closed = err == nil && !now.Open; w.closed {
		// The run was terminated from outside.
		for i := range w.shards {
			if s := &w.shards[i]; !s.ended && s.worker != "" {
				s.ended, s.lost = true, true
			}
		}
	}
	return err
}

func (w *watcher) lookAt(ctx context.Context, id string, s *standing) error {
	if s.worker == "" {
		var a assignment
		if err := readInput(ctx, w.client, id, shardKind, &a); err != nil {
			return err
		}
		s.worker = a.Worker.Name
	}
	described, err := describe(ctx, w.client, id)
	if err != nil {
		return err
	}
	if following := described.GetPendingActivities(); len(following) > 0 {
		s.hear(following[0].GetHeartbeatDetails())
		return nil
	}
	return walk(ctx, w.client, id, func(e *history.HistoryEvent) bool {
		switch e.GetEventType() {
		case enums.EVENT_TYPE_ACTIVITY_TASK_COMPLETED:
			s.ended, s.lost = true, !s.hear(e.GetActivityTaskCompletedEventAttributes().GetResult()) || s.Left
		case enums.EVENT_TYPE_ACTIVITY_TASK_TIMED_OUT:
			s.hear(e.GetActivityTaskTimedOutEventAttributes().GetFailure().GetTimeoutFailureInfo().GetLastHeartbeatDetails())
			s.ended, s.lost = true, true
		case enums.EVENT_TYPE_ACTIVITY_TASK_FAILED:
			s.ended, s.lost = true, true
		}
		return !s.ended
	})
}

// hear replaces the shard's report, and never adds to it, so nothing is counted twice.
func (s *standing) hear(sent *common.Payloads) bool {
	var parcel []byte
	var r report
	if sent == nil || payloads.FromPayloads(sent, &parcel) != nil || unpack(parcel, &r) != nil {
		return false
	}
	s.report = r
	return true
}

func (w *watcher) show() error {
	var sum progress.Status
	var lead *standing
	for i := range w.shards {
		s := &w.shards[i]
		if s.lost && !s.announced {
			s.announced = true
			w.display.Note(w.describeLoss(i + 1))
		}
		if s.ended || s.Arm == "" {
			continue
		}
		if lead == nil {
			lead, sum.Elapsed, sum.Fraction, sum.Faults = s, s.Status.Elapsed, s.Status.Fraction, s.Status.Faults
		}
		if s.Arm == lead.Arm {
			sum.RatePerS, sum.P99MS = sum.RatePerS+s.Status.RatePerS, max(sum.P99MS, s.Status.P99MS)
			sum.InFlight, sum.Failed, sum.Shed = sum.InFlight+s.Status.InFlight, sum.Failed+s.Status.Failed, sum.Shed+s.Status.Shed
		}
	}
	if lead == nil {
		return nil
	}
	if lead.Arm != w.arm {
		w.bar.Done()
		w.arm, w.bar = lead.Arm, w.display.Begin(lead.Arm, lead.Total)
	}
	w.bar.Update(sum)
	if w.checkpoint != nil {
		if sofar, _ := w.conclude(nil); sofar != nil {
			return w.checkpoint(sofar)
		}
	}
	return nil
}
