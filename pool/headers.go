package pool

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/tidwall/gjson"

	"github.com/mcpquake/mcpquake/pool/internal/httpx"
	"github.com/mcpquake/mcpquake/pool/internal/rpc"
	"github.com/mcpquake/mcpquake/pool/internal/wire"
)

// unlisted stands for the tools of a session whose attempt to list them failed.
var unlisted = &markedArguments{}

// send makes one request. Over HTTP, 2026-07-28 repeats the name, and the
// arguments that a tool's schema marks, in headers.
func (s *session) send(ctx context.Context, call wire.Call, buf []byte) ([]byte, error) {
	if !s.modern || s.entry.upstream.endpoint == nil {
		return s.call(ctx, call, buf)
	}
	if member := nameMember(call.Method); member == "" {
		call.Name = ""
	} else if call.Name == "" {
		call.Name = gjson.GetBytes(call.Params, member).String()
	}
	if call.Method == "tools/call" {
		return s.callTool(ctx, call, buf)
	}
	out, err := s.call(ctx, call, buf)
	if err == nil && call.Method == "tools/list" {
		s.entry.upstream.cache.learn(findMarked(itemsOf(out[len(buf):], toolList)))
	}
	return out, err
}

// nameMember returns the member of a method's params that Mcp-Name repeats, if any.
func nameMember(method string) string {
	switch method {
	case "tools/call", "prompts/get":
		return "name"
	case "resources/read":
		return "uri"
	case "tasks/get", "tasks/update", "tasks/cancel":
		return "taskId"
	}
	return ""
}

// callTool needs the tool's schema before the first call, since a balancer may
// route by its headers. A server that misses one says so before it runs the tool.
func (s *session) callTool(ctx context.Context, call wire.Call, buf []byte) ([]byte, error) {
	listed := s.catalog.marked.Load()
	bindings, known := s.bindings(listed, call.Name)
	if !known {
		listed = s.listTools(ctx, listed, call.Name)
		bindings, _ = s.bindings(listed, call.Name)
	}
	first := withArguments(call, bindings)
	out, err := s.call(ctx, first, buf)
	if err == nil || codeOf(err) != rpc.CodeHeaderMismatch {
		if listed == unlisted && err != nil && statusOf(err) == http.StatusBadRequest {
			s.catalog.marked.CompareAndSwap(unlisted, nil) // the next call tries to list again
		}
		return out, err
	}
	bindings, _ = s.bindings(s.listTools(ctx, listed, call.Name), call.Name)
	if call = withArguments(call, bindings); slices.Equal(call.Header, first.Header) {
		return out, err
	}
	return s.call(ctx, call, buf)
}

// bindings prefers the session's own list to what other sessions saw, as users may see different tools.
func (s *session) bindings(listed *markedArguments, tool string) (_ []mcp.ParamHeaderBinding, known bool) {
	if listed != nil && listed != unlisted {
		return (*listed)[tool], true
	}
	bindings, known := s.entry.upstream.cache.bindings(tool)
	return bindings, known || listed == unlisted
}

// listTools lists once for all the calls that found stale wanting.
func (s *session) listTools(ctx context.Context, stale *markedArguments, tool string) *markedArguments {
	c := &s.catalog
	select {
	case c.learning <- struct{}{}:
		defer func() { <-c.learning }()
	case <-ctx.Done():
		return stale
	}
	if listed := c.marked.Load(); listed != stale {
		return listed
	}
	brief, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	_, err := s.list(brief, toolList)
	if err != nil && ctx.Err() == nil {
		c.marked.CompareAndSwap(nil, unlisted) // the call itself may fare better
	}
	cache := s.entry.upstream.cache
	if _, known := cache.bindings(tool); !known && (err == nil || codeOf(err) == rpc.CodeMethodNotFound) {
		cache.learn(markedArguments{strings.Clone(tool): nil}) // or every new session would look for it
	}
	return c.marked.Load()
}

// withArguments adds the headers of the marked arguments that call has.
func withArguments(call wire.Call, bindings []mcp.ParamHeaderBinding) wire.Call {
	call.Header = slices.Clip(call.Header)
	for _, binding := range bindings {
		argument := gjson.GetBytes(call.Params, "arguments")
		for _, step := range binding.Path {
			argument = argument.Get(gjson.Escape(step))
		}
		if value, ok := headerValue(argument); ok {
			call.Header = append(call.Header, httpx.Field{Name: binding.HeaderName(), Value: value})
		}
	}
	return call
}
