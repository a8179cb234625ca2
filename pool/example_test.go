package pool_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http/httptest"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/mcpquake/mcpquake/pool"
)

// startGreeter runs an MCP server for the examples.
func startGreeter() *httptest.Server {
	s := server.NewMCPServer("greeter", "1", server.WithResourceCapabilities(true, false))
	s.AddTool(mcp.NewTool("greet"), func(_ context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		name, err := req.RequireString("name")
		if err != nil {
			return mcp.NewToolResultError("whom?"), nil
		}
		return mcp.NewToolResultText("Hello, " + name), nil
	})
	return httptest.NewServer(server.NewStreamableHTTPServer(s))
}

func Example() {
	greeter := startGreeter()
	defer greeter.Close()
	ctx := context.Background()

	p := pool.New(pool.Options{})
	defer func() { _ = p.Shutdown(ctx) }()
	if err := p.SetServer("greeter", pool.Server{URL: greeter.URL}); err != nil {
		log.Fatal(err)
	}
	p.SetToken("greeter", "ann", "anns-token")

	result, err := p.Client("greeter", "ann").CallTool(ctx, "greet", map[string]any{"name": "Ann"})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Content[0].(mcp.TextContent).Text)
	// Output: Hello, Ann
}

func ExampleClient_CallTool_errors() {
	greeter := startGreeter()
	ctx := context.Background()
	p := pool.New(pool.Options{})
	defer func() { _ = p.Shutdown(ctx) }()
	if err := p.SetServer("greeter", pool.Server{URL: greeter.URL}); err != nil {
		log.Fatal(err)
	}
	call := func(tool string) {
		_, err := p.Client("greeter", "ann").CallTool(ctx, tool, nil)
		if e, ok := errors.AsType[*pool.TransportError](err); ok {
			fmt.Println("no reply; may have run:", e.MayHaveRun)
		} else if e, ok := errors.AsType[*pool.RPCError](err); ok {
			fmt.Println("the server refused with code", e.Code)
		} else if e, ok := errors.AsType[*pool.ToolError](err); ok {
			fmt.Println("the tool said:", e.Text)
		}
	}
	call("greet")
	call("wave")
	greeter.Close()
	call("greet")
	// Output:
	// the tool said: whom?
	// the server refused with code -32602
	// no reply; may have run: false
}

func ExampleClient_Do() {
	greeter := startGreeter()
	defer greeter.Close()
	ctx := context.Background()
	p := pool.New(pool.Options{})
	defer func() { _ = p.Shutdown(ctx) }()
	if err := p.SetServer("greeter", pool.Server{URL: greeter.URL, Protocol: "2025-11-25"}); err != nil {
		log.Fatal(err)
	}

	// Encode the request once, and reuse the buffer of the result.
	client := p.Client("greeter", "ann")
	greet := pool.Request{Method: "tools/call", Name: "greet", Params: []byte(`{"name":"greet","arguments":{"name":"Ann"}}`)}
	var result []byte
	for range 3 {
		var err error
		if result, err = client.Do(ctx, greet, result[:0]); err != nil {
			log.Fatal(err)
		}
	}
	fmt.Println(string(result))
	// Output: {"content":[{"type":"text","text":"Hello, Ann"}]}
}

func ExampleClient_Subscribe() {
	ctx := context.Background()
	p := pool.New(pool.Options{})
	defer func() { _ = p.Shutdown(ctx) }()
	if err := p.SetServer("notes", pool.Server{Command: []string{"notes-server"}}); err != nil {
		log.Fatal(err)
	}
	sub, err := p.Client("notes", "").Subscribe(ctx, "notes://today")
	if err != nil {
		log.Fatal(err)
	}
	defer sub.Close()
	for {
		update, err := sub.Next(ctx)
		if err != nil {
			return
		}
		fmt.Println(update.URI, "changed; missed", update.Missed)
	}
}
