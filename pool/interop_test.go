package pool_test

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/mark3labs/mcp-go/mcp"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpquake/mcpquake/pool"
)

func init() {
	roles["go-sdk"] = func(string) error { return officialServer().Run(context.Background(), &sdk.StdioTransport{}) }
}

func officialServer() *sdk.Server {
	s := sdk.NewServer(&sdk.Implementation{Name: "official", Version: "1"}, &sdk.ServerOptions{
		PageSize:           1,
		SubscribeHandler:   func(context.Context, *sdk.SubscribeRequest) error { return nil },
		UnsubscribeHandler: func(context.Context, *sdk.UnsubscribeRequest) error { return nil },
	})
	type input struct {
		Message string `json:"message"`
	}
	sdk.AddTool(s, &sdk.Tool{Name: "echo"}, func(_ context.Context, _ *sdk.CallToolRequest, in input) (*sdk.CallToolResult, any, error) {
		return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: "Echo: " + in.Message}}}, nil, nil
	})
	sdk.AddTool(s, &sdk.Tool{Name: "touch"}, func(ctx context.Context, _ *sdk.CallToolRequest, _ struct{}) (*sdk.CallToolResult, any, error) {
		return &sdk.CallToolResult{}, nil, s.ResourceUpdated(ctx, &sdk.ResourceUpdatedNotificationParams{URI: uri})
	})
	s.AddResource(&sdk.Resource{Name: "notes", URI: uri}, func(context.Context, *sdk.ReadResourceRequest) (*sdk.ReadResourceResult, error) {
		return &sdk.ReadResourceResult{Contents: []*sdk.ResourceContents{{URI: uri, Text: "milk"}}}, nil
	})
	s.AddPrompt(&sdk.Prompt{Name: "grüße"}, func(_ context.Context, req *sdk.GetPromptRequest) (*sdk.GetPromptResult, error) {
		return &sdk.GetPromptResult{Messages: []*sdk.PromptMessage{{Role: "user", Content: &sdk.TextContent{Text: req.Params.Arguments["to"]}}}}, nil
	})
	return s
}

// exercise makes the calls that every foreign server here can answer.
func exercise(t *testing.T, c *pool.Client, revision string) {
	t.Helper()
	ctx := patient(t)
	must(t, cmp.Or(launch(10, func(i int) error {
		message := fmt.Sprint("né ", i)
		result, err := c.CallTool(ctx, "echo", map[string]string{"message": message})
		if err == nil && result.Content[0].(mcp.TextContent).Text != "Echo: "+message {
			err = fmt.Errorf("sent %q, got %v", message, result.Content)
		}
		return err
	})()...))
	info, err := c.Info(ctx)
	must(t, err)
	equal(t, "revision", info.Protocol, revision)
	equal(t, "has a name", info.Server.Name != "", true)
	tools, err := c.ListTools(ctx)
	must(t, err)
	equal(t, "lists echo", slices.ContainsFunc(tools, func(tool mcp.Tool) bool { return tool.Name == "echo" }), true)
}

func expectUpdateAfter(t *testing.T, c *pool.Client, uri, tool string) {
	t.Helper()
	ctx := patient(t)
	sub, err := c.Subscribe(ctx, uri)
	must(t, err)
	defer sub.Close()
	_, err = c.CallTool(ctx, tool, nil)
	must(t, err)
	update, err := sub.Next(ctx)
	must(t, err)
	equal(t, "update", update.URI, uri)
}

