// Ordinary is a server as its library's guide would have it, for the scorecard.
//
//	ordinary go-sdk|mcp-go stdio|stateful|stateless
//
// Over HTTP it listens on the loopback port in PORT. With a URL in API, its tool asks that.
package main

import (
	"context"
	"errors"
	"io"
	"log"
	"net/http"
	"os"
	"time"

	mcpgo "github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: ordinary go-sdk|mcp-go stdio|stateful|stateless")
	}
	serve := onGoSDK
	if os.Args[1] == "mcp-go" {
		serve = onMCPGo
	}
	if err := serve(os.Args[2], "127.0.0.1:"+os.Getenv("PORT")); err != nil {
		log.Fatal(err)
	}
}

func ask(ctx context.Context, api string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, api, nil)
	if err != nil {
		return err
	}
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	_, err = io.Copy(io.Discard, reply.Body)
	if reply.StatusCode != http.StatusOK {
		return errors.New(reply.Status)
	}
	return err
}

func lookUp(ctx context.Context) error {
	if api := os.Getenv("API"); api != "" {
		return ask(ctx, api)
	}
	select {
	case <-time.After(300 * time.Millisecond):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

type order struct {
	Order string `json:"order"`
}

func onGoSDK(mode, address string) error {
	s := mcp.NewServer(&mcp.Implementation{Name: "go-sdk", Version: "1"}, nil)
	mcp.AddTool(s, &mcp.Tool{Name: "find_order", Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true}},
		func(ctx context.Context, _ *mcp.CallToolRequest, in order) (*mcp.CallToolResult, order, error) {
			return nil, in, lookUp(ctx)
		})
	if mode == "stdio" {
		return s.Run(context.Background(), &mcp.StdioTransport{})
	}
	return http.ListenAndServe(address, mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return s }, &mcp.StreamableHTTPOptions{Stateless: mode == "stateless"}))
}

func onMCPGo(mode, address string) error {
	s := server.NewMCPServer("mcp-go", "1")
	// Unless it is told, this library says that a tool reaches other machines, which would leave it three calls.
	s.AddTool(mcpgo.NewTool("find_order", mcpgo.WithReadOnlyHintAnnotation(true), mcpgo.WithOpenWorldHintAnnotation(os.Getenv("API") != ""),
		mcpgo.WithString("order", mcpgo.Required())),
		func(ctx context.Context, request mcpgo.CallToolRequest) (*mcpgo.CallToolResult, error) {
			return mcpgo.NewToolResultText(request.GetString("order", "")), lookUp(ctx)
		})
	switch mode {
	case "stdio":
		return server.ServeStdio(s)
	case "stateful":
		return server.NewStreamableHTTPServer(s, server.WithStateful(true)).Start(address)
	case "stateless":
		return server.NewStreamableHTTPServer(s, server.WithStateLess(true)).Start(address)
	}
	return server.NewStreamableHTTPServer(s).Start(address)
}
