package pool

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"

	"github.com/tidwall/gjson"

	"github.com/mcpquake/mcpquake/pool/internal/rpc"
	"github.com/mcpquake/mcpquake/pool/internal/wire"
)

// maxUnsent bounds how often a call moves on from a session that died before
// the call was written to it.
const maxUnsent = 3

// Client is one user's handle on one server. See Pool.Client.
type Client struct {
	pool *Pool
	who  Peer

	entry       atomic.Pointer[entry] // the last one used
	userChanges atomic.Int64          // the pool's count when that entry was found
}

// hold returns the entry for a call that begins now.
func (c *Client) hold() (*entry, error) {
	p := c.pool
	p.sweepIfDue()
	userChanges := p.userChanges.Load()
	if e := c.entry.Load(); e != nil && c.userChanges.Load() == userChanges && e.hold() {
		p.hits.Add(1)
		return e, nil
	}
	e, err := p.find(c.who, p.opts.TemporarySessions)
	if err == nil {
		c.entry.Store(e)
		c.userChanges.Store(userChanges)
	}
	return e, err
}

// run calls f with a live session. It does so again, with the next session, if
// f's request cannot have run, or was lost and is idempotent.
// secrets holds those of the call's own headers.
func (c *Client) run(ctx context.Context, idempotent bool, secrets []string, f func(*session) error) (err error) {
	if err := ctx.Err(); err != nil {
		return &TransportError{Err: err}
	}
	e, err := c.hold()
	if err != nil {
		return err
	}
	up := e.upstream
	c.pool.inFlight.Add(1)
	up.figures.calls.Add(1)
	up.figures.inFlight.Add(1)
	defer func() {
		if _, failed := errors.AsType[*TransportError](err); failed {
			up.figures.failures.Add(1)
		}
		up.figures.inFlight.Add(-1)
		c.pool.inFlight.Add(-1)
		e.release()
	}()
	if up.turns != nil {
		if err := up.takeTurn(ctx, c.pool.abort); err != nil {
			return err
		}
		defer func() { <-up.turns }()
	}
	for tries := (tries{idempotent: idempotent}); ; {
		if err = e.with(ctx, f); err == nil {
			return nil
		}
		failure, ok := errors.AsType[*wire.Failure](err)
		if !ok {
			return e.export(ctx, err, secrets...)
		}
		if ctx.Err() != nil || c.pool.abort.Err() != nil || !tries.allow(failure, e) {
			final := *failure // it may be shared with other callers
			final.MayHaveRun = final.MayHaveRun || tries.lost
			return e.export(ctx, &final, secrets...)
		}
		e.emit(EventCallResent, e.redact(failure.Error(), secrets...), 0)
		// A retired entry should open no session, unless its calls are draining.
		if e.isRetired() || e.credential.successor.Load() != nil {
			if next, err := c.hold(); err == nil {
				e.release()
				e = next
			} else if errors.Is(err, ErrRevoked) || errors.Is(err, ErrNoCredential) || errors.Is(err, ErrUnknownServer) {
				return &TransportError{MayHaveRun: tries.lost, Err: err}
			}
		}
	}
}

func (e *entry) with(ctx context.Context, f func(*session) error) error {
	s, err := e.session(ctx)
	if err != nil {
		return err
	}
	defer s.release()
	return f(s)
}

// tries is what one call has been through.
type tries struct {
	idempotent             bool
	refused, rotated, lost bool
	unsent, superseded     int
}

// allow reports whether the call may be sent again after f, and counts it.
func (t *tries) allow(f *wire.Failure, e *entry) bool {
	once := func(used *bool) bool {
		first := !*used
		*used = true
		return first
	}
	switch {
	case f.Stale && f.Status == 0:
		t.unsent++
		return t.unsent <= maxUnsent
	case f.Stale:
		return once(&t.refused)
	case (f.Status == http.StatusUnauthorized || f.NoToken()) && e.credential.successor.Load() != nil:
		t.superseded++
		return t.superseded <= maxUnsent
	case (f.Status == http.StatusUnauthorized || f.NoToken()) && e.isRetired():
		return once(&t.rotated)
	case f.MayHaveRun && f.Status == 0 && t.idempotent && !errors.Is(f, wire.ErrTooLarge) && !errors.Is(f, ErrPanic):
		return once(&t.lost)
	}
	return false
}

// Do sends a prepared request and appends its raw result to buf. A result
// marked isError is returned together with a *ToolError.
func (c *Client) Do(ctx context.Context, req Request, buf []byte) ([]byte, error) {
	call, err := req.check()
	if err != nil {
		return buf, err
	}
	out := buf
	err = c.run(ctx, req.Idempotent, call.Secrets, func(s *session) (err error) {
		out, err = s.do(ctx, &req, call, buf)
		return err
	})
	return out, err
}