func TestOfficialGoSDK(t *testing.T) {
	t.Parallel()
	kinds := append(legacySSE[:1:1], lean, standard, stdio, lean.speaking("2025-03-26"), lean.speaking(modern), stdio.speaking(modern))
	for _, k := range kinds {
		t.Run(k.name, func(t *testing.T) {
			t.Parallel()
			s := pool.Server{Command: []string{os.Args[0]}, Env: role("go-sdk", "")}
			server := officialServer()
			endSessions := func() {
				for session := range server.Sessions() {
					session.Close()
				}
			}
			if !k.stdio {
				get := func(*http.Request) *sdk.Server { return server }
				var handler http.Handler = sdk.NewStreamableHTTPHandler(get, &sdk.StreamableHTTPOptions{Stateless: k.revision == modern})
				if k.legacySSE {
					handler = sdk.NewSSEHandler(get, nil)
				}
				listener := httptest.NewServer(handler)
				t.Cleanup(listener.Close)
				t.Cleanup(endSessions)
				s = pool.Server{URL: listener.URL, HTTP2: k.standard}
			}
			if k.revision != modern && k != lean {
				s.Protocol = k.protocol()
			}
			ctx, c := patient(t), newPool(t, pool.Options{}, s).Client("up", "")
			exercise(t, c, k.protocol())
			if !k.stdio && !k.legacySSE {
				endSessions()
			}
			resources, err := c.ListResources(ctx)
			must(t, err)
			contents, err := c.ReadResource(ctx, resources[0].URI)
			must(t, err)
			equal(t, "resource", contents.Contents[0].(mcp.TextResourceContents).Text, "milk")
			prompts, err := c.ListPrompts(ctx)
			must(t, err)
			prompt, err := c.GetPrompt(ctx, prompts[0].Name, map[string]string{"to": "Ann"})
			must(t, err)
			equal(t, "prompt", prompt.Messages[0].Content.(mcp.TextContent).Text, "Ann")
			_, err = c.CallTool(ctx, "absent", nil)
			isA[*pool.RPCError](t, err)
			expectUpdateAfter(t, c, uri, "touch")
		})
	}
}

// nodeEnv returns the installed modules, and an environment that holds servers to loopback.
func nodeEnv(t *testing.T) (modules string, env []string) {
	if modules = os.Getenv("MCPQUAKE_NODE_MODULES"); modules == "" {
		t.Skip("MCPQUAKE_NODE_MODULES is not set")
	}
	preload, err := filepath.Abs("../scripts/node/loopback.cjs")
	must(t, err)
	return modules, []string{"NODE_PATH=" + modules, fmt.Sprintf("NODE_OPTIONS=--require %q", preload)}
}

// serveNode starts a Node server, and returns its address and a function that kills and restarts it.
func serveNode(t *testing.T, env []string, args ...string) (address string, restart func()) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	l.Close()
	stop := func() {}
	t.Cleanup(func() { stop() })
	restart = func() {
		stop()
		cmd := exec.Command("node", args...)
		cmd.Env = append(slices.Clone(env), fmt.Sprint("PORT=", l.Addr().(*net.TCPAddr).Port))
		must(t, cmd.Start())
		stop = sync.OnceFunc(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
		eventually(t, "the server to listen", func() bool {
			c, err := net.Dial("tcp", l.Addr().String())
			return err == nil && c.Close() == nil
		})
	}
	restart()
	return l.Addr().String(), restart
}

func TestTypeScriptSDKWithSessions(t *testing.T) {
	modules, env := nodeEnv(t)
	t.Parallel()
	program := filepath.Join(modules, "@modelcontextprotocol/server-everything/dist/index.js")
	for _, transport := range some(1, "streamableHttp", "stdio", "sse") {
		path := map[string]string{"streamableHttp": "/mcp", "sse": "/sse"}[transport]
		t.Run(transport, func(t *testing.T) {
			s, restart := pool.Server{Command: []string{"node", program, transport}, Env: env}, func() {}
			if path != "" {
				var address string
				address, restart = serveNode(t, env, program, transport)
				s = pool.Server{URL: "http://" + address + path}
			}
			c := newPool(t, pool.Options{}, s).Client("up", "")
			exercise(t, c, "2025-11-25")
			restart() // it answers a forgotten session with 400
			exercise(t, c, "2025-11-25")
			expectUpdateAfter(t, c, "demo://resource/dynamic/text/1", "toggle-subscriber-updates")
		})
	}
}

func TestTypeScriptSDKModern(t *testing.T) {
	_, env := nodeEnv(t)
	t.Parallel()
	const program = "testdata/modern.cjs"
	address, _ := serveNode(t, env, program)
	for _, s := range some(2,
		pool.Server{URL: "http://" + address}, pool.Server{URL: "http://" + address, HTTP2: true},
		pool.Server{Command: []string{"node", program}, Env: env, Protocol: modern},
	) {
		exercise(t, newPool(t, pool.Options{}, s).Client("up", ""), modern)
	}
}
