// Package bare is an MCP client that takes all that is legal and forgives nothing else,
// so that a probe sees just what a server did. It sends a request again only where the
// protocol asks for that: with a new token, or with the input that the server wants.
package bare

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidwall/gjson"

	"github.com/mcpquake/mcpquake/internal/mcpwire"
	"github.com/mcpquake/mcpquake/results/journal"
)

// Modern is the first revision without a handshake.
const Modern = mcpwire.Modern

// Object is a JSON object to send.
type Object = map[string]any

// Hooks are all optional. They run on the goroutine that reads the wire.
type Hooks struct {
	// Heard gets every message from the server, replies too.
	Heard func(Heard)
	// Message gets each notification and request from the server, unless the stream's own Request has a hook.
	Message func(gjson.Result)
	// Serve gives the result for a server's request, or for one in an input_required result.
	// With nil, the method is unknown; a ping is always answered.
	Serve func(request gjson.Result) any
	// Noise gets each line of stdout that is not JSON-RPC.
	Noise func(line string)
	// Redirect gets each redirect that is followed.
	Redirect func(status int, location string)
	// Token gives each HTTP request's bearer token, or "". After a 401 it is
	// told which one was refused, and the request is sent again if it has another.
	Token func(ctx context.Context, refused string) (string, error)
}

// Heard is one message from the server.
type Heard = mcpwire.Heard

// Session is one client. Set its fields before it is shared; its methods may then be called at once.
type Session struct {
	// ID is the Mcp-Session-Id that the server issued, if any.
	ID string
	// Revision is the one that is spoken. Initialize sets it.
	Revision     string
	Capabilities Object
	// TextIDs has its request ids written as strings.
	TextIDs bool

	hooks  Hooks
	url    string
	header http.Header
	client *http.Client
	// shared is nil over streamable HTTP, where each reply has a stream of its own.
	shared *sharedStream
	// spoken is the Revision of the last message sent, for readers that may run while it is set.
	spoken atomic.Value
	// progress maps the token of each request under way to the time of its latest progress.
	progress sync.Map

	life    context.Context
	end     context.CancelFunc
	workers sync.WaitGroup
}

func newSession(hooks Hooks) *Session {
	s := &Session{hooks: hooks, Capabilities: Object{}}
	s.spoken.Store("")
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
	// Schema is the input schema of the tool that is called, which may want arguments repeated in headers.
	Schema string
	// Header is laid over the session's. A name with no value is left out.
	Header http.Header
	// Written is called once the request has left.
	Written func()
	// Message gets whatever else comes on the reply's own stream.
	Message func(gjson.Result)
}

var lastID atomic.Int64

// NextID returns an id that no session has used.
func NextID() int64 { return 1000 + lastID.Add(1) }

// WireID is a request's id as the session writes it.
func (s *Session) WireID(id int64) any {
	if s.TextIDs {
		return fmt.Sprint(id)
	}
	return id
}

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
	s.ID, s.Revision = a.Header.Get(mcpwire.SessionHeader), a.Result.Get("protocolVersion").String()
	if acknowledged := s.Notify(ctx, "notifications/initialized", nil); !acknowledged.OK() {
		return acknowledged
	}
	return a
}

// Do sends a request and waits for its result. When ctx ends it hangs up, and sends no cancellation.
// The outcome is InputRequired if the server wants what Serve cannot give, or never stops asking.
func (s *Session) Do(ctx context.Context, r Request) Answer {
	const mostRounds, patience = 8, 25 * time.Millisecond
	if r.ID == 0 {
		r.ID = NextID()
	}
	began := time.Now()
	meta, _ := r.Params["_meta"].(Object)
	token, _ := meta["progressToken"].(string)
	if token != "" {
		s.progress.Store(token, began)
	}
	a := s.send(ctx, r, Object{"id": s.WireID(r.ID), "method": r.Method})
	for round := 1; a.Outcome == journal.InputRequired && round < mostRounds; round++ {
		params, supplied := s.supply(r.Params, a.Result)
		if !supplied || params["inputResponses"] == nil && !wait(ctx, time.Duration(round)*patience) {
			break
		}
		r.ID, r.Params, r.Written = NextID(), params, nil
		a = s.send(ctx, r, Object{"id": s.WireID(r.ID), "method": r.Method})
		a.Took = time.Since(began)
	}
	if latest, ok := s.progress.LoadAndDelete(token); ok {
		a.Progressed = latest.(time.Time).Sub(began)
	}
	return a
}

