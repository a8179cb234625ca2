package pool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/mcpquake/mcpquake/pool/internal/retry"
	"github.com/mcpquake/mcpquake/pool/internal/rpc"
	"github.com/mcpquake/mcpquake/pool/internal/wire"
)

const (
	tasksExtension = metaPrefix + "tasks"
	// maxFailedPolls is how often in a row asking after a task may fail for a passing reason.
	maxFailedPolls  = 10
	minPollInterval = 10 * time.Millisecond
)

// task follows one task of 2026-07-28's tasks extension.
type task struct {
	session  *session
	handlers *Handlers
	call     wire.Call       // its Name is the task's id, by which a balancer routes
	answered map[string]bool // the keys of inputRequests, which later polls repeat
}

// followTask polls until the task that created describes has ended, and appends its result to buf.
func (s *session) followTask(ctx context.Context, call wire.Call, h *Handlers, created gjson.Result, buf []byte) ([]byte, error) {
	t := &task{session: s, handlers: h, call: call, answered: map[string]bool{}}
	t.call.Name = strings.Clone(created.Get("taskId").String())
	ctx, cancel := retry.Either(ctx, s.entry.pool.abort)
	defer cancel()
	state, err := t.await(ctx, created)
	if err != nil {
		t.cancel()
		// Never Stale, whatever became of the poll: the tool has run.
		return buf, &wire.Failure{Status: statusOf(err), MayHaveRun: true, Err: fmt.Errorf("following the call's task: %w", err)}
	}
	switch status := state.Get("status").Str; status {
	case "completed":
		return append(buf, state.Get("result").Raw...), nil
	case "failed":
		return buf, rpc.ParseError(cmp.Or(state.Get("error").Raw, `"the task failed"`))
	default:
		return buf, &wire.Failure{MayHaveRun: true, Err: fmt.Errorf("the call's task ended with status %.40q", status)}
	}
}

// await returns the task's last state.
func (t *task) await(ctx context.Context, state gjson.Result) (gjson.Result, error) {
	var backoff retry.Backoff
	for failures := 0; ; {
		pause := backoff.Next()
		if state.Get("pollIntervalMs").Exists() {
			pause = interval(state)
		}
		err := retry.Sleep(ctx, pause)
		if err != nil {
			return state, err
		}
		state, err = t.poll(ctx)
		if f, ok := errors.AsType[*wire.Failure](err); ok && f.Temporary() && !f.Stale && failures < maxFailedPolls {
			failures++
			continue
		}
		if status := state.Get("status").Str; err != nil || status != "working" && status != "input_required" {
			return state, err
		}
		failures = 0
	}
}

func interval(state gjson.Result) time.Duration {
	const day = 24 * 60 * 60 * 1000
	return max(time.Duration(min(state.Get("pollIntervalMs").Int(), day))*time.Millisecond, minPollInterval)
}

// poll gets the task's state, and answers the requests in it that are new.
func (t *task) poll(ctx context.Context) (gjson.Result, error) {
	state, err := t.send(ctx, "tasks/get", object{})
	if err != nil {
		return state, err
	}
	for key, request := range state.Get("inputRequests").Map() {
		if t.answered[key] {
			continue
		}
		response, err := t.handlers.answer(ctx, t.session.entry.key, request.Get("method").String(), request.Get("params").Raw)
		if err == nil {
			_, err = t.send(ctx, "tasks/update", object{"inputResponses": object{key: response}})
		}
		if err != nil {
			return state, err
		}
		t.answered[key] = true
	}
	return state, nil
}

func (t *task) send(ctx context.Context, method string, params object) (gjson.Result, error) {
	call := t.call
	params["taskId"] = call.Name
	call.Method, call.Params = method, encode(params)
	result, err := t.session.call(ctx, call, nil)
	if err != nil {
		return gjson.Result{}, fmt.Errorf("%s: %w", method, err)
	}
	return gjson.ParseBytes(result), nil
}

// cancel tells the server, in the background, that nobody waits for the task.
func (t *task) cancel() {
	s := t.session
	s.hold() // it succeeds, since the call holds the session too
	s.workers.Go(func() {
		defer s.release()
		ctx, cancel := context.WithTimeout(s.entry.pool.cleanup, probeTimeout)
		defer cancel()
		_, _ = t.send(ctx, "tasks/cancel", object{}) // if it is lost, the task's own time limit is left
	})
}
