// A gateway around mcpquake's pool, which renews its sessions by itself.
package main

import (
	"context"
	"encoding/json"
	"time"

	"github.com/mcpquake/mcpquake/examples/gateways/internal/front" //nolint:depguard // the rule for the pool matches this folder by its name
	"github.com/mcpquake/mcpquake/pool"
)

type gateway struct {
	pool   *pool.Pool
	client *pool.Client
}

func main() {
	front.Main(func(upstream string) (front.Client, error) {
		server := pool.Server{Command: []string{upstream}}
		if front.IsURL(upstream) {
			server = pool.Server{URL: upstream}
		}
		p := pool.New(pool.Options{})
		return gateway{p, p.Client("upstream", "")}, p.SetServer("upstream", server)
	})
}

func (g gateway) ListTools(ctx context.Context) (any, error) {
	tools, err := g.client.ListTools(ctx)
	return map[string]any{"tools": tools}, err
}

func (g gateway) CallTool(ctx context.Context, name string, args json.RawMessage) (any, error) {
	result, err := g.client.CallTool(ctx, name, args)
	if result != nil {
		// A tool's own error comes with its result.
		return result, nil
	}
	return nil, err
}

func (g gateway) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	return g.pool.Shutdown(ctx)
}
