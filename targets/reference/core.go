package reference

import (
	"bytes"
	"context"
	"encoding/json"
	"strconv"
	"sync"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
	"github.com/tidwall/gjson"
)

const (
	drainLimit = time.Second
	maxRequest = 32 << 20
)

// The core is what the transports share: it turns a message into its reply.
type core struct {
	Options
	mcp        *server.MCPServer
	changes    *changes
	modernOnly bool

	stopping context.Context // ends when the drain begins
	stop     context.CancelFunc
	life     context.Context // ends after the drain; the parent of every session
	abort    context.CancelFunc
}

func newCore(ctx context.Context, o Options, effects *effects) *core {
	modernOnly := o.Protocol == ModernOnly
	if modernOnly {
		o.Protocol = mcp.ProtocolVersion20260728
	}
	hooks := &server.Hooks{}
	hooks.AddAfterDiscover(func(_ context.Context, _ any, _ *mcp.DiscoverRequest, result *mcp.DiscoverResult) {
		if modernOnly {
			result.SupportedVersions = []string{o.Protocol}
		}
	})
	hooks.AddAfterInitialize(func(ctx context.Context, _ any, request *mcp.InitializeRequest, result *mcp.InitializeResult) {
		result.ProtocolVersion = min(result.ProtocolVersion, o.Protocol) // revisions are dates
		sessionOf(ctx).agree(result.ProtocolVersion, request.Params.Capabilities)
	})
	c := &core{Options: o, modernOnly: modernOnly, mcp: server.NewMCPServer("mcpquake-reference", "1",
		server.WithToolCapabilities(true), server.WithPromptCapabilities(false), server.WithResourceCapabilities(true, false), server.WithHooks(hooks))}
	c.stopping, c.stop = context.WithCancel(ctx)
	c.life, c.abort = context.WithCancel(context.WithoutCancel(ctx))
	c.changes = &changes{next: make(chan struct{}), apply: func(n int) {
		c.mcp.AddTools(tool{name: "changed-" + strconv.Itoa(n), help: "Marks a change of the tool list.", run: echo}.serve(o, nil))
		c.mcp.DeleteTools("changed-" + strconv.Itoa(n-1) + o.suffix())
	}}
	c.mcp.AddTools(tools(o, effects, c.changes)...)
	c.mcp.AddPrompts(prompts(o.suffix())...)
	c.mcp.AddResources(tickingResource(ticksURI, "ticks"))
	return c
}

// A message is one JSON-RPC message or batch, with the parts that route it.
type message struct {
	raw      []byte
	id       string // as JSON; empty for a notification
	method   string // empty for a response
	revision string // from _meta, so only on 2026-07-28 and later
}

func peek(raw []byte) message {
	m := message{raw: bytes.TrimSpace(raw)}
	if !m.isBatch() {
		m.id = gjson.GetBytes(raw, "id").Raw
		m.method = gjson.GetBytes(raw, "method").Str
		m.revision = gjson.GetBytes(raw, `params._meta.io\.modelcontextprotocol/protocolVersion`).Str
	}
	return m
}

func (m message) isBatch() bool   { return len(m.raw) > 0 && m.raw[0] == '[' }
func (m message) isRequest() bool { return m.id != "" && m.method != "" }
func (m message) isModern() bool  { return mcp.IsModernProtocol(m.revision) }
func (m message) isListen() bool  { return m.method == string(mcp.MethodSubscriptionsListen) }

// tool is the name of the tool that m calls, if it calls one.
func (m message) tool() string {
	if m.method != string(mcp.MethodToolsCall) || !m.isRequest() {
		return ""
	}
	return gjson.GetBytes(m.raw, "params.name").Str
}

// tooOld is a modern server's answer to a request of an older revision.
func (c *core) tooOld(m message) mcp.JSONRPCError {
	refusal := mcp.UnsupportedProtocolVersionError{Version: gjson.GetBytes(m.raw, "params.protocolVersion").Str, Supported: []string{c.Protocol}}.JSONRPCError()
	refusal.ID = m.failure(0, "").ID
	return refusal
}

