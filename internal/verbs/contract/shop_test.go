package contract

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/mcpquake/mcpquake/internal/base/toolschema"
)

const (
	shopToken    = "the-right-token"
	searchSchema = `{"type":"object","required":["query"],"$defs":{"Range":{"type":"object","required":["from"],
		"properties":{"from":{"type":"integer","minimum":5}}}},"properties":{
		"query":{"type":"string","pattern":"^(?!-)"},
		"limit":{"type":"integer","default":10},
		"tags":{"type":"array","items":{"type":"string"}},
		"range":{"$ref":"#/$defs/Range"},
		"after":{"anyOf":[{"type":"string"},{"type":"null"}]}}}`
	batchSchema = `{"type":"object","required":["ids"],"properties":{"ids":{"type":"array","items":{"type":"integer"}}}}`
)

// A shop is a sound server, but for at most one defect.
type shop struct {
	defect string
	search *jsonschema.Schema

	mu      sync.Mutex
	called  []string
	orders  []string // their keys
	arrived map[string]int
	crowd   *sync.Cond
	quoted  int // calls of quote in this burst
}

func openShop(t *testing.T, defect string) (*shop, []string) {
	s, m := newShop(t, defect)
	web := httptest.NewServer(s.guard(server.NewStreamableHTTPServer(m, server.WithStateful(true))))
	t.Cleanup(web.Close)
	return s, []string{"--url", web.URL, "--header", "Authorization: Bearer " + shopToken}
}

func newShop(t *testing.T, defect string) (*shop, *server.MCPServer) {
	s := &shop{defect: defect, arrived: map[string]int{}}
	s.crowd = sync.NewCond(&s.mu)
	var err error
	s.search, err = toolschema.Compile(json.RawMessage(searchSchema))
	must(t, err)

	m := server.NewMCPServer("shop", "1", server.WithPaginationLimit(3))
	add := func(name, schema string, readOnly bool, run func(context.Context, map[string]any) (*mcp.CallToolResult, error)) {
		tool := mcp.NewToolWithRawSchema(name, "", json.RawMessage(schema))
		tool.Annotations.ReadOnlyHint, tool.Annotations.OpenWorldHint = &readOnly, new(false)
		m.AddTool(tool, func(ctx context.Context, r mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			s.mu.Lock()
			s.called = append(s.called, name)
			s.mu.Unlock()
			return run(ctx, r.GetArguments())
		})
	}
	const anything = `{"type":"object"}`
	add("search", pick(s, searchSchema, map[string]string{
		"changed schema":   strings.Replace(searchSchema, `"minimum":5`, `"minimum":6`, 1),
		"reordered schema": strings.Replace(searchSchema, `"type":"integer","default":10`, `"default":10.0,"type":"integer"`, 1),
		"invalid schema":   `{"type":"object","properties":{"query":{"type":"str"}}}`,
		"foreign schema":   `{"type":"object","properties":{"query":{"$ref":"elsewhere.json"}}}`,
	}), true, s.find)
	add("batch", batchSchema, true, s.batch)
	add("order", anything, false, s.order)
	add("orders", anything, true, s.list)
	add("pay", anything, false, s.pay)
	add("quote", anything, false, s.quote)
	add("report", anything, false, s.report)
	if defect != "missing tool" {
		add("wipe", batchSchema, false, s.batch)
	}
	return s, m
}

func pick[T any](s *shop, sound T, byDefect map[string]T) T {
	if v, ok := byDefect[s.defect]; ok {
		return v
	}
	return sound
}

func (s *shop) guard(next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		token := r.Header.Get("Authorization")
		right := token == "Bearer "+shopToken
		if pick(s, right, map[string]bool{
			"no auth":            true,
			"any token":          token != "",
			"optional token":     right || token == "",
			"auth at initialize": right || r.Header.Get("Mcp-Session-Id") != "",
		}) {
			next.ServeHTTP(w, r)
		} else {
			w.Header().Set("WWW-Authenticate", pick(s, `Bearer resource_metadata="http://`+r.Host+`/metadata"`, map[string]string{"bare 401": "Bearer"}))
			w.WriteHeader(pick(s, 401, map[string]int{"403 for 401": 403, "auth is down": 503}))
		}
	}
}

func refusal(content map[string]any) (*mcp.CallToolResult, error) {
	result := mcp.NewToolResultStructuredOnly(content)
	result.IsError = true
	return result, nil
}