// supply returns the params of a request's next round.
func (s *Session) supply(params Object, asked gjson.Result) (next Object, supplied bool) {
	next, responses := Object{}, Object{}
	maps.Copy(next, params)
	delete(next, "inputResponses")
	delete(next, "requestState")
	for key, request := range asked.Get("inputRequests").Map() {
		responses[key] = s.serve(request)
		if responses[key] == nil {
			return nil, false
		}
		next["inputResponses"] = responses
	}
	if state := asked.Get("requestState"); state.Exists() {
		next["requestState"] = json.RawMessage(state.Raw)
	}
	return next, true
}

func (s *Session) serve(request gjson.Result) any {
	switch {
	case request.Get("method").Str == "ping":
		return Object{}
	case s.hooks.Serve != nil:
		return s.hooks.Serve(request)
	}
	return nil
}

// wait reports false if ctx ended first.
func wait(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// List returns the "tools", "resources" or "prompts" on every page, and the last answer. One that never ends is Lost.
func (s *Session) List(ctx context.Context, kind string) (items []gjson.Result, a Answer) {
	request, began := Request{Method: kind + "/list"}, time.Now()
	for pages := new(mcpwire.Pager); ; {
		a = s.Do(ctx, request)
		a.Took = time.Since(began)
		if !a.OK() {
			return items, a
		}
		items = append(items, a.Result.Get(strings.Replace(kind, "s/templates", "Templates", 1)).Array()...)
		cursor, more, err := pages.Next(s.Revision, a.Result)
		if err != nil {
			a.Outcome, a.Text = journal.Lost, err.Error()
		}
		if !more {
			return items, a
		}
		request.Params = Object{"cursor": cursor}
	}
}

// Notify sends a notification.
func (s *Session) Notify(ctx context.Context, method string, params Object) Answer {
	return s.send(ctx, Request{Method: method, Params: params}, Object{"method": method})
}

func (s *Session) send(ctx context.Context, r Request, message Object) Answer {
	body, err := s.encode(r, message)
	if err != nil {
		return Answer{Outcome: journal.Broken, Text: err.Error(), Unsent: true}
	}
	if r.Written == nil {
		r.Written = func() {}
	}
	if s.shared != nil {
		return s.exchange(ctx, r, body)
	}
	return s.post(ctx, r, body)
}

func (s *Session) encode(r Request, message Object) ([]byte, error) {
	if r.Method != "" {
		s.spoken.Store(s.Revision)
	}
	if r.ID != 0 && s.Revision == Modern {
		const prefix = mcpwire.MetaPrefix
		meta := Object{prefix + "protocolVersion": Modern, prefix + "clientCapabilities": s.Capabilities, prefix + "clientInfo": clientInfo}
		own, _ := r.Params["_meta"].(Object)
		maps.Copy(meta, own)
		params := Object{}
		maps.Copy(params, r.Params)
		params["_meta"], r.Params = meta, params
	}
	message["jsonrpc"] = "2.0"
	if r.Params != nil {
		message["params"] = r.Params
	}
	return json.Marshal(message)
}

// split gives each the messages in data.
func (s *Session) split(data []byte, each func(Heard)) {
	mcpwire.Messages(data, func(message []byte) {
		if m := gjson.ParseBytes(message); m.IsObject() {
			each(Heard{Message: m, Revision: s.spoken.Load().(string), Batched: mcpwire.IsBatch(data)})
		}
	})
}

// settle takes the reply to a request.
func (s *Session) settle(a *Answer, r Request, reply Heard) {
	reply.Answers = r.Method
	if s.hooks.Heard != nil {
		s.hooks.Heard(reply)
	}
	a.read(reply.Message)
	if s.TextIDs && reply.Message.Get("id").Type == gjson.Number {
		a.Outcome, a.Text = journal.Lost, "a reply whose id is a number, where the request's was a string"
	}
}

// hear takes a message that is not the reply that was waited for.
func (s *Session) hear(h Heard, hook func(gjson.Result)) {
	if s.hooks.Heard != nil {
		s.hooks.Heard(h)
	}
	if hook == nil {
		hook = s.hooks.Message
	}
	if hook != nil {
		hook(h.Message)
	}
	id, method := h.Message.Get("id"), h.Message.Get("method")
	if method.Str == "notifications/progress" {
		token := h.Message.Get("params.progressToken").Str
		if before, ok := s.progress.Load(token); ok {
			s.progress.CompareAndSwap(token, before, time.Now())
		}
	}
	if !id.Exists() || !method.Exists() {
		return
	}
	s.workers.Go(func() {
		reply := Object{"id": json.RawMessage(id.Raw)}
		if result := s.serve(h.Message); result != nil {
			reply["result"] = result
		} else {
			reply["error"] = Object{"code": mcpwire.MethodNotFound, "message": fmt.Sprintf("%.60q is not offered", method.Str)}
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