// failure is an error reply to m.
func (m message) failure(code int, reason string) mcp.JSONRPCError {
	var id mcp.RequestId
	_ = json.Unmarshal([]byte(m.id), &id) // null if m has none
	return mcp.NewJSONRPCError(id, code, reason, nil)
}

// admit takes a message in and returns the work of answering it, which gives
// nil if no reply is due. The two steps are apart so that a transport can admit
// in order and answer concurrently: a cancellation then always finds its call.
// notify carries what a request sends before its reply.
func (c *core) admit(s *session, m message, notify func(any)) func() any {
	switch {
	case m.isBatch():
		return c.admitBatch(s, m, notify)
	case m.method == string(mcp.MethodNotificationCancelled):
		s.cancel(gjson.GetBytes(m.raw, "params.requestId").Raw)
		return func() any { return nil }
	case m.method == "" && m.id != "" && gjson.GetBytes(m.raw, "[result,error].#").Int() > 0:
		s.hear(m)
		return func() any { return nil }
	case c.modernOnly && m.isRequest() && (!m.isModern() || m.method == string(mcp.MethodInitialize)):
		return func() any { return c.tooOld(m) }
	case m.method == string(mcp.MethodInitialize) && m.isModern() && !mcp.IsModernProtocol(c.Protocol):
		// A server that predates this key makes nothing of it.
		m.raw = bytes.ReplaceAll(m.raw, []byte(mcp.MetaKeyProtocolVersion), []byte("unknown"))
	case m.isRequest() && m.isModern() && !mcp.IsModernProtocol(c.Protocol):
		return func() any { return m.failure(mcp.METHOD_NOT_FOUND, "Method not found") }
	}
	ctx, finish := s.begin(m.id)
	return func() (reply any) {
		defer finish()
		if m.isListen() {
			reply = c.listen(ctx, m, notify)
		} else {
			reply = c.mcp.HandleMessage(context.WithValue(ctx, notifyKey{}, notify), m.raw)
		}
		if ctx.Err() != nil {
			return nil
		}
		return reply
	}
}

func (c *core) admitBatch(s *session, m message, notify func(any)) func() any {
	var members []json.RawMessage
	if json.Unmarshal(m.raw, &members) != nil || len(members) == 0 || s.getRevision() != mcp.ProtocolVersion20250326 {
		return func() any {
			return m.failure(mcp.INVALID_REQUEST, "A batch must be a JSON array of messages, in a 2025-03-26 session")
		}
	}
	work := make([]func() any, len(members))
	for i, raw := range members {
		if member := peek(raw); member.isBatch() || member.method == string(mcp.MethodInitialize) {
			work[i] = func() any { return member.failure(mcp.INVALID_REQUEST, "This cannot be part of a batch") }
		} else {
			work[i] = c.admit(s, member, notify)
		}
	}
	return func() any {
		var mu sync.Mutex
		var replies []any
		var wg sync.WaitGroup
		for _, answer := range work {
			wg.Go(func() {
				if reply := answer(); reply != nil {
					mu.Lock()
					defer mu.Unlock()
					replies = append(replies, reply)
				}
			})
		}
		wg.Wait()
		if replies == nil {
			return nil
		}
		return replies
	}
}

// listen serves subscriptions/listen until it is cancelled or the server stops.
// Its subscriptions are its own, so it gets a session to itself.
func (c *core) listen(ctx context.Context, m message, notify func(any)) (reply any) {
	s := c.newSession(ctx)
	defer s.end()
	defer context.AfterFunc(c.stopping, s.end)()
	s.deaf = !gjson.GetBytes(m.raw, "params.notifications.toolsListChanged").Bool()
	s.acknowledgement = make(chan mcp.JSONRPCNotification, 1)
	go func() {
		defer close(s.acknowledgement)
		defer s.end()
		reply = c.mcp.HandleMessage(s.ctx, m.raw)
	}()
	for ack := range s.acknowledgement {
		notify(ack)
		s.publish(s.ctx, ack.Params.Meta, notify)
	}
	return reply
}
