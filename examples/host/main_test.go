package main

import (
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestEachUserAnswersWithTheirOwnKeyAndTrace(t *testing.T) {
	var mu sync.Mutex
	answers, traces := map[string]any{}, map[string]bool{}
	server := mcp.NewServer(&mcp.Implementation{Name: "asker", Version: "1"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "ask"}, func(ctx context.Context, req *mcp.CallToolRequest, _ struct{}) (*mcp.CallToolResult, any, error) {
		got, err := req.Session.Elicit(ctx, &mcp.ElicitParams{Message: "Your name?"})
		if err != nil {
			return nil, nil, err
		}
		mu.Lock()
		defer mu.Unlock()
		answers[req.Extra.Header.Get("X-API-Key")] = got.Content["answer"]
		traces[req.Extra.Header.Get("Traceparent")] = true
		return &mcp.CallToolResult{}, nil, nil
	})
	web := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil))
	defer web.Close()

	if err := run(web.URL, "ask", json.RawMessage("{}")); err != nil {
		t.Fatal(err)
	}
	if !maps.Equal(answers, map[string]any{"key-of-ann": "ann", "key-of-bob": "bob"}) || len(traces) != 2 {
		t.Errorf("the server got the answers %v under the traces %v", answers, traces)
	}
}
