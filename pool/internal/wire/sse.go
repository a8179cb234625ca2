package wire

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/mcpquake/mcpquake/pool/internal/httpx"
	"github.com/mcpquake/mcpquake/pool/internal/retry"
	"github.com/mcpquake/mcpquake/pool/internal/rpc"
)

// postGrace is how long a POST may still take once the stream is lost. Its
// refusal proves that the call did not run, but some servers never answer it.
const postGrace = time.Second

// SSE is the HTTP+SSE transport of 2024-11-05. The session lasts as long as its stream.
type SSE struct {
	link
	postTo  string
	calls   table
	life    context.Context
	end     context.CancelCauseFunc
	unhook  func() bool
	reading sync.WaitGroup
	loss    sync.Once
}

// DialSSE opens the stream, and waits to be told where to post.
func DialSSE(ctx context.Context, endpoint *Endpoint, auth Auth, cfg Config) (*SSE, error) {
	w := &SSE{}
	w.init(endpoint, auth, cfg)
	w.life, w.end = context.WithCancelCause(context.Background())
	x := w.newExchange(http.MethodGet, Call{})
	detach := context.AfterFunc(ctx, func() { w.end(ctx.Err()) })
	resp, f := w.do(w.life, x, auth)
	if f == nil {
		if err := w.findEndpoint(x, resp); err != nil || !detach() {
			resp.Abort()
			f = &Failure{Err: err}
		}
	}
	if f != nil {
		detach()
		w.end(errClosed)
		w.finishCleanups()
		f.Err = cmp.Or(ctx.Err(), f.Err)
		return nil, f
	}
	w.unhook = context.AfterFunc(cfg.Abort, func() { w.calls.abort(context.Cause(cfg.Abort)) })
	w.reading.Go(func() { w.read(x, resp) })
	return w, nil
}

func (w *SSE) findEndpoint(x *exchange, resp httpx.Response) (err error) {
	if !isEventStream(resp) {
		return errors.New("the URL does not serve an event stream")
	}
	for x.events.open(resp, w.MaxMessage); w.postTo == ""; {
		if err := x.events.next(); err != nil {
			return fmt.Errorf("the event stream ended before its endpoint event: %w", err)
		}
		if string(x.events.name) == "endpoint" {
			if w.postTo, err = w.endpoint.resolve(string(x.events.data)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *SSE) read(x *exchange, resp httpx.Response) {
	defer x.free()
	for {
		if err := x.events.next(); err != nil {
			resp.Abort()
			w.lose(fmt.Errorf("the session's event stream ended: %w", err))
			return
		}
		if x.events.isMessage() {
			w.calls.dispatch(x.events.data, w.Sink)
		}
	}
}

func (w *SSE) lose(err error) {
	w.loss.Do(func() {
		closing := w.life.Err() != nil
		w.end(err)
		w.Sink.Lost(err)
		w.calls.close(err)
		if !closing {
			time.AfterFunc(postGrace, func() { w.endCalls(err) })
		}
	})
}

// Call implements Wire.
func (w *SSE) Call(ctx context.Context, call Call, buf []byte) ([]byte, error) {
	waiter := w.calls.newWaiter(buf, call.Opening)
	defer w.calls.free(waiter)
	if err := w.calls.add(call.ID, waiter); err != nil {
		return buf, &Failure{Stale: true, Err: err}
	}
	x := w.newExchange(http.MethodPost, call)
	if !call.Opening {
		x.Prober = w
	}
	x.Stop, x.Body = w.stop, rpc.AppendRequest(x.Body, call.ID, call.Method, call.Params, call.Meta)
	f := w.deliver(ctx, x, w.auth)
	if f != nil {
		w.calls.giveUp(call.ID, waiter, f)
	} else {
		w.calls.await(ctx, call.ID, waiter)
		f = &Failure{MayHaveRun: true, Err: waiter.ended}
	}
	if waiter.ended == nil {
		return waiter.buf, waiter.reply
	}
	if f.MayHaveRun && f.Status == 0 && !call.Opening && w.life.Err() == nil && retry.Ended(ctx, w.stop) != nil {
		w.withdraw(call.ID, w.post)
	}
	return buf, f
}

// deliver posts x and frees it.
func (w *SSE) deliver(ctx context.Context, x *exchange, auth Auth) *Failure {
	defer x.free()
	x.Target = w.postTo
	resp, f := w.do(ctx, x, auth)
	if f == nil {
		resp.Release()
		return nil
	}
	if w.sessionIsOver(ctx, f, true, func(ctx context.Context) *Failure { return w.probe(ctx, auth) }) {
		f.Stale = true
		w.lose(f.Err)
	} else if f.Status == 0 && !f.MayHaveRun && w.stop.Err() != nil {
		f.Stale = w.Abort.Err() == nil
	}
	return f
}

// probe returns how the server refuses a harmless request on the session, or nil.
func (w *SSE) probe(ctx context.Context, auth Auth) *Failure {
	x := w.newExchange(http.MethodPost, Call{})
	defer x.free()
	x.Request = *w.Probe(&x.Request)
	x.Stop = w.stop
	resp, f := w.do(ctx, x, auth)
	if f == nil {
		resp.Release()
	}
	return f
}

// Probe implements httpx.Prober. Its reply comes on the stream, where nobody waits for it.
func (w *SSE) Probe(like *httpx.Request) *httpx.Request {
	body, _ := harmless("")
	return &httpx.Request{Method: http.MethodPost, Target: w.postTo, Header: like.Header, Body: body, Stop: like.Stop}
}

func (w *SSE) post(ctx context.Context, auth Auth, message []byte) *Failure {
	x := w.newExchange(http.MethodPost, Call{})
	x.Body = append(x.Body, message...)
	return w.deliver(ctx, x, auth)
}

// Send implements Wire.
func (w *SSE) Send(ctx context.Context, message []byte) error {
	ctx, cancel := retry.Either(ctx, w.stop)
	defer cancel()
	if f := w.post(ctx, w.auth, message); f != nil {
		return f
	}
	return nil
}

// Speak implements Wire.
func (w *SSE) Speak(string) {}

// Listen implements Wire.
func (w *SSE) Listen(context.Context) error { return nil }

// Close implements Wire.
func (w *SSE) Close(context.Context) {
	w.unhook()
	if w.life.Err() != nil {
		w.endCleanups(errClosed)
	}
	w.finishCleanups()
	w.end(errClosed)
	w.reading.Wait()
}
