package driver

import (
	"context"
	"encoding/json"
	"strconv"
	"sync"

	"github.com/mark3labs/mcp-go/mcp"
	"golang.org/x/oauth2"

	"github.com/tidwall/gjson"

	"github.com/mcpquake/mcpquake/pool"
)

// pooled uses the pool as a host would.
type pooled struct {
	pool    *pool.Pool
	servers []pool.Server
	handles [][]*pool.Client
	foreign bool
	// sources holds each [2]int{upstream, user}'s credential, to hand over again after a removal.
	sources sync.Map
}

func newPooled(options pool.Options, servers []pool.Server, users int, foreign bool) (*pooled, error) {
	c := &pooled{pool: pool.New(options), servers: servers, foreign: foreign}
	for i, server := range servers {
		if foreign && i > 0 {
			// All upstreams are behind one front.
			c.handles = append(c.handles, c.handles[0])
			continue
		}
		if err := c.pool.SetServer(strconv.Itoa(i), server); err != nil {
			return nil, err
		}
		handles := make([]*pool.Client, users)
		for user := range handles {
			handles[user] = c.pool.Client(strconv.Itoa(i), strconv.Itoa(user))
		}
		c.handles = append(c.handles, handles)
	}
	return c, nil
}

func (c *pooled) Discover(ctx context.Context, upstream, user int, tools bool) (pool.Info, []mcp.Tool, error) {
	return Discover(ctx, c.handles[upstream][user], tools, c.foreign)
}

// Discover lists uncached when the server is an audited program, whose own cache is what is on trial.
func Discover(ctx context.Context, client *pool.Client, tools, uncached bool) (pool.Info, []mcp.Tool, error) {
	info, err := client.Info(ctx)
	if err != nil || !tools {
		return info, nil, err
	}
	if !uncached {
		list, err := client.ListTools(ctx)
		return info, list, err
	}
	raw, err := client.Do(ctx, pool.Request{Method: "tools/list"}, nil)
	if err != nil {
		return info, nil, err
	}
	var page mcp.ListToolsResult
	if err := json.Unmarshal(raw, &page); err != nil || gjson.GetBytes(raw, "nextCursor").Type == gjson.String {
		return Discover(ctx, client, true, false)
	}
	return info, page.Tools, nil
}

func (c *pooled) Do(ctx context.Context, upstream, user int, req pool.Request, buf []byte) ([]byte, error) {
	return c.handles[upstream][user].Do(ctx, req, buf)
}

func (c *pooled) Listen(ctx context.Context, upstream, user int, uri string, updated func()) error {
	subscription, err := c.handles[upstream][user].Subscribe(ctx, uri)
	if err != nil {
		return err
	}
	defer subscription.Close()
	for {
		if _, err := subscription.Next(ctx); err != nil {
			return err
		}
		updated()
	}
}

func (c *pooled) SetCredential(upstream, user int, source func() oauth2.TokenSource) {
	c.sources.Store([2]int{upstream, user}, source)
	c.pool.SetTokenSource(strconv.Itoa(upstream), strconv.Itoa(user), source())
}

func (c *pooled) Reconfigure(upstream int, remove bool) error {
	if !remove {
		return c.pool.SetServer(strconv.Itoa(upstream), c.servers[upstream])
	}
	c.pool.RemoveServer(strconv.Itoa(upstream))
	// The credentials go back first, so that no call leaves without one.
	for user := range c.handles[upstream] {
		if source, ok := c.sources.Load([2]int{upstream, user}); ok {
			c.SetCredential(upstream, user, source.(func() oauth2.TokenSource))
		}
	}
	return c.pool.SetServer(strconv.Itoa(upstream), c.servers[upstream])
}

func (c *pooled) Close(ctx context.Context) error { return c.pool.Shutdown(ctx) }
