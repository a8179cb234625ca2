package pool

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/tidwall/gjson"
	"golang.org/x/net/http/httpguts"

	"github.com/mcpquake/mcpquake/pool/internal/httpx"
	"github.com/mcpquake/mcpquake/pool/internal/rpc"
	"github.com/mcpquake/mcpquake/pool/internal/wire"
)

// send makes one request. Over HTTP, 2026-07-28 repeats the name, and the
// arguments that a tool's schema marks, in headers. Schemas are fetched only
// when the server misses such a header, which it does before running the tool.
func (s *session) send(ctx context.Context, call wire.Call, buf []byte) ([]byte, error) {
	if !s.modern || s.entry.upstream.endpoint == nil || !mcp.MethodRequiresNameHeader(mcp.MCPMethod(call.Method)) {
		call.Name = ""
		return s.call(ctx, call, buf)
	}
	if call.Name == "" {
		member := "name"
		if call.Method == "resources/read" {
			member = "uri"
		}
		call.Name = gjson.GetBytes(call.Params, member).String()
	}
	if call.Method != "tools/call" {
		return s.call(ctx, call, buf)
	}
	known := s.catalog.marked.Load()
	call.Header = known.headers(call)
	out, err := s.call(ctx, call, buf)
	if err == nil || codeOf(err) != rpc.CodeHeaderMismatch {
		return out, err
	}
	s.relearn(ctx, known)
	sent := call.Header
	if call.Header = s.catalog.marked.Load().headers(call); slices.Equal(call.Header, sent) {
		return out, err
	}
	return s.call(ctx, call, buf)
}

// relearn lists the tools, once for all the calls that found known out of date.
func (s *session) relearn(ctx context.Context, known *markedArguments) {
	select {
	case s.catalog.learning <- struct{}{}:
		defer func() { <-s.catalog.learning }()
		if s.catalog.marked.Load() == known {
			_, _ = s.list(ctx, toolList) // if it fails, the server's refusal stands
		}
	case <-ctx.Done():
	}
}

// markedArguments holds, by tool, the arguments that go into headers.
type markedArguments map[string][]mcp.ParamHeaderBinding

func findMarked(tools []json.RawMessage) *markedArguments {
	marked := markedArguments{}
	for _, raw := range tools {
		tool := mcp.Tool{RawInputSchema: json.RawMessage(gjson.GetBytes(raw, "inputSchema").Raw)}
		if bindings := mcp.ExtractParamHeaderBindings(&tool); len(bindings) > 0 {
			slices.SortFunc(bindings, func(a, b mcp.ParamHeaderBinding) int { return slices.Compare(a.Path, b.Path) })
			marked[gjson.GetBytes(raw, "name").String()] = bindings
		}
	}
	return &marked
}

func (m *markedArguments) headers(call wire.Call) (fields []httpx.Field) {
	if m == nil {
		return nil
	}
	for _, binding := range (*m)[call.Name] {
		argument := gjson.GetBytes(call.Params, "arguments")
		for _, step := range binding.Path {
			argument = argument.Get(gjson.Escape(step))
		}
		value, ok := mcp.EncodeHeaderValue(argument.Value())
		if ok && httpguts.ValidHeaderFieldName(binding.HeaderName()) {
			fields = append(fields, httpx.Field{Name: binding.HeaderName(), Value: value})
		}
	}
	return fields
}
