// A gateway around mcp-go's client, with its default options. A call that finds
// its session gone runs Initialize again, as the library's guide to transports
// shows. The audit shows what that costs under load, so do not copy it.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"sync"

	"github.com/mark3labs/mcp-go/client"
	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcpquake/mcpquake/examples/gateways/internal/front"
)

var hello = mcp.InitializeRequest{Params: mcp.InitializeParams{ClientInfo: mcp.Implementation{Name: "example", Version: "1"}}}

type gateway struct {
	upstream string

	mu     sync.Mutex
	client *client.Client
}

func main() {
	front.Main(func(upstream string) (front.Client, error) { return &gateway{upstream: upstream}, nil })
}

// current returns a client other than dead. A stdio server that has ended needs a new one.
func (g *gateway) current(dead *client.Client) (_ *client.Client, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.client != nil && g.client != dead {
		return g.client, nil
	}
	if g.client != nil {
		_ = g.client.Close()
	}
	g.client, err = connect(context.Background(), g.upstream)
	return g.client, err
}

func connect(ctx context.Context, upstream string) (c *client.Client, err error) {
	if front.IsURL(upstream) {
		c, err = client.NewStreamableHttpClient(upstream)
	} else {
		c, err = client.NewStdioMCPClient(upstream, nil)
	}
	if err != nil {
		return nil, err
	}
	if err = c.Start(ctx); err == nil {
		_, err = c.Initialize(ctx, hello)
	}
	if err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

func (g *gateway) do(ctx context.Context, request func(*client.Client) (any, error)) (any, error) {
	c, err := g.current(nil)
	if err != nil {
		return nil, err
	}
	result, err := request(c)
	switch {
	case errors.Is(err, transport.ErrSessionTerminated):
		if _, err := c.Initialize(ctx, hello); err != nil {
			return nil, err
		}
		return request(c)
	case errors.Is(err, transport.ErrTransportClosed):
		// The call may have run, so it is not sent again.
		_, restartErr := g.current(c)
		return nil, errors.Join(err, restartErr)
	}
	return result, err
}

func (g *gateway) ListTools(ctx context.Context) (any, error) {
	return g.do(ctx, func(c *client.Client) (any, error) { return c.ListTools(ctx, mcp.ListToolsRequest{}) })
}

func (g *gateway) CallTool(ctx context.Context, name string, args json.RawMessage) (any, error) {
	return g.do(ctx, func(c *client.Client) (any, error) {
		return c.CallTool(ctx, mcp.CallToolRequest{Params: mcp.CallToolParams{Name: name, Arguments: args}})
	})
}

func (g *gateway) Close() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.client == nil {
		return nil
	}
	return g.client.Close()
}
