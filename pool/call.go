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
	revocations atomic.Int64          // the pool's count when that entry was found
}

// hold returns the entry for a call that begins now.
func (c *Client) hold() (*entry, error) {
	p := c.pool
	p.sweepIfDue()
	revocations := p.revocations.Load()
	if e := c.entry.Load(); e != nil && c.revocations.Load() == revocations && e.hold() {
		p.hits.Add(1)
		return e, nil
	}
	e, err := p.find(c.who, p.opts.TemporarySessions)
	if err == nil {
		c.entry.Store(e)
		c.revocations.Store(revocations)
	}
	return e, err
}

// run calls f with a live session. It does so again, with the next session, if
// f's request cannot have run, or was lost and is idempotent.
func (c *Client) run(ctx context.Context, idempotent bool, f func(*session) error) error {
	if err := ctx.Err(); err != nil {
		return &TransportError{Err: err}
	}
	e, err := c.hold()
	if err != nil {
		return err
	}
	c.pool.inFlight.Add(1)
	defer func() {
		c.pool.inFlight.Add(-1)
		e.release()
	}()
	for tries := (tries{idempotent: idempotent}); ; {
		if err = e.with(ctx, f); err == nil {
			return nil
		}
		failure, ok := errors.AsType[*wire.Failure](err)
		if !ok {
			return e.export(ctx, err)
		}
		if ctx.Err() != nil || c.pool.abort.Err() != nil || !tries.allow(failure, e.isRetired()) {
			final := *failure // it may be shared with other callers
			final.MayHaveRun = final.MayHaveRun || tries.lost
			return e.export(ctx, &final)
		}
		// A retired entry should open no session, unless its calls are draining.
		if e.isRetired() {
			if next, err := c.hold(); err == nil {
				e.release()
				e = next
			} else if errors.Is(err, ErrRevoked) || errors.Is(err, ErrUnknownServer) {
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
	unsent                 int
}

// allow reports whether the call may be sent again after f, and counts it.
func (t *tries) allow(f *wire.Failure, retired bool) bool {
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
	case f.Status == http.StatusUnauthorized && retired:
		return once(&t.rotated)
	case f.MayHaveRun && f.Status == 0 && t.idempotent && !errors.Is(f, wire.ErrTooLarge):
		return once(&t.lost)
	}
	return false
}

// Do sends a prepared request and appends its raw result to buf. A result
// marked isError is returned together with a *ToolError.
func (c *Client) Do(ctx context.Context, req Request, buf []byte) ([]byte, error) {
	if err := req.check(); err != nil {
		return buf, err
	}
	out := buf
	err := c.run(ctx, req.Idempotent, func(s *session) (err error) {
		out, err = s.do(ctx, req, buf)
		return err
	})
	return out, err
}

func (r *Request) check() error {
	if r.Method == "" || strings.ContainsFunc(r.Method, func(c rune) bool { return c <= ' ' || c > '~' || c == '"' || c == '\\' }) {
		return fmt.Errorf("pool: %q is not a method name", r.Method)
	}
	if r.Method == "initialize" || strings.HasPrefix(r.Method, "notifications/") {
		return fmt.Errorf("pool: %s is not a request that a caller can make", r.Method)
	}
	if len(r.Params) > 0 && !rpc.IsObject(r.Params) {
		return fmt.Errorf("pool: the params of %s are not a JSON object", r.Method)
	}
	return nil
}

// do makes one call, with the further rounds that 2026-07-28 may ask for.
func (s *session) do(ctx context.Context, req Request, buf []byte) ([]byte, error) {
	call := wire.Call{Method: req.Method, Name: req.Name, Params: req.Params}
	for round := 1; ; round++ {
		out, err := s.send(ctx, call, buf)
		if err != nil {
			return buf, err
		}
		result := gjson.Parse(rpc.View(out[len(buf):]))
		var failed, unfinished bool
		result.ForEach(func(key, value gjson.Result) bool {
			switch key.Str {
			case "isError":
				failed = value.Type == gjson.True
			case "resultType":
				unfinished = s.modern && value.Str == "input_required"
			}
			return true
		})
		switch {
		case !result.IsObject():
			return buf, &wire.Failure{MayHaveRun: true, Err: errors.New("the server's result is not a JSON object")}
		case failed:
			return out, &ToolError{Text: s.entry.redact(textOf(result))}
		case !unfinished:
			return out, nil
		}
		if call.Params, err = s.supplyInput(ctx, req.Params, result, round); err != nil {
			return buf, err
		}
	}
}

func textOf(result gjson.Result) string {
	var texts []string
	for _, text := range result.Get("content.#.text").Array() {
		texts = append(texts, text.String())
	}
	return strings.Clone(strings.Join(texts, "\n"))
}
