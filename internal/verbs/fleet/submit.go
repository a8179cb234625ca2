package fleet

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"time"

	enums "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/internal/base/version"
	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/internal/engine/run"
	"github.com/mcpquake/mcpquake/internal/verbs/soak"
	"github.com/mcpquake/mcpquake/results"
)

// submission is what a verb that starts a run adds to the scenario.
type submission struct {
	job
	id, queue string
	temporal  client.Options
	// env is what local workers need besides our environment.
	env []string
}

func (s *submission) local() bool { return s.temporal.HostPort == "" }

// prepare makes the job. Its errors are the user's.
func (s *submission) prepare(sc *scenario.Scenario) (err error) {
	tooFew := func(n int64) bool { return n > 0 && n < int64(s.Workers) }
	switch {
	case s.Workers < 1 || s.Workers > mostWorkers:
		return fmt.Errorf("--workers takes the number of workers to share the load, from 1 to %s", text.Number(mostWorkers))
	case s.Wait < time.Second || s.LostAfter < time.Second:
		return errors.New("--wait and --lost-after must be at least 1s")
	case sc.Shard.Count > 1:
		return errors.New("a fleet makes its own shards; remove --shard")
	case sc.Verb == "capacity" && s.Workers > 1 && slices.ContainsFunc(sc.Upstreams, func(u scenario.Upstream) bool { return u.Transport == scenario.Stdio }):
		return errors.New("each worker would start a stdio server of its own, so the answer would not be one server's; use mcpquake capacity")
	case s.id != "" && !validID.MatchString(s.id):
		return errors.New("--id takes up to 100 letters, digits, dots, dashes and underscores, such as nightly-1")
	case tooFew(sc.Calls) || tooFew(int64(sc.Concurrency)) || slices.ContainsFunc(sc.Stages, func(stage scenario.Stage) bool { return tooFew(int64(stage.Concurrency)) }):
		return fmt.Errorf("the calls or the concurrency are those of all workers together, and too few for %d; raise them", s.Workers)
	}
	if s.id == "" {
		s.id = "mcpquake-" + time.Now().UTC().Format("20060102-150405-") + strings.ToLower(rand.Text()[:6])
	}
	s.Scenario, s.Version = *sc, version.String()
	s.Scenario.Out, s.Scenario.Upstreams = "", slices.Clone(sc.Upstreams)
	if s.env, err = conceal(&s.Scenario, s.local()); err != nil {
		return err
	}
	encoded, err := json.Marshal(s.job)
	if len(encoded) > mostBytes {
		return fmt.Errorf("the scenario is over a fleet's limit of %d KiB; make its arguments smaller", mostBytes>>10)
	}
	return err
}

func (s *submission) execute(ctx context.Context, _ *scenario.Scenario, opts run.Options) (result *results.Result, err error) {
	cancels, stop := watchForCtrlC()
	defer stop()
	options, greeting := s.temporal, fmt.Sprintf("Run %s; if this command ends, pick it up with: mcpquake-fleet attach %[1]s", s.id)
	var fleet *localFleet
	if s.local() {
		shards := filepath.Join(opts.Folder.Path(), "shards")
		// They go only if they are empty.
		defer os.Remove(shards)
		defer os.Remove(filepath.Join(shards, s.id))
		fleet, err = startLocal(ctx, s.Workers, s.env, []string{"--task-queue", s.queue, "--out", shards})
		if err != nil {
			return nil, err
		}
		// The run has ended its workers' processes by now, or this does.
		defer fleet.keeper.Close()
		options, cancels = client.Options{HostPort: fleet.address}, func() bool { return true }
		greeting = fmt.Sprintf("Run %s, on a Temporal server and %s that end with this command", s.id, text.Count(s.Workers, "local worker"))
	}
	c, err := dial(ctx, options, slog.DiscardHandler)
	if err != nil {
		return nil, err
	}
	defer c.Close()
	w := &watcher{client: c, id: s.id, job: &s.job, display: opts.Progress, local: fleet}
	closeOutputs, err := w.openOutputs(opts)
	if err != nil {
		return nil, err
	}
	defer closeOutputs()

	// An interrupt now would leave it unknown whether there is a run to cancel.
	starting, cancel := context.WithTimeout(context.WithoutCancel(ctx), 3*callWithin)
	defer cancel()
	_, err = c.ExecuteWorkflow(starting, client.StartWorkflowOptions{ID: s.id, TaskQueue: ofThisVersion(s.queue), WorkflowExecutionErrorWhenAlreadyStarted: true,
		WorkflowIDReusePolicy: enums.WORKFLOW_ID_REUSE_POLICY_REJECT_DUPLICATE}, runKind, s.job)
	if _, taken := errors.AsType[*serviceerror.WorkflowExecutionAlreadyStarted](err); taken {
		return nil, &scenario.UsageError{Message: fmt.Sprintf("there is a run %s already; attach to it, or choose another --id", s.id)}
	} else if err != nil {
		return nil, fmt.Errorf("cannot start the run: %w", err)
	}
	opts.Progress.Note(greeting)
	return w.watch(ctx, cancels)
}

// openOutputs starts a soak's checkpoints and metrics, which are of the whole fleet.
func (w *watcher) openOutputs(opts run.Options) (closeAll func(), err error) {
	if w.job.Scenario.Verb != "soak" {
		return func() {}, nil
	}
	w.checkpoint, closeAll, err = soak.Publish(&w.job.Scenario, opts)
	return closeAll, err
}

// watchForCtrlC tells a user who wants the run ended from a closed terminal or a kill, which it should outlive.
func watchForCtrlC() (pressed func() bool, stop func()) {
	interrupts := make(chan os.Signal, 1)
	signal.Notify(interrupts, os.Interrupt)
	stop = func() { signal.Stop(interrupts) }
	return func() bool {
		// Stop returns once a signal that is being handed out has reached us too.
		stop()
		return len(interrupts) > 0
	}, stop
}
