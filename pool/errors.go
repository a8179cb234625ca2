package pool

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/mcpquake/mcpquake/pool/internal/rpc"
	"github.com/mcpquake/mcpquake/pool/internal/wire"
)

var (
	// ErrClosed is the error of a call made after Shutdown or cut short by it,
	// and of a subscription that has ended.
	ErrClosed = errors.New("pool: closed")
	// ErrUnknownServer is the error of a call to a server that is not set.
	ErrUnknownServer = errors.New("pool: unknown server")
	// ErrRevoked is the error of a call by a user whose credential was revoked.
	ErrRevoked = errors.New("pool: credential revoked")
	// ErrNoCredential is the error of a call that Server.RequireCredential refuses.
	ErrNoCredential = errors.New("pool: the user has no credential, and the server requires one")
	// ErrHandshake is among the causes of a *TransportError if no session could be opened.
	ErrHandshake = errors.New("handshake")
	// ErrFull is the error of a call that needs a new entry while all MaxEntries are busy.
	ErrFull = errors.New("pool: every entry is busy")
)

// RPCError is a JSON-RPC error from the server.
type RPCError struct {
	Code    int             `json:"code"`
	Message string          `json:"message"`
	Data    json.RawMessage `json:"data,omitempty"`
}

func (e *RPCError) Error() string { return fmt.Sprintf("JSON-RPC error %d: %s", e.Code, e.Message) }

// ToolError is a result marked isError. The result is returned beside it.
type ToolError struct {
	// Text joins the result's text content.
	Text string
}

func (e *ToolError) Error() string { return "tool error: " + e.Text }

// TransportError is a call that got no JSON-RPC reply.
type TransportError struct {
	// Status is the HTTP status that refused the call, or 0.
	Status int
	// MayHaveRun is false only if the server cannot have acted on the request.
	MayHaveRun bool
	Err        error
	// Challenge is the refusal's WWW-Authenticate header, which says where to sign in or which scope is missing.
	Challenge string
}

func (e *TransportError) Error() string {
	if e.MayHaveRun {
		return fmt.Sprintf("%v (the call may have run)", e.Err)
	}
	return fmt.Sprint(e.Err)
}

func (e *TransportError) Unwrap() error { return e.Err }

// statusOf returns the HTTP status behind err, or 0.
func statusOf(err error) int {
	if f, ok := errors.AsType[*wire.Failure](err); ok {
		return f.Status
	}
	return 0
}

func challengeOf(err error) string {
	if f, ok := errors.AsType[*wire.Failure](err); ok {
		return f.Challenge
	}
	return ""
}

// replyOf returns the JSON-RPC error behind err, also from the body of an HTTP refusal.
func replyOf(err error) *rpc.Error {
	if reply, ok := errors.AsType[*rpc.Error](err); ok {
		return reply
	}
	for f, ok := errors.AsType[*wire.Failure](err); ok; f, ok = errors.AsType[*wire.Failure](f.Err) {
		if f.Reply != nil {
			return f.Reply
		}
	}
	return nil
}

func codeOf(err error) int {
	if reply := replyOf(err); reply != nil {
		return reply.Code
	}
	return 0
}

// export turns an error from below into one of the package's own, without secrets.
func (e *entry) export(ctx context.Context, err error, secrets ...string) error {
	var reply *RPCError
	if r := replyOf(err); r != nil {
		reply = &RPCError{Code: r.Code, Message: e.redact(r.Message, secrets...), Data: r.Data}
	}
	f, failed := errors.AsType[*wire.Failure](err)
	switch {
	case !failed && reply == nil:
		return err
	case !failed:
		return reply
	case f.Reply != nil && !f.Stale && (f.Status == http.StatusBadRequest || f.Status == http.StatusNotFound && reply.Code == rpc.CodeMethodNotFound):
		return reply // 2026-07-28 gives some JSON-RPC errors these statuses
	}
	cause := &cause{text: e.redact(f.Error(), secrets...), errs: []error{f.Err}}
	if reply != nil {
		cause.errs = append(cause.errs, reply)
	}
	if ended := ctx.Err(); ended != nil {
		cause.errs = append(cause.errs, ended, context.Cause(ctx))
	}
	return &TransportError{Status: f.Status, MayHaveRun: f.MayHaveRun, Err: cause, Challenge: f.Challenge}
}

func (e *entry) redact(text string, more ...string) string {
	if text == "" {
		return ""
	}
	secrets := slices.Concat(more, e.credential.secrets())
	if e.upstream.endpoint != nil {
		secrets = append(secrets, e.upstream.endpoint.Secrets()...)
	}
	if e.profile != nil {
		secrets = append(secrets, e.profile.header.Secrets...)
		for _, pair := range e.profile.env {
			secrets = append(secrets, pair[strings.IndexByte(pair, '=')+1:])
		}
	}
	return wire.Redact(text, secrets)
}

// cause has a text that is safe to log, and keeps its errors inspectable.
type cause struct {
	text string
	errs []error
}

func (c *cause) Error() string   { return c.text }
func (c *cause) Unwrap() []error { return c.errs }