func (r *Request) check() (wire.Call, error) {
	call := wire.Call{Method: r.Method, Name: r.Name, Params: r.Params}
	switch {
	case r.Method == "" || strings.ContainsFunc(r.Method, func(c rune) bool { return c <= ' ' || c > '~' || c == '"' || c == '\\' }):
		return call, fmt.Errorf("pool: %q is not a method name", r.Method)
	case r.Method == "initialize" || strings.HasPrefix(r.Method, "notifications/"):
		return call, fmt.Errorf("pool: %s is not a request that a caller can make", r.Method)
	case len(r.Params) > 0 && !rpc.IsObject(r.Params):
		return call, fmt.Errorf("pool: the params of %s are not a JSON object", r.Method)
	case r.Progress != nil && gjson.GetBytes(r.Params, "_meta.progressToken").Exists():
		return call, errors.New("pool: a call with Progress gets its progressToken from the pool, and this one has its own")
	case len(r.Header) == 0:
		return call, nil
	}
	header, err := ownHeader(r.Header)
	if err == nil && header.Authorization+header.Cookie != "" {
		err = errors.New("a session has one Authorization and one Cookie; use SetToken or SetUser")
	}
	if err != nil {
		return call, fmt.Errorf("pool: the headers of %s: %w", r.Method, err)
	}
	call.Header, call.Secrets = header.Fields, header.Secrets
	return call, nil
}

// do makes one call, and ties to it what the server sends meanwhile.
func (s *session) do(ctx context.Context, req *Request, call wire.Call, buf []byte) ([]byte, error) {
	s.calls.Add(1)
	defer s.calls.Add(-1)
	handlers := &s.entry.pool.opts.Handlers
	var own context.Context
	if req.Handlers != nil || req.Progress != nil {
		c := s.addCaller(ctx, req)
		defer c.end()
		own, handlers, call.Receiver, call.Meta = c.ctx, &c.handlers, c, c.meta()
		// The server may wait for a handler's answer, so its panic must end the call. A new context costs a new hook.
		if handlers.any() {
			ctx = own
		}
	}
	out, err := s.complete(ctx, call, handlers, buf)
	if own != nil && errors.Is(context.Cause(own), ErrPanic) {
		out, err = buf, &wire.Failure{MayHaveRun: true, Err: context.Cause(own)}
	}
	if f, ok := errors.AsType[*wire.Failure](err); ok && f.MayHaveRun {
		s.strayUntil.Store(s.entry.pool.now() + int64(strayWindow))
	}
	return out, err
}

// complete sends a call, and the further requests that 2026-07-28 may ask for, until it has a final result.
func (s *session) complete(ctx context.Context, call wire.Call, h *Handlers, buf []byte) ([]byte, error) {
	params := call.Params
	out, err := s.send(ctx, call, buf)
	for round := 1; err == nil; round++ {
		result := gjson.Parse(rpc.View(out[len(buf):]))
		kind, failed := classify(result)
		final := !s.modern || kind == "complete"
		switch {
		case !result.IsObject():
			err = &wire.Failure{MayHaveRun: true, Err: errors.New("the server's result is not a JSON object")}
		case final && failed:
			return out, &ToolError{Text: s.entry.redact(textOf(result), call.Secrets...)}
		case final, kind != "input_required" && declaresItself(params):
			return out, nil
		case round == maxRounds:
			err = fmt.Errorf("pool: the server still asks for input after %d rounds", maxRounds)
		case kind == "input_required":
			if call.Params, err = s.supplyInput(ctx, h, params, result, round); err == nil {
				out, err = s.send(ctx, call, buf)
			}
		case kind == "task" && call.Method == "tools/call":
			out, err = s.followTask(ctx, call, h, result, buf)
		default:
			err = malformed(call.Method, fmt.Errorf("its resultType, %.40q, is unknown", kind))
		}
	}
	return buf, err
}

// classify returns a result's resultType and isError.
func classify(result gjson.Result) (kind string, failed bool) {
	kind = "complete"
	result.ForEach(func(key, value gjson.Result) bool {
		if key.Str == "isError" {
			failed = value.Type == gjson.True
		} else if key.Str == "resultType" && value.Type != gjson.Null {
			kind = value.String()
		}
		return true
	})
	return kind, failed
}

// declaresItself reports whether a call names extensions of its own, whose results are then its business.
func declaresItself(params []byte) bool {
	return gjson.GetBytes(params, "_meta."+gjson.Escape(metaPrefix+"clientCapabilities")+".extensions").Exists()
}

func textOf(result gjson.Result) string {
	var texts []string
	for _, text := range result.Get("content.#.text").Array() {
		texts = append(texts, text.String())
	}
	return strings.Clone(strings.Join(texts, "\n"))
}
