package quaketest_test

import (
	"context"
	"encoding/json"
	"testing"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcpquake/mcpquake/pool"
	"github.com/mcpquake/mcpquake/quaketest"
)

type poolCaller struct{ client *pool.Client }

func (c poolCaller) CallTool(ctx context.Context, name string, args json.RawMessage) (string, error) {
	result, err := c.client.CallTool(ctx, name, args)
	if err != nil {
		return "", err
	}
	return mcp.GetTextFromContent(result.Content[0]), nil
}

func connect(ctx context.Context, upstream quaketest.Upstream) (quaketest.Caller, func() error, error) {
	p := pool.New(pool.Options{})
	err := p.SetServer("server", pool.Server{URL: upstream.URL, Command: upstream.Command})
	return poolCaller{p.Client("server", "")}, func() error { return p.Shutdown(ctx) }, err
}

// TestClient is the whole of an audit: go test -v -run TestClient ./quaketest
func TestClient(t *testing.T) {
	t.Parallel()
	t.Run("http", func(t *testing.T) {
		quaketest.Run(t, connect)
	})
	t.Run("stdio", func(t *testing.T) {
		quaketest.Run(t, connect, "--transport=stdio", "--fault=kill,count=2", "--duration=3s")
	})
}
