// Package bare is an MCP client that forgives nothing and retries nothing, so
// that a probe sees just what a server did.
package bare

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidwall/gjson"

	"github.com/mcpquake/mcpquake/results/journal"
)

// Modern is the first revision without a handshake.
const Modern = "2026-07-28"

// Object is a JSON object to send.
type Object = map[string]any

// Hooks are all optional. They run on the goroutine that reads the wire.
type Hooks struct {
	// Message gets each notification and request from the server, unless the stream's own Request has a hook.
	Message func(gjson.Result)
	// Serve gives the result for a server's request. With nil, the method is unknown; a ping is always answered.
	Serve func(request gjson.Result) any
	// Noise gets each line of stdout that is not JSON-RPC.
	Noise func(line string)
	// Redirect gets each redirect that is followed.
	Redirect func(status int, location string)
}

// Session is one client. Set its fields before it is shared; its methods may then be called at once.
type Session struct {
	// ID is the Mcp-Session-Id that the server issued, if any.
	ID string
	// Revision is the one that is spoken. Initialize sets it.
	Revision     string
	Capabilities Object

	hooks  Hooks
	url    string
	header http.Header
	client *http.Client
	// shared is nil over streamable HTTP, where each reply has a stream of its own.
	shared *sharedStream

	life    context.Context
	end     context.CancelFunc
	workers sync.WaitGroup
}

func newSession(hooks Hooks) *Session {
	s := &Session{hooks: hooks, Capabilities: Object{}}
	s.life, s.end = context.WithCancel(context.Background())
	return s
}

// Close lets go of the session's streams. It sends no DELETE.
func (s *Session) Close() {
	s.end()
	s.workers.Wait()
}

// Streamable reports whether the session is over streamable HTTP.
func (s *Session) Streamable() bool { return s.shared == nil }

// Request is one JSON-RPC request.
type Request struct {
	// ID is by default one that no session has used, and above 1,000.
	ID     int64
	Method string
	Params Object
	// Header is laid over the session's. A name with no value is left out.
	Header http.Header
	// Written is called once the request has left.
	Written func()
	// Message gets whatever else comes on the reply's own stream.
	Message func(gjson.Result)
}

// Answer is what came of a message.
type Answer struct {
	// Outcome is OK, Errored (a JSON-RPC error or isError), Rejected (an HTTP status), Lost
	// (the exchange ended in good order, but without a reply), Broken, TimedOut or Cancelled.
	Outcome journal.Outcome
	Status  int
	Header  http.Header
	// Code is that of a JSON-RPC error.
	Code   int64
	Result gjson.Result
	// Text is the server's or the transport's words for what went wrong.
	Text string
	Took time.Duration
	// FirstEvent is the first event id on the reply's stream.
	FirstEvent string
}

// OK reports a success.
func (a Answer) OK() bool { return a.Outcome == journal.OK }

func (a *Answer) read(reply gjson.Result) {
	a.Outcome, a.Result = journal.OK, reply.Get("result")
	if problem := reply.Get("error"); problem.IsObject() {
		a.Outcome, a.Code, a.Text = journal.Errored, problem.Get("code").Int(), problem.Get("message").String()
	} else if a.Result.Get("isError").Bool() {
		a.Outcome, a.Text = journal.Errored, a.Result.Get("content.0.text").String()
	}
}

func (a *Answer) fail(ctx context.Context, err error) {
	switch {
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		a.Outcome = journal.TimedOut
	case ctx.Err() != nil:
		a.Outcome = journal.Cancelled
	default:
		// The outer error would repeat the URL, which may hold a key.
		a.Outcome, a.Text = journal.Broken, cmp.Or(errors.Unwrap(err), err).Error()
	}
}

var lastID atomic.Int64

// NextID returns an id that no session has used.
func NextID() int64 { return 1000 + lastID.Add(1) }

var clientInfo = Object{"name": "mcpquake", "version": "1"}

// Initialize opens the session, offering a revision. Modern needs no message.
func (s *Session) Initialize(ctx context.Context, revision string) Answer {
	if revision == Modern {
		s.Revision = Modern
		return Answer{Outcome: journal.OK}
	}
	a := s.Do(ctx, Request{Method: "initialize", Params: Object{"protocolVersion": revision, "capabilities": s.Capabilities, "clientInfo": clientInfo}})
	if !a.OK() {
		return a
	}
	s.ID, s.Revision = a.Header.Get(sessionHeader), a.Result.Get("protocolVersion").String()
	if acknowledged := s.Notify(ctx, "notifications/initialized", nil); !acknowledged.OK() {
		return acknowledged
	}
	return a
}

// Do sends a request and waits for its reply. When ctx ends it hangs up, and sends no cancellation.
func (s *Session) Do(ctx context.Context, r Request) Answer {
	if r.ID == 0 {
		r.ID = NextID()
	}
	return s.send(ctx, r, Object{"id": r.ID, "method": r.Method})
}

// Notify sends a notification.
func (s *Session) Notify(ctx context.Context, method string, params Object) Answer {
	return s.send(ctx, Request{Method: method, Params: params}, Object{"method": method})
}

func (s *Session) send(ctx context.Context, r Request, message Object) Answer {
	if s.Revision == Modern && r.ID != 0 {
		const prefix = "io.modelcontextprotocol/"
		meta := Object{prefix + "protocolVersion": Modern, prefix + "clientCapabilities": s.Capabilities, prefix + "clientInfo": clientInfo}
		own, _ := r.Params["_meta"].(Object)
		maps.Copy(meta, own)
		params := Object{}
		maps.Copy(params, r.Params)
		params["_meta"], r.Params = meta, params
	}
	if message["jsonrpc"] = "2.0"; r.Params != nil {
		message["params"] = r.Params
	}
	if r.Written == nil {
		r.Written = func() {}
	}
	body, err := json.Marshal(message)
	if err != nil {
		return Answer{Outcome: journal.Broken, Text: err.Error()}
	}
	if s.shared != nil {
		return s.shared.exchange(ctx, r, body)
	}
	return s.post(ctx, r, body)
}

// hear takes a message that is not the reply that was waited for.
func (s *Session) hear(message gjson.Result, hook func(gjson.Result)) {
	if hook == nil {
		hook = s.hooks.Message
	}
	if hook != nil {
		hook(message)
	}
	id, method := message.Get("id"), message.Get("method")
	if !id.Exists() || !method.Exists() {
		return
	}
	s.workers.Go(func() {
		reply := Object{"id": json.RawMessage(id.Raw), "result": Object{}}
		if method.Str != "ping" {
			if reply["result"] = nil; s.hooks.Serve != nil {
				reply["result"] = s.hooks.Serve(message)
			}
			if reply["result"] == nil {
				reply = Object{"id": reply["id"], "error": Object{"code": -32601, "message": fmt.Sprintf("%.60q is not offered", method.Str)}}
			}
		}
		s.send(s.life, Request{}, reply)
	})
}

// replyTo returns the id that a message answers, or 0.
func replyTo(message gjson.Result) int64 {
	if message.Get("method").Exists() {
		return 0
	}
	return message.Get("id").Int()
}
