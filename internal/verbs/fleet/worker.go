package fleet

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/mcpquake/mcpquake/internal/base/version"
	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/internal/engine/upstream"
)

// agent is a worker process. It serves one run at a time.
type agent struct {
	queue         string
	allowCommands bool
	advertise     string
	out           string

	// life ends when the worker is told to stop.
	life   context.Context
	client client.Client
	log    *slog.Logger
	self   member
	duty   atomic.Pointer[duty]
}

// ofThisVersion is the queue in Temporal for a name that the user chose. A worker
// of another version would replay a run's workflows by other code, so it must get none of their tasks.
func ofThisVersion(queue string) string { return queue + "@" + version.String() }

func (a *agent) serve(ctx context.Context) error {
	machine, _ := os.Hostname()
	a.life = ctx
	a.self = member{Queue: a.queue + "/" + rand.Text(), Name: fmt.Sprintf("%d@%s", os.Getpid(), machine), Machine: machine, Advertises: a.advertise != ""}

	fatal := make(chan error, 2)
	options := worker.Options{
		// Long enough to end a shard's processes and send its last report.
		WorkerStopTimeout: 30 * time.Second,
		// The load may starve workflow code of CPU, which is no deadlock.
		DeadlockDetectionTimeout: time.Minute,
		OnFatalError:             func(err error) { fatal <- err },
	}
	ownOptions, sharedOptions := options, options
	ownOptions.DisableWorkflowWorker = true
	// join holds the one slot through a run, so a busy worker is not asked.
	sharedOptions.MaxConcurrentActivityExecutionSize = 1
	own, shared := worker.New(a.client, a.self.Queue, ownOptions), worker.New(a.client, ofThisVersion(a.queue), sharedOptions)

	shared.RegisterWorkflowWithOptions(runWorkflow, workflow.RegisterOptions{Name: runKind})
	shared.RegisterWorkflowWithOptions(shardWorkflow, workflow.RegisterOptions{Name: shardKind})
	shared.RegisterWorkflowWithOptions(meetingWorkflow, workflow.RegisterOptions{Name: meetingKind})
	shared.RegisterActivityWithOptions(a.join, activity.RegisterOptions{Name: joinActivity})
	shared.RegisterActivityWithOptions(a.census, activity.RegisterOptions{Name: censusActivity})
	for name, do := range map[string]any{hostActivity: a.host, followActivity: a.follow, actActivity: a.act, haltActivity: a.halt, leaveActivity: a.leave} {
		own.RegisterActivityWithOptions(do, activity.RegisterOptions{Name: name})
	}
	for _, w := range []worker.Worker{shared, own} {
		if err := w.Start(); err != nil {
			return fmt.Errorf("cannot join task queue %s: %w", a.queue, err)
		}
		defer w.Stop()
	}
	a.log.Info("ready", "worker", a.self.Name, "task_queue", a.queue, "version", version.String())
	select {
	case <-ctx.Done():
		return nil
	case err := <-fatal:
		return err
	}
}

func (a *agent) census(ctx context.Context, runID string) (census, error) {
	return takeCensus(ctx, a.client, runID)
}

// join answers at once, by hand, and returns only when the worker is free again.
func (a *agent) join(ctx context.Context, runID string) (member, error) {
	var j job
	if err := readInput(ctx, a.client, runID, runKind, &j); err != nil {
		return member{}, err
	}
	d, err := a.accept(runID, j)
	if err != nil {
		a.log.Warn("refused", "run", runID, "because", err)
		return member{}, temporal.NewNonRetryableApplicationError(fmt.Sprintf("worker %s: %v", a.self.Name, err), misuse, nil)
	}
	a.duty.Store(d)
	defer d.end()
	if err := a.client.CompleteActivity(ctx, activity.GetInfo(ctx).TaskToken, a.self, nil); err != nil {
		return member{}, err
	}
	a.log.Info("joined", "run", runID)
	d.mind()
	return member{}, activity.ErrResultPending
}

func (a *agent) accept(runID string, j job) (*duty, error) {
	sc := &j.Scenario
	switch {
	case !slices.Contains([]string{"run", "soak", "capacity"}, sc.Verb) || !validID.MatchString(runID) || sc.Audit != nil || len(sc.Upstreams) == 0:
		return nil, errors.New("this is no scenario for a fleet")
	case !a.allowCommands && runsCommands(sc):
		return nil, errors.New("the scenario runs a command, or sets the environment or folder of one; start the worker with --allow-commands")
	}
	secrets, err := reveal(sc)
	if err != nil {
		return nil, err
	}
	return newDuty(a, runID, j, secrets), nil
}

// runsCommands counts the built-in server's environment too, through which other code can be loaded.
func runsCommands(sc *scenario.Scenario) bool {
	return sc.Driver != "" || slices.ContainsFunc(sc.Upstreams, func(u scenario.Upstream) bool {
		return len(u.Command)+len(u.Env) > 0 || u.Dir != "" || u.TokenCmd != "" || u.RestartCmd != ""
	})
}

var errNotMine = temporal.NewNonRetryableApplicationError("the worker is no longer part of the run", "", nil)

func (a *agent) dutyIn(runID string) *duty {
	if d := a.duty.Load(); d != nil && d.run == runID {
		return d
	}
	return nil
}

func (a *agent) host(_ context.Context, runID string) ([]upstream.Endpoint, error) {
	d := a.dutyIn(runID)
	if d == nil {
		return nil, errNotMine
	}
	host, err := d.openHost()
	if scenario.IsUsage(err) {
		return nil, temporal.NewNonRetryableApplicationError(d.secrets.Scrub(err.Error()), misuse, nil)
	} else if err != nil {
		return nil, temporal.NewNonRetryableApplicationError(d.secrets.Scrub(err.Error()), "", nil)
	}
	return host.Endpoints, nil
}

func (a *agent) act(_ context.Context, what step) (done, error) {
	d := a.dutyIn(what.Run)
	if d == nil {
		return done{}, errNotMine
	}
	return d.act(what), nil
}

// follow starts the shard's load the first time, and after that only looks on.
func (a *agent) follow(ctx context.Context, given assignment) ([]byte, error) {
	d := a.dutyIn(given.Run)
	if d == nil {
		return nil, errNotMine
	}
	s := d.begin(given)
	if s == nil {
		return nil, errNotMine
	}
	d.followers.Add(1)
	defer d.followers.Add(-1)
	ticker := time.NewTicker(given.Beat)
	defer ticker.Stop()
	for {
		if err := a.heartbeat(ctx, s.report()); notFound(err) {
			return nil, errors.New("this attempt has timed out; the load goes on")
		}
		select {
		case <-s.ended:
			parcel, err := s.report().parcel()
			if err != nil {
				return report{Error: err.Error()}.parcel()
			}
			return parcel, nil
		case <-ctx.Done():
			return nil, errors.New("the worker is stopping")
		case <-ticker.C:
		}
	}
}

// heartbeat goes through the client, as the SDK's own gives a slow server one second and then ends the activity.
func (a *agent) heartbeat(ctx context.Context, sofar report) error {
	parcel, err := sofar.parcel()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, callWithin)
	defer cancel()
	return a.client.RecordActivityHeartbeat(ctx, activity.GetInfo(ctx).TaskToken, parcel)
}

func (a *agent) halt(_ context.Context, runID string) error {
	if d := a.dutyIn(runID); d != nil {
		d.halt()
	}
	return nil
}

func (a *agent) leave(_ context.Context, runID string) error {
	if d := a.dutyIn(runID); d != nil {
		d.end()
	}
	return nil
}
