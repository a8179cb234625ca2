package fleet

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	enums "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/mcpquake/mcpquake/internal/engine/upstream"
)

const (
	arrivalSignal = "arrival"
	// longestOutage is how long a shard waits for Temporal at a meeting, before it gives its run up.
	longestOutage = 15 * time.Minute
)

// agenda is a meeting's input. Every shard brings the same, and the first to arrive starts it.
type agenda struct {
	Run    string
	Expect []int
	// Patience, if not 0, bounds the wait for a shard that lives but does not come.
	Patience time.Duration
	// Step, if set, is done once the shards are there.
	Step *step
}

type step struct {
	Run, Meeting string
	Upstream     int
	Step         upstream.Step
	Owner        member
	LostAfter    time.Duration
}

type done struct {
	Proof, Error string
	Took         time.Duration
}

type arrival struct {
	Shard int
	// Order is passed on to all. Note stays in the meeting's history, for whoever reads that.
	Order, Note []byte
}

// minutes are what every shard learns of a meeting.
type minutes struct {
	// Living is who was expected, less those that had ended or were lost. Absent is those of them that never came.
	Living, Absent []int
	Order          []byte
	Done           done
}

func meetingWorkflow(ctx workflow.Context, a agenda) (minutes, error) {
	m := minutes{Living: a.Expect}
	arrived := map[int]bool{}
	workflow.Go(ctx, func(ctx workflow.Context) {
		for arrivals := workflow.GetSignalChannel(ctx, arrivalSignal); ; {
			var one arrival
			arrivals.Receive(ctx, &one)
			if arrived[one.Shard] = true; one.Order != nil {
				m.Order = one.Order
			}
		}
	})
	absent := func() []int {
		return slices.DeleteFunc(slices.Clone(m.Living), func(shard int) bool { return arrived[shard] })
	}
	// Patience is spent in pauses, not by the clock, so that an outage of Temporal costs only one.
	for waited := time.Duration(0); a.Patience == 0 || waited < a.Patience; {
		pause := max(time.Second, waited/8)
		waited += pause
		all, err := workflow.AwaitWithTimeout(ctx, pause, func() bool { return len(absent()) == 0 })
		if err != nil {
			return m, err
		}
		if all {
			break
		}
		var now census
		asking := workflow.WithLocalActivityOptions(ctx, workflow.LocalActivityOptions{ScheduleToCloseTimeout: callWithin / 2})
		if workflow.ExecuteLocalActivity(asking, censusActivity, a.Run).Get(ctx, &now) == nil {
			m.Living = now.Living
		}
	}
	if m.Absent = absent(); a.Step == nil || len(m.Living) == 0 {
		return m, nil
	}
	return m, workflow.ExecuteActivity(on(ctx, a.Step.Owner, a.Step.LostAfter), actActivity, a.Step).Get(ctx, &m.Done)
}

// attend returns when the meeting is over, also for a shard that comes after that.
func attend(ctx context.Context, c client.Client, queue, id string, a agenda, me arrival) (m minutes, err error) {
	options := client.StartWorkflowOptions{TaskQueue: ofThisVersion(queue), WorkflowIDReusePolicy: enums.WORKFLOW_ID_REUSE_POLICY_REJECT_DUPLICATE}
	err = persist(ctx, func() error {
		_, err := c.SignalWithStartWorkflow(ctx, id, arrivalSignal, me, options, meetingKind, a)
		if _, over := errors.AsType[*serviceerror.WorkflowExecutionAlreadyStarted](err); err != nil && !over {
			return err
		}
		return c.GetWorkflow(ctx, id, "").Get(ctx, &m)
	})
	if temporal.IsTimeoutError(err) && a.Step != nil {
		err = fmt.Errorf("worker %s, which owns the server, does not answer", a.Step.Owner.Name)
	}
	return m, err
}

// persist repeats a request through an outage of Temporal.
func persist(ctx context.Context, request func() error) error {
	var failingSince time.Time
	for {
		err := request()
		if _, final := errors.AsType[*temporal.WorkflowExecutionError](err); err == nil || final {
			return err
		}
		if failingSince.IsZero() {
			failingSince = time.Now()
		} else if time.Since(failingSince) > longestOutage {
			return fmt.Errorf("no answer from Temporal for %s: %w", longestOutage, err)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(time.Second / 2):
		}
	}
}
