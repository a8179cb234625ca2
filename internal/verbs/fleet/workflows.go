package fleet

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/internal/engine/upstream"
)

// The names under which workflows and activities are registered.
const (
	runKind     = "mcpquake.run"
	shardKind   = "mcpquake.shard"
	meetingKind = "mcpquake.meeting"

	joinActivity   = "join"
	censusActivity = "census"
	hostActivity   = "host"
	followActivity = "follow"
	actActivity    = "act"
	haltActivity   = "halt"
	leaveActivity  = "leave"

	// misuse is the type of an application error that is the user's mistake.
	misuse = "misuse"
)

// forever stands in for the timeout that Temporal requires of an activity that lasts as long as the load.
const forever = 10 * 365 * 24 * time.Hour

var promptly = &temporal.RetryPolicy{InitialInterval: 100 * time.Millisecond, MaximumInterval: time.Second}

// on addresses activities to one worker. They may be repeated, and fail only if it stops answering.
func on(ctx workflow.Context, worker member, lostAfter time.Duration) workflow.Context {
	return workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		TaskQueue: worker.Queue, ScheduleToStartTimeout: lostAfter, StartToCloseTimeout: callWithin, RetryPolicy: promptly})
}

func runWorkflow(ctx workflow.Context, j job) error {
	id := workflow.GetInfo(ctx).WorkflowExecution.ID
	// A cancelled run still collects its shards' results, and sees their processes ended.
	steady, _ := workflow.NewDisconnectedContext(ctx)
	lost := map[member]bool{}
	members, err := enlist(ctx, &j)
	tell := func(activity string) (answers []workflow.Future) {
		for _, m := range members {
			if !lost[m] {
				answers = append(answers, workflow.ExecuteActivity(on(steady, m, j.LostAfter), activity, id))
			}
		}
		return answers
	}
	defer func() {
		for _, answer := range tell(leaveActivity) {
			// One that does not answer leaves by itself, when it finds the run closed.
			_ = answer.Get(steady, nil)
		}
	}()
	var endpoints []upstream.Endpoint
	if err == nil && j.hasOwner() {
		err = workflow.ExecuteActivity(on(ctx, members[0], j.LostAfter), hostActivity, id).Get(ctx, &endpoints)
	}
	if err != nil {
		return err
	}

	running, halting := len(members), false
	for i, m := range members {
		a := assignment{Run: id, Shard: i + 1, Worker: m, Owner: members[0], Endpoints: endpoints, Beat: j.beat(), LostAfter: j.LostAfter}
		child := workflow.ExecuteChildWorkflow(workflow.WithWorkflowID(steady, shardID(id, a.Shard)), shardKind, a)
		workflow.Go(steady, func(ctx workflow.Context) {
			var end ending
			lost[m] = child.Get(ctx, &end) != nil || end.Left
			halting = halting || end.Unable || lost[m] && j.needs(a.Shard)
			running--
		})
	}
	// Its error is the run's cancellation.
	_ = workflow.Await(ctx, func() bool { return running == 0 || halting })
	if running > 0 {
		tell(haltActivity)
	}
	return errors.Join(workflow.Await(steady, func() bool { return running == 0 }), ctx.Err())
}

// enlist returns the workers that joined, the owner first.
func enlist(ctx workflow.Context, j *job) (members []member, err error) {
	info := workflow.GetInfo(ctx)
	// Counted from the submission, or a worker that came a week later would set the load off.
	left := j.Wait - workflow.Now(ctx).Sub(info.WorkflowStartTime)
	if left <= 0 {
		return nil, tooFew(0, j)
	}
	ctx = workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		ScheduleToCloseTimeout: left, StartToCloseTimeout: callWithin, RetryPolicy: promptly, DisableEagerExecution: true})
	answers := workflow.NewSelector(ctx)
	for range j.Workers {
		answers.AddFuture(workflow.ExecuteActivity(ctx, joinActivity, info.WorkflowExecution.ID), func(answer workflow.Future) {
			var m member
			if err = answer.Get(ctx, &m); err == nil {
				members = append(members, m)
			}
		})
	}
	for len(members) < j.Workers && err == nil {
		answers.Select(ctx)
	}
	if temporal.IsTimeoutError(err) {
		err = tooFew(len(members), j)
	}
	if i := slices.IndexFunc(members, func(m member) bool { return m.Advertises }); i > 0 {
		members[0], members[i] = members[i], members[0]
	}
	return members, err
}

func tooFew(joined int, j *job) error {
	return temporal.NewNonRetryableApplicationError(fmt.Sprintf(
		"%d of %s joined within %s; start more with 'mcpquake-fleet worker', of version %s and on the same task queue, or raise --wait",
		joined, text.Count(j.Workers, "idle worker"), j.Wait, j.Version), "", nil)
}

// ending is all that the run needs to know of a shard. Its report stays in its own history.
type ending struct {
	// Unable is true if it could not run at all.
	Unable bool
	Left   bool
}

// shardWorkflow fails if its worker is lost: silent, and then not there to be asked again.
func shardWorkflow(ctx workflow.Context, a assignment) (ending, error) {
	ctx = on(ctx, a.Worker, a.LostAfter)
	ctx = workflow.WithHeartbeatTimeout(workflow.WithStartToCloseTimeout(ctx, forever), a.silence())
	var parcel []byte
	if err := workflow.ExecuteActivity(ctx, followActivity, a).Get(ctx, &parcel); err != nil {
		return ending{}, err
	}
	var r report
	err := unpack(parcel, &r)
	return ending{Unable: r.Error != "" && r.Result == nil, Left: r.Left}, err
}
