// Package front is the stdio side of the Go gateways. They share it, so that
// their audits differ only in the client behind it.
package front

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"log"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// Client is what a gateway needs of an MCP client. Results are anything that marshals to the protocol's JSON.
type Client interface {
	ListTools(ctx context.Context) (any, error)
	CallTool(ctx context.Context, name string, args json.RawMessage) (any, error)
	Close() error
}

// IsURL tells an HTTP upstream from a stdio server's program.
func IsURL(upstream string) bool {
	return strings.HasPrefix(upstream, "http://") || strings.HasPrefix(upstream, "https://")
}

// Main connects to the upstream that the command line names, and passes tool
// requests on to it until stdin ends or a signal comes.
func Main(connect func(upstream string) (Client, error)) {
	if len(os.Args) != 2 {
		log.Fatalf("usage: %s URL|PROGRAM", os.Args[0])
	}
	client, err := connect(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	if err := errors.Join(serve(client), client.Close()); err != nil {
		log.Fatal(err)
	}
}

func serve(client Client) error {
	server := mcp.NewServer(&mcp.Implementation{Name: "example-gateway", Version: "1"},
		&mcp.ServerOptions{Capabilities: &mcp.ServerCapabilities{Tools: &mcp.ToolCapabilities{}}})
	server.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
			switch request := request.(type) {
			case *mcp.ListToolsRequest:
				list, err := convert[mcp.ListToolsResult](client.ListTools(ctx))
				if err == nil {
					// 2026-07-28 requires it, and an older server has none to pass on.
					list.CacheScope = cmp.Or(list.CacheScope, "private")
				}
				return list, err
			case *mcp.CallToolRequest:
				return convert[mcp.CallToolResult](client.CallTool(ctx, request.Params.Name, request.Params.Arguments))
			}
			return next(ctx, method, request)
		}
	})
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := server.Run(ctx, &mcp.StdioTransport{}); ctx.Err() == nil {
		return err
	}
	return nil
}

// convert turns another library's result into the SDK's.
func convert[T any](result any, err error) (*T, error) {
	if err != nil {
		// Only the text: the SDK would take the client's own errors for the state of this connection.
		return nil, errors.New(err.Error())
	}
	encoded, err := json.Marshal(result)
	if err != nil {
		return nil, err
	}
	converted := new(T)
	return converted, json.Unmarshal(encoded, converted)
}
