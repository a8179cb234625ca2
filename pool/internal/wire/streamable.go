package wire

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync/atomic"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcpquake/mcpquake/pool/internal/httpx"
	"github.com/mcpquake/mcpquake/pool/internal/retry"
	"github.com/mcpquake/mcpquake/pool/internal/rpc"
)

// maxFruitlessResumes is how often in a row a reply's stream is resumed without a new event.
const maxFruitlessResumes = 3

// Streamable is the streamable HTTP transport.
type Streamable struct {
	link
	session  atomic.Pointer[session]
	gone     atomic.Bool // the server has said that it does not know the session
	listener listener
}

type session struct{ id, version string }

// NewStreamable returns a wire that has sent nothing yet.
func NewStreamable(endpoint *Endpoint, auth Auth, cfg Config) *Streamable {
	w := &Streamable{}
	w.init(endpoint, auth, cfg)
	w.session.Store(&session{})
	return w
}

// Speak implements Wire.
func (w *Streamable) Speak(version string) {
	w.session.Store(&session{w.session.Load().id, version})
}

func (w *Streamable) identify(x *exchange) *session {
	s := w.session.Load()
	x.add("Mcp-Session-Id", s.id)
	x.add("Mcp-Protocol-Version", s.version)
	return s
}

// Call implements Wire.
func (w *Streamable) Call(ctx context.Context, call Call, buf []byte) ([]byte, error) {
	x := w.newExchange(http.MethodPost)
	defer x.free()
	modern := Modern(w.identify(x).version)
	if modern {
		x.add("Mcp-Method", call.Method)
		x.add("Mcp-Name", headerValue(call.Name))
		x.Header = append(x.Header, call.Header...)
	}
	if !call.Opening {
		x.Stop = w.stop
	}
	x.Body = rpc.AppendRequest(x.Body, call.ID, call.Method, call.Params, call.Meta)

	a := answer{id: call.ID, buf: buf}
	resp, f := w.do(ctx, x, w.auth)
	if f == nil {
		if call.Method == "initialize" {
			w.session.Store(&session{id: string(resp.Header("Mcp-Session-Id"))})
		}
		if isEventStream(resp) {
			f = w.readStream(ctx, x, resp, &a, !modern)
		} else {
			f = w.readJSON(ctx, x, resp, &a)
		}
	} else if !call.Opening {
		w.judge(f)
	}
	if f == nil {
		return a.buf, a.err
	}
	// On 2026-07-28 hanging up is the cancellation.
	if f.MayHaveRun && f.Status == 0 && !modern && !call.Opening && retry.Ended(ctx, x.Stop) != nil {
		w.withdraw(call.ID, w.post)
	}
	return buf, f
}

// headerValue encodes a name as 2026-07-28 requires, without allocating for a plain one.
func headerValue(name string) string {
	for i := range len(name) {
		if name[i] <= ' ' || name[i] > '~' || name[i] == '=' {
			encoded, _ := mcp.EncodeHeaderValue(name)
			return encoded
		}
	}
	return name
}

// judge marks a refusal that says that the session is over.
func (w *Streamable) judge(f *Failure) {
	s := w.session.Load()
	// A server that now speaks only 2026-07-28 misses that revision's headers.
	newEra := !Modern(s.version) && f.Status == http.StatusBadRequest && f.Reply != nil && f.Reply.Code == rpc.CodeHeaderMismatch
	if f.Status == http.StatusNotFound && s.id != "" || newEra || f.aboutSession() && !f.aboutParams() {
		f.Stale = true
		first := !w.gone.Swap(true)
		// Every caller must see the session dropped before it spends its one retry.
		w.Sink.Lost(f)
		if first {
			w.listener.stop()
		}
	}
}

func (f *Failure) aboutParams() bool {
	return f.Reply != nil && f.Reply.Code == rpc.CodeInvalidParams
}

// answer collects the reply to one call.
type answer struct {
	id    int64
	buf   []byte
	err   error
	found bool
}

func (a *answer) take(data []byte, sink Sink) {
	rpc.Each(data, func(m rpc.Message) {
		switch {
		case m.Method != "":
			sink.Receive(m)
		// A server that could not read the id answers with none.
		case !a.found && (m.ID == "" && m.Error != "" || m.ID != "" && m.Number() == a.id):
			a.found = true
			a.buf, a.err = m.Outcome(a.buf)
		}
	})
}