func (s *shop) find(_ context.Context, args map[string]any) (*mcp.CallToolResult, error) {
	_, hasTags := args["tags"].([]any)
	_, hasRange := args["range"].(map[string]any)
	after, hasAfter := args["after"]
	switch limit, hasLimit := args["limit"]; {
	case s.defect == "required is not" && args["query"] == nil:
		args["query"] = ""
	case s.defect == "takes null" && hasLimit && limit == nil, s.defect == "takes fractions" && limit == 1.5:
		delete(args, "limit")
	case s.defect == "unchecked items" && hasTags:
		delete(args, "tags")
	case s.defect == "unchecked members" && hasRange:
		delete(args, "range")
	}
	s.mu.Lock()
	calls := len(s.called)
	s.mu.Unlock()
	if s.search.Validate(args) != nil || pick(s, false, map[string]bool{
		"refuses arrays":  hasTags,
		"refuses objects": hasRange && args["query"] != nil,
		"refuses null":    hasAfter && after == nil,
		"optional is not": args["limit"] == nil,
		"real cursors":    after != nil,
		"tires":           calls > 3,
	}) {
		return mcp.NewToolResultError("bad arguments"), nil
	}
	limit, given := args["limit"]
	if !given {
		limit = pick(s, 10, map[string]int{"other default": 20})
	}
	return mcp.NewToolResultText(pick(s, fmt.Sprint(limit, " hits"), map[string]string{
		"varying replies": fmt.Sprint(calls % 2),
		"echoing replies": string(encode(args)),
	})), nil
}

func (s *shop) batch(_ context.Context, args map[string]any) (*mcp.CallToolResult, error) {
	ids, ok := args["ids"].([]any)
	ok = ok && !slices.ContainsFunc(ids, func(id any) bool { n, ok := id.(float64); return !ok || n != float64(int(n)) })
	if s.defect == "arrays as strings" {
		_, ok = args["ids"].(string)
	}
	if !ok && s.defect == "panics" {
		panic(http.ErrAbortHandler)
	}
	if !ok {
		return nil, errors.New("bad ids")
	}
	return mcp.NewToolResultText("done"), nil
}

func (s *shop) order(_ context.Context, args map[string]any) (*mcp.CallToolResult, error) {
	key := args["key"].(string)
	s.mu.Lock()
	defer s.mu.Unlock()
	id := slices.Index(s.orders, key)
	if s.defect == "racy create" && id < 0 && len(s.orders) > 0 {
		// Between the look and the insert, another call gets in.
		for s.arrived[key]++; s.arrived[key] < 2; {
			s.crowd.Wait()
		}
		s.crowd.Broadcast()
	}
	if id >= 0 && s.defect == "conflicts" {
		return refusal(map[string]any{"code": "exists"})
	}
	if id < 0 || s.defect == "duplicates" {
		id, s.orders = len(s.orders), append(s.orders, key)
	}
	return mcp.NewToolResultText(fmt.Sprintf(`{"id":%d,"ok":true}`, id)), nil
}

func (s *shop) list(context.Context, map[string]any) (*mcp.CallToolResult, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	orders := pick(s, append([]string{}, s.orders...), map[string][]string{"stuck count": {}})
	return mcp.NewToolResultStructuredOnly(map[string]any{"orders": orders}), nil
}

func (s *shop) pay(_ context.Context, args map[string]any) (*mcp.CallToolResult, error) {
	sound := map[string]any{"error": map[string]any{"code": args["card"]}}
	switch {
	case args["card"] != "expired":
	case s.defect == "flattened error":
		return mcp.NewToolResultError("Something went wrong for " + shopToken + "\x1b[2J"), nil
	case s.defect == "error as success":
		return mcp.NewToolResultStructuredOnly(sound), nil
	case s.defect == "other reason":
		return refusal(map[string]any{"error": map[string]any{"code": "internal"}})
	case s.defect == "other shape":
		return refusal(map[string]any{"reason": "expired"})
	case s.defect == "other channel":
		return nil, errors.New("expired")
	}
	return refusal(sound)
}

// quote admits 3 of each 8 calls.
func (s *shop) quote(context.Context, map[string]any) (*mcp.CallToolResult, error) {
	if s.defect == "slow limiter" {
		time.Sleep(30 * time.Millisecond) // longer than its window
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	limit := pick(s, 3, map[string]int{"slow limiter": 4, "no limit": 8, "one too many": 4, "one too few": 2})
	if s.defect == "window ends once" && len(s.called) <= 8 {
		limit = 6
	}
	n := s.quoted
	if s.quoted = (n + 1) % 8; n >= limit {
		return mcp.NewToolResultError("slow down"), nil
	}
	return mcp.NewToolResultText("42"), nil
}

func (s *shop) report(ctx context.Context, _ map[string]any) (*mcp.CallToolResult, error) {
	switch s.defect {
	case "hangs":
		<-ctx.Done()
	case "fails fast":
		return mcp.NewToolResultError("no"), nil
	}
	return mcp.NewToolResultText("ready"), nil
}
