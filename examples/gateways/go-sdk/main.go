// A gateway around the official Go SDK's client, with its default options. The
// SDK reports a session that has ended and leaves the next one to its caller.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"os/exec"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpquake/mcpquake/examples/gateways/internal/front"
)

type gateway struct {
	upstream string
	client   *mcp.Client

	mu      sync.Mutex
	session *mcp.ClientSession
}

func main() {
	front.Main(func(upstream string) (front.Client, error) {
		return &gateway{upstream: upstream, client: mcp.NewClient(&mcp.Implementation{Name: "example", Version: "1"}, nil)}, nil
	})
}

// current returns a session other than dead. Callers that lost the same one share its successor.
func (g *gateway) current(ctx context.Context, dead *mcp.ClientSession) (_ *mcp.ClientSession, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.session != nil && g.session != dead {
		return g.session, nil
	}
	if g.session != nil {
		_ = g.session.Close()
	}
	var transport mcp.Transport = &mcp.CommandTransport{Command: exec.Command(g.upstream)}
	if front.IsURL(g.upstream) {
		transport = &mcp.StreamableClientTransport{Endpoint: g.upstream}
	}
	g.session, err = g.client.Connect(context.WithoutCancel(ctx), transport, nil)
	return g.session, err
}

func (g *gateway) do(ctx context.Context, request func(*mcp.ClientSession) (any, error)) (any, error) {
	session, err := g.current(ctx, nil)
	if err != nil {
		return nil, err
	}
	result, err := request(session)
	if errors.Is(err, mcp.ErrSessionMissing) || errors.Is(err, mcp.ErrConnectionClosed) {
		// One call's 404 gives this error to every call in flight, so this one may have run, and is not sent again.
		_, renewalErr := g.current(ctx, session)
		err = errors.Join(err, renewalErr)
	}
	return result, err
}

func (g *gateway) ListTools(ctx context.Context) (any, error) {
	return g.do(ctx, func(s *mcp.ClientSession) (any, error) { return s.ListTools(ctx, nil) })
}

func (g *gateway) CallTool(ctx context.Context, name string, args json.RawMessage) (any, error) {
	return g.do(ctx, func(s *mcp.ClientSession) (any, error) {
		return s.CallTool(ctx, &mcp.CallToolParams{Name: name, Arguments: args})
	})
}

func (g *gateway) Close() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.session == nil {
		return nil
	}
	return g.session.Close()
}