func (w *Streamable) readJSON(ctx context.Context, x *exchange, resp httpx.Response, a *answer) *Failure {
	var err error
	if x.Body, err = readBody(x.Body[:0], resp, w.MaxMessage); err != nil {
		resp.Abort()
		return broken(ctx, x, err)
	}
	status := resp.Status()
	resp.Release()
	if a.take(x.Body, w.Sink); a.found {
		return nil
	}
	err = fmt.Errorf("HTTP %d with no JSON-RPC reply to request id %d", status, a.id)
	if len(x.Body) > 0 {
		err = fmt.Errorf("%w: %s", err, w.excerpt(x, rpc.View(x.Body)))
	}
	return &Failure{Status: status, MayHaveRun: true, Err: err}
}

// readStream reads events up to the reply, resuming a stream that ends early.
func (w *Streamable) readStream(ctx context.Context, x *exchange, resp httpx.Response, a *answer, resumable bool) *Failure {
	var backoff retry.Backoff
	resumedAt := ""
	for fruitless := 0; ; fruitless++ {
		var err error
		for x.events.open(resp, w.MaxMessage); !a.found && err == nil; {
			if err = x.events.next(); err == nil && x.events.isMessage() {
				a.take(x.events.data, w.Sink)
			}
		}
		if a.found || errors.Is(err, io.EOF) {
			resp.Release()
		} else {
			resp.Abort()
		}
		if a.found {
			return nil
		}
		if errors.Is(err, ErrTooLarge) {
			return broken(ctx, x, err)
		}
		err = fmt.Errorf("the reply's stream ended without the reply: %w", err)
		if string(x.events.lastID) != resumedAt {
			resumedAt, fruitless = string(x.events.lastID), 0
			backoff.Reset()
		}
		if !resumable || resumedAt == "" || fruitless == maxFruitlessResumes {
			return broken(ctx, x, err)
		}
		wait, cancel := retry.Either(ctx, x.Stop)
		_ = retry.Sleep(wait, max(x.events.retry, backoff.Next())) // openStream reports an ended context
		cancel()
		var f *Failure
		if resp, f = w.openStream(ctx, x); f != nil {
			return broken(ctx, x, fmt.Errorf("%w; resuming it failed: %w", err, f.Err))
		}
	}
}

// openStream sends a GET, which resumes after the last event that x has seen.
func (w *Streamable) openStream(ctx context.Context, x *exchange) (httpx.Response, *Failure) {
	w.prepare(x, http.MethodGet)
	w.identify(x)
	x.add("Last-Event-Id", string(x.events.lastID))
	resp, f := w.do(ctx, x, w.auth)
	if f == nil && !isEventStream(resp) {
		resp.Release()
		return nil, &Failure{Status: http.StatusMethodNotAllowed, Err: ErrNoStream}
	}
	return resp, f
}

// Send implements Wire.
func (w *Streamable) Send(ctx context.Context, message []byte) error {
	if f := w.post(ctx, w.auth, message); f != nil {
		return f
	}
	return nil
}

func (w *Streamable) post(ctx context.Context, auth Auth, message []byte) *Failure {
	return w.tell(ctx, auth, http.MethodPost, message)
}

// tell sends a request whose response has nothing to say but its status.
func (w *Streamable) tell(ctx context.Context, auth Auth, method string, body []byte) *Failure {
	x := w.newExchange(method)
	defer x.free()
	w.identify(x)
	x.Body = append(x.Body, body...)
	resp, f := w.do(ctx, x, auth)
	if f != nil {
		w.judge(f)
		return f
	}
	resp.Release()
	return nil
}

// Close implements Wire.
func (w *Streamable) Close(ctx context.Context) {
	w.listener.stop()
	w.listener.running.Wait()
	w.finishChores(ctx)
	if w.session.Load().id != "" && !w.gone.Load() {
		_ = w.chore(ctx, func(ctx context.Context, auth Auth) *Failure { // if it fails, the server's own expiry is left
			return w.tell(ctx, auth, http.MethodDelete, nil)
		})
	}
}
