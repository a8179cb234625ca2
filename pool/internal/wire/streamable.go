package wire

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcpquake/mcpquake/pool/internal/httpx"
	"github.com/mcpquake/mcpquake/pool/internal/retry"
	"github.com/mcpquake/mcpquake/pool/internal/rpc"
)

const (
	// maxEmptyResumes is how often in a row a reply's stream is resumed without a
	// new event, unless the server has asked to be polled.
	maxEmptyResumes = 3
	minPollInterval = 10 * time.Millisecond
)

// Streamable is the streamable HTTP transport.
type Streamable struct {
	link
	session   atomic.Pointer[session]
	known     context.Context // ends when the server has said that it does not know the session
	forgotten context.CancelCauseFunc
	listener  listener
}

type session struct{ id, version string }

// NewStreamable returns a wire that has sent nothing yet.
func NewStreamable(endpoint *Endpoint, auth Auth, cfg Config) *Streamable {
	w := &Streamable{}
	w.init(endpoint, auth, cfg)
	w.session.Store(&session{})
	w.known, w.forgotten = context.WithCancelCause(context.Background())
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
	x := w.newExchange(http.MethodPost, call)
	defer x.free()
	modern := Modern(w.identify(x).version)
	if modern {
		x.add("Mcp-Method", call.Method)
		x.add("Mcp-Name", headerValue(call.Name))
	}
	if !call.Opening {
		x.Stop, x.Prober = w.stop, w
	}
	x.Body = rpc.AppendRequest(x.Body, call.ID, call.Method, call.Params, call.Meta)

	a := answer{id: call.ID, buf: buf, receiver: call.Receiver}
	resp, f := w.do(ctx, x, w.auth)
	if f == nil {
		if call.Method == "initialize" {
			w.session.Store(&session{id: strings.Clone(resp.Header("Mcp-Session-Id"))})
		}
		if isEventStream(resp) {
			f = w.readStream(ctx, x, resp, &a, !modern)
		} else {
			f = w.readJSON(ctx, x, resp, &a)
		}
	} else if !call.Opening {
		w.checkSession(ctx, w.auth, f)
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

// checkSession marks a refusal that says that the session is over.
func (w *Streamable) checkSession(ctx context.Context, auth Auth, f *Failure) {
	s := w.session.Load()
	// A server that now speaks only 2026-07-28 misses that revision's headers.
	newEra := !Modern(s.version) && f.Status == http.StatusBadRequest && f.code() == rpc.CodeHeaderMismatch
	if !newEra && !w.sessionIsOver(ctx, f, s.id != "", func(ctx context.Context) *Failure { return w.probe(ctx, auth) }) {
		return
	}
	f.Stale = true
	f.WrongStatus = f.Status == http.StatusBadRequest && s.id != "" && !newEra && f.code() != rpc.CodeUnsupportedVersion
	w.forgotten(f.Err)
	// Every caller must see the session dropped before it spends its one retry.
	w.Sink.Lost(f)
	w.listener.stop()
}

// probe returns how the server refuses a harmless request on the session, or nil.
func (w *Streamable) probe(ctx context.Context, auth Auth) *Failure {
	x := w.newExchange(http.MethodPost, Call{})
	defer x.free()
	body, method := harmless(w.identify(x).version)
	if x.Body, x.Stop = append(x.Body, body...), w.stop; method != "ping" {
		x.add("Mcp-Method", method)
	}
	resp, f := w.do(ctx, x, auth)
	if f == nil {
		resp.Release()
	}
	return f
}

// Probe implements httpx.Prober.
func (w *Streamable) Probe(like *httpx.Request) *httpx.Request {
	body, method := harmless(w.session.Load().version)
	header := slices.DeleteFunc(slices.Clone(like.Header), func(f httpx.Field) bool {
		return slices.Contains([]string{"Accept", "Content-Type", "Last-Event-Id", "Mcp-Method", "Mcp-Name"}, f.Name) ||
			strings.HasPrefix(f.Name, "Mcp-Param-")
	})
	header = append(header, postHeader...)
	if method != "ping" {
		header = append(header, httpx.Field{Name: "Mcp-Method", Value: method})
	}
	return &httpx.Request{Method: http.MethodPost, Target: like.Target, Header: header, Body: body, Stop: like.Stop}
}

// answer collects the reply to one call.
type answer struct {
	id       int64
	buf      []byte
	err      error
	found    bool
	receiver Receiver // nil for the sink
}

func (a *answer) take(data []byte, sink Sink) {
	rpc.Each(data, func(m rpc.Message) {
		switch {
		case m.Method != "" && a.receiver != nil:
			a.receiver.Receive(m)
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
	for empty := 0; ; empty++ {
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
			resumedAt, empty = string(x.events.lastID), 0
			backoff.Reset()
		}
		if !resumable || resumedAt == "" || empty >= maxEmptyResumes && x.events.retry == 0 {
			return broken(ctx, x, err)
		}
		pause := max(x.events.retry, minPollInterval)
		if x.events.retry == 0 {
			pause = backoff.Next()
		}
		var failure error
		if resp, failure = w.resume(ctx, x, pause); failure != nil {
			return broken(ctx, x, fmt.Errorf("%w; resuming it failed: %w", err, failure))
		}
	}
}

// resume reopens a reply's stream after a pause, which the loss of the session cuts short.
func (w *Streamable) resume(ctx context.Context, x *exchange, pause time.Duration) (httpx.Response, error) {
	wait, cancel := retry.Either(ctx, x.Stop)
	defer cancel()
	defer context.AfterFunc(w.known, cancel)()
	if err := retry.Sleep(wait, pause); err != nil {
		return nil, cmp.Or(context.Cause(w.known), err)
	}
	resp, f := w.openStream(ctx, x)
	if f != nil {
		return nil, f.Err
	}
	return resp, nil
}

// openStream sends a GET, which resumes after the last event that x has seen.
func (w *Streamable) openStream(ctx context.Context, x *exchange) (httpx.Response, *Failure) {
	w.prepare(x, http.MethodGet)
	x.Prober = w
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
	x := w.newExchange(method, Call{})
	defer x.free()
	w.identify(x)
	x.Body, x.Prober = append(x.Body, body...), w
	resp, f := w.do(ctx, x, auth)
	if f != nil {
		if method != http.MethodDelete {
			w.checkSession(ctx, auth, f)
		}
		return f
	}
	resp.Release()
	return nil
}

// Close implements Wire.
func (w *Streamable) Close(ctx context.Context) {
	w.listener.stop()
	w.listener.running.Wait()
	w.finishCleanups()
	if w.session.Load().id != "" && w.known.Err() == nil {
		_ = w.cleanUp(ctx, func(ctx context.Context, auth Auth) *Failure { // if it fails, the server's own expiry is left
			return w.tell(ctx, auth, http.MethodDelete, nil)
		})
	}
}
