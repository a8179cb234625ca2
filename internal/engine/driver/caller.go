package driver

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpquake/mcpquake/internal/marker"
	"github.com/mcpquake/mcpquake/loadgen"
	"github.com/mcpquake/mcpquake/pool"
	"github.com/mcpquake/mcpquake/results/journal"
)

// caller turns the generator's call numbers into requests.
type caller struct {
	*service
	mix    []operation
	labels labels
}

type buffers struct{ params, result []byte }

var spareBuffers = sync.Pool{New: func() any { return new(buffers) }}

func (c *caller) Operation(n int64) int { return pick(c.mix, n, c.plan.Seed).figures }

func (c *caller) Call(ctx context.Context, n int64) error {
	op, user := pick(c.mix, n, c.plan.Seed), int(n%int64(c.plan.Users))
	b := spareBuffers.Get().(*buffers)
	defer spareBuffers.Put(b)
	b.params = op.params(b.params[:0], c.plan.Marker, n)
	request := op.request
	request.Params = b.params

	var err error
	if c.plan.Observed {
		err = c.observe(ctx, c.client(), user, journal.Event{Call: n, Upstream: op.upstream, User: user, Method: c.labels[op.figures]}, request, b, nil)
	} else {
		b.result, err = c.client().Do(ctx, op.upstream, user, request, b.result[:0])
		c.replies.note(c.labels[op.figures], request.Method, b.result, err)
	}
	if err == nil || errors.Is(err, loadgen.ErrCancelled) {
		return err
	}
	return c.troubles.failed(c.scrubbed(err))
}

// observe makes the call that e describes, as that user of the client, and writes its events.
// A step gives check, which turns the call's error into its own.
func (s *service) observe(ctx context.Context, client Client, user int, e journal.Event, request pool.Request, b *buffers, check func(error) error) error {
	s.started.Store(e.Call)
	e.Kind = journal.CallStarted
	if request.Idempotent {
		e.N = 1
	}
	s.outbox.record(e)

	callCtx := ctx
	if after, doomed := s.doom(e); doomed {
		var cancel context.CancelFunc
		callCtx, cancel = context.WithCancel(ctx)
		defer cancel()
		cancelled := journal.Event{Kind: journal.CallCancelled, Call: e.Call, Upstream: e.Upstream, User: e.User}
		defer time.AfterFunc(after, func() {
			s.outbox.record(cancelled)
			cancel()
		}).Stop()
	}
	var err error
	b.result, err = client.Do(callCtx, e.Upstream, user, request, b.result[:0])

	e.Kind, e.N, e.Text, e.Outcome = journal.CallEnded, 0, "", OutcomeOf(callCtx, err)
	switch e.Outcome {
	case journal.OK:
		// A journey may send an earlier call's marker on, and get it back.
		if echo := s.plan.Marker.Echo(b.result, e.Call); echo == e.Call || echo != 0 && s.plan.Marker.Echo(request.Params, echo) != echo {
			e.Echo = echo
		}
		s.lastServed[e.Upstream].Store(int64(e.User))
	case journal.Cancelled:
		if window := s.window.Load(); window != nil {
			window.hit()
		}
		err = loadgen.ErrCancelled
	default:
		e.Text = s.scrubbed(err).Error()
	}
	if check != nil && e.Outcome != journal.Cancelled {
		if err = check(err); err != nil {
			e.N, e.Text = journal.StepFailed, s.scrubbed(err).Error()
		}
	}
	s.outbox.record(e)
	return err
}

// OutcomeOf believes the context, not the error: a client that passes on another
// caller's cancellation has failed this call.
func OutcomeOf(ctx context.Context, err error) journal.Outcome {
	if err == nil {
		return journal.OK
	}
	_, rpc := errors.AsType[*pool.RPCError](err)
	_, tool := errors.AsType[*pool.ToolError](err)
	switch {
	case errors.Is(ctx.Err(), context.Canceled):
		return journal.Cancelled
	case rpc || tool:
		return journal.Errored
	case ctx.Err() != nil:
		return journal.TimedOut
	}
	return journal.Broken
}

// intoHandshake is within the time for which the tap holds a handshake.
const intoHandshake = 15 * time.Millisecond

// doom says whether, and how soon, to cancel a call.
func (s *service) doom(e journal.Event) (after time.Duration, doomed bool) {
	if s.plan.CancelFirst {
		if fresh := &s.fresh[e.Upstream][e.User]; fresh.Load() && fresh.Swap(false) {
			return intoHandshake, true
		}
	}
	window := s.window.Load()
	if window == nil || !window.Picks(e.Call) {
		return 0, false
	}
	// A fifth go at once, before they can have been sent.
	return max(0, time.Duration((1.25*marker.Draw(e.Call, ^window.Salt)-0.25)*float64(window.Latest))), true
}

// cancelWindow is a Cancellation in progress.
type cancelWindow struct {
	Cancellation
	hits   atomic.Int64
	enough chan struct{}
}

// enoughHits makes it all but certain that some were in flight.
const enoughHits = 5

func (w *cancelWindow) hit() {
	if w.hits.Add(1) == enoughHits {
		close(w.enough)
	}
}

// scrubbedError has a secret-free text, and still unwraps to its cause.
type scrubbedError struct {
	text  string
	cause error
}

func (e scrubbedError) Error() string { return e.text }
func (e scrubbedError) Unwrap() error { return e.cause }

func (s *service) scrubbed(err error) error {
	if err == nil {
		return nil
	}
	return scrubbedError{s.secrets.Scrub(err.Error()), err}
}
