package main

import (
	"context"
	"encoding/json"
	"errors"
	"log"
	"strings"
	"sync"
	"time"

	upstream "github.com/mark3labs/mcp-go/mcp"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpquake/mcpquake/pool"
)

// gateway makes each client of its front a user of the pool, named by its session's id.
type gateway struct {
	pool    *pool.Pool
	servers []string
	// clients holds each user's *mcp.ServerSession.
	clients sync.Map
}

func newGateway() *gateway {
	g := &gateway{}
	g.pool = pool.New(pool.Options{Handlers: pool.Handlers{Elicitation: g.elicit}})
	return g
}

func (g *gateway) add(name string, server pool.Server) error {
	g.servers = append(g.servers, name)
	return g.pool.SetServer(name, server)
}

func (g *gateway) front() *mcp.Server {
	server := mcp.NewServer(&mcp.Implementation{Name: "example-gateway", Version: "1"}, &mcp.ServerOptions{
		Capabilities: &mcp.ServerCapabilities{Tools: &mcp.ToolCapabilities{}},
		// 2026-07-28 has no sessions to tell clients apart by.
		SupportedProtocolVersions: []string{"2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"},
	})
	server.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
			switch request := request.(type) {
			case *mcp.ListToolsRequest:
				return g.listTools(ctx, request)
			case *mcp.CallToolRequest:
				return g.callTool(ctx, request)
			}
			return next(ctx, method, request)
		}
	})
	return server
}

// client takes the token from each request, since the user may have a new one. A real gateway
// would check it, and exchange it for one that is meant for the server.
func (g *gateway) client(server string, session *mcp.ServerSession, extra *mcp.RequestExtra) *pool.Client {
	user := session.ID()
	if _, known := g.clients.LoadOrStore(user, session); !known {
		go g.forget(user, session)
	}
	if user != "" {
		g.pool.SetToken(server, user, strings.TrimPrefix(extra.Header.Get("Authorization"), "Bearer "))
		// An environment of their own gets a user a stdio server of their own. This one is always valid.
		_ = g.pool.SetUser(server, user, pool.User{Env: []string{"MCP_PER_USER=1"}})
	}
	return g.pool.Client(server, user)
}

// forget ends a client's sessions upstream when its own has ended.
func (g *gateway) forget(user string, session *mcp.ServerSession) {
	_ = session.Wait()
	g.clients.Delete(user)
	for _, server := range g.servers {
		g.pool.Forget(server, user)
	}
}

// listTools leaves out a server that is down or slow, so that the others stay usable.
func (g *gateway) listTools(ctx context.Context, request *mcp.ListToolsRequest) (mcp.Result, error) {
	all := []upstream.Tool{}
	for _, server := range g.servers {
		waiting, cancel := context.WithTimeout(ctx, 5*time.Second)
		tools, err := g.client(server, request.Session, request.Extra).ListTools(waiting)
		if cancel(); err != nil {
			log.Print(err)
		}
		for _, tool := range tools {
			if server != "" {
				tool.Name = server + "_" + tool.Name
			}
			all = append(all, tool)
		}
	}
	return convert[mcp.ListToolsResult](map[string]any{"tools": all})
}

func (g *gateway) callTool(ctx context.Context, request *mcp.CallToolRequest) (mcp.Result, error) {
	server, tool := "", request.Params.Name
	if g.servers[0] != "" {
		server, tool, _ = strings.Cut(tool, "_")
	}
	var options []pool.CallOption
	if token := request.Params.GetProgressToken(); token != nil {
		report, done := passProgress(ctx, request.Session, token)
		defer done()
		options = append(options, pool.WithProgress(report))
	}
	result, err := g.client(server, request.Session, request.Extra).CallTool(ctx, tool, request.Params.Arguments, options...)
	// A tool's own error comes with its result.
	if result == nil {
		// Only the text: the SDK would take the pool's errors for the state of this connection.
		return nil, errors.New(err.Error())
	}
	return convert[mcp.CallToolResult](result)
}

// passProgress queues the reports, since the pool's reader must not wait for a slow client.
func passProgress(ctx context.Context, session *mcp.ServerSession, token any) (report func(upstream.ProgressNotificationParams), done func()) {
	queue := make(chan upstream.ProgressNotificationParams, 64)
	var sender sync.WaitGroup
	sender.Go(func() {
		for p := range queue {
			_ = session.NotifyProgress(ctx, &mcp.ProgressNotificationParams{ProgressToken: token, Progress: p.Progress, Total: p.Total, Message: p.Message})
		}
	})
	report = func(p upstream.ProgressNotificationParams) {
		select {
		case queue <- p:
		default: // a later report says all that this one did
		}
	}
	return report, func() { close(queue); sender.Wait() }
}

func (g *gateway) elicit(ctx context.Context, from pool.Peer, question upstream.ElicitationParams) (*upstream.ElicitationResult, error) {
	session, connected := g.clients.Load(from.User)
	if !connected {
		return nil, errors.New("the client has gone")
	}
	params, err := convert[mcp.ElicitParams](question)
	if err != nil {
		return nil, err
	}
	answer, err := session.(*mcp.ServerSession).Elicit(ctx, params)
	if err != nil {
		return nil, err
	}
	return convert[upstream.ElicitationResult](answer)
}

// convert turns one library's value into the other's.
func convert[T any](value any) (*T, error) {
	encoded, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	converted := new(T)
	return converted, json.Unmarshal(encoded, converted)
}

func (g *gateway) close() error {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	return g.pool.Shutdown(ctx)
}
