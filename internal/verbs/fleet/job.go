// Package fleet runs a scenario on several workers, with Temporal for control.
//
// A run is one workflow, which enlists the workers, and a child for each shard.
// A shard's load belongs to its worker, not to an activity: the activity only
// follows it, and is retried on that worker alone. So Temporal can go away and
// come back, and load is never sent twice. Whatever shards must do together is a
// meeting, a short workflow of its own, which keeps every history small.
package fleet

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	enums "go.temporal.io/api/enums/v1"
	history "go.temporal.io/api/history/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"

	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/internal/engine/upstream"
)

const (
	// mostWorkers keeps a run within Temporal's 2,000 pending children, and a meeting under its warning at 10,240 events.
	mostWorkers = 1000
	// mostBytes bounds every payload, at half of what Temporal allows.
	mostBytes = 1 << 20
	// callWithin bounds a request to Temporal that someone is waiting on, and will repeat.
	callWithin = 10 * time.Second
)

// job is a run workflow's input. Workers read it from there, so it is stored once.
type job struct {
	// Scenario names its secrets, and holds none.
	Scenario scenario.Scenario
	Version  string
	Workers  int
	// Wait is how long the workers have to join.
	Wait time.Duration
	// LostAfter is how long a worker that has missed its heartbeats has to answer.
	LostAfter time.Duration
}

// hasOwner reports whether the first shard's worker starts or restarts a server for all.
func (j *job) hasOwner() bool {
	return slices.ContainsFunc(j.Scenario.Upstreams, func(u scenario.Upstream) bool { return upstream.Hosted(u) || u.RestartCmd != "" })
}

func (j *job) searches() bool { return j.Scenario.Verb == "capacity" }

// needs reports whether the run cannot go on without that shard.
func (j *job) needs(shard int) bool { return j.searches() || shard == 1 && j.hasOwner() }

// length is that of one arm, or 0 if the scenario does not say.
func (j *job) length() time.Duration {
	length := j.Scenario.Duration
	for _, stage := range j.Scenario.Stages {
		length += stage.Duration
	}
	return length
}

// beat is the time between heartbeats. Each stores a whole report, so long runs and large fleets send fewer.
func (j *job) beat() time.Duration {
	return min(max(j.length()/200, time.Duration(j.Workers)*50*time.Millisecond, time.Second), 20*time.Second)
}

// member is a worker that has joined a run.
type member struct {
	// Queue is polled by this one process, and never by another.
	Queue, Name, Machine string
	Advertises           bool
}

// assignment is a shard workflow's input.
type assignment struct {
	Run             string
	Shard           int
	Worker, Owner   member
	Endpoints       []upstream.Endpoint
	Beat, LostAfter time.Duration
}

// silence is how long a worker may send no heartbeat before it is asked again.
func (a assignment) silence() time.Duration { return 3*a.Beat + 2*time.Second }

// validID keeps a run's name fit for a folder, a shell and the IDs of its other workflows.
var validID = regexp.MustCompile(`^\w[\w.-]{0,99}$`)

func shardID(runID string, shard int) string { return runID + "/shard-" + strconv.Itoa(shard) }

// walk shows visit a workflow's events so far, until it returns false.
func walk(ctx context.Context, c client.Client, id string, visit func(*history.HistoryEvent) bool) error {
	events := c.GetWorkflowHistory(ctx, id, "", false, enums.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT)
	for events.HasNext() {
		if event, err := events.Next(); err != nil || !visit(event) {
			return err
		}
	}
	return nil
}

var payloads = converter.GetDefaultDataConverter()

// readInput decodes the input of a workflow of the given type.
func readInput(ctx context.Context, c client.Client, id, kind string, input any) error {
	var started *history.WorkflowExecutionStartedEventAttributes
	err := walk(ctx, c, id, func(first *history.HistoryEvent) bool {
		started = first.GetWorkflowExecutionStartedEventAttributes()
		return false
	})
	if err != nil {
		return err
	}
	if started.GetWorkflowType().GetName() != kind {
		return serviceerror.NewNotFound(fmt.Sprintf("%s is no %s", id, kind))
	}
	return payloads.FromPayloads(started.GetInput(), input)
}

func describe(ctx context.Context, c client.Client, id string) (*workflowservice.DescribeWorkflowExecutionResponse, error) {
	described, err := c.DescribeWorkflow(ctx, id, "")
	if err != nil {
		return nil, err
	}
	return described.RawResponse, nil
}

func notFound(err error) bool {
	_, is := errors.AsType[*serviceerror.NotFound](err)
	return is
}

// census is a run as the server has it, which takes no worker to tell.
type census struct {
	Open bool
	// Living are the shards that have neither ended nor been lost.
	Living []int
}

func takeCensus(ctx context.Context, c client.Client, runID string) (census, error) {
	ctx, cancel := context.WithTimeout(ctx, callWithin)
	defer cancel()
	described, err := describe(ctx, c, runID)
	if notFound(err) {
		return census{}, nil
	}
	if err != nil || described.GetWorkflowExecutionInfo().GetStatus() != enums.WORKFLOW_EXECUTION_STATUS_RUNNING {
		return census{}, err
	}
	found := census{Open: true}
	for _, child := range described.GetPendingChildren() {
		if shard, err := strconv.Atoi(strings.TrimPrefix(child.GetWorkflowId(), runID+"/shard-")); err == nil {
			found.Living = append(found.Living, shard)
		}
	}
	slices.Sort(found.Living)
	return found, nil
}
