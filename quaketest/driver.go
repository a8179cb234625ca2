package quaketest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"

	"github.com/mark3labs/mcp-go/mcp"
	"golang.org/x/oauth2"

	"github.com/mcpquake/mcpquake/internal/engine/driver"
	"github.com/mcpquake/mcpquake/pool"
)

const turnEnv = "MCPQUAKE_QUAKETEST_TURN"

var (
	// driving is the call of Run that this process was started for, or nil in an ordinary test.
	driving *turn
	// replies is the driver's real stdout.
	replies *os.File
)

func prepareToDrive() {
	wanted, ok := os.LookupEnv(turnEnv)
	if !ok {
		return
	}
	driving = new(turn)
	var err error
	replies, err = divertStdout()
	if err := errors.Join(err, json.Unmarshal([]byte(wanted), driving), os.Unsetenv(turnEnv)); err != nil {
		panic(err)
	}
}

// drive serves the runner, and then exits, since the rest of the test belongs to the first process.
func drive(connect Connect) {
	os.Stdout = replies
	driver.Main(func(_ driver.Plan, servers []pool.Server) (driver.Client, error) {
		// A Caller is given no environment, so its server inherits this one.
		for _, pair := range servers[0].Env {
			name, value, _ := strings.Cut(pair, "=")
			if err := os.Setenv(name, value); err != nil {
				return nil, err
			}
		}
		return newClient(connect, Upstream{URL: servers[0].URL, Command: servers[0].Command}), nil
	})
	os.Exit(0)
}

// client is a Caller in the driver's terms.
type client struct {
	// open connects on first use, which is after the descriptors have been counted.
	open func() (connection, error)
	end  context.CancelFunc
}

type connection struct {
	Caller
	close func() error
}

func newClient(connect Connect, upstream Upstream) *client {
	ctx, end := context.WithCancel(context.Background())
	return &client{end: end, open: sync.OnceValues(func() (connection, error) {
		caller, closeCaller, err := connect(ctx, upstream)
		if err != nil {
			return connection{}, fmt.Errorf("the client did not connect: %w", err)
		}
		if caller == nil || closeCaller == nil {
			return connection{}, errors.New("the connect function must return a Caller and the function that closes it")
		}
		return connection{caller, sync.OnceValue(closeCaller)}, nil
	})}
}

// Discover makes one call, so that a client which connects lazily has its session before the faults are planned.
func (c *client) Discover(ctx context.Context, _, _ int, _ bool) (pool.Info, []mcp.Tool, error) {
	const word = "quaketest"
	err := within(ctx, func() error {
		text, err := c.Do(ctx, 0, 0, pool.Request{Name: "echo", Params: []byte(`{"arguments":{"message":"` + word + `"}}`)}, nil)
		if err == nil && !strings.Contains(string(text), word) {
			return fmt.Errorf("CallTool must return the text of the result; for %q it returned %q", word, text)
		}
		return err
	})
	return pool.Info{}, []mcp.Tool{mcp.NewTool("wait")}, err
}

func (c *client) Do(ctx context.Context, _, _ int, request pool.Request, buf []byte) ([]byte, error) {
	var params struct{ Arguments json.RawMessage }
	if err := json.Unmarshal(request.Params, &params); err != nil {
		return buf, err
	}
	connection, err := c.open()
	if err != nil {
		return buf, err
	}
	text, err := connection.CallTool(ctx, request.Name, params.Arguments)
	return append(buf, text...), err
}

// Close leaves the verdict to the checks: a client may well report that its server was killed.
func (c *client) Close(ctx context.Context) error {
	defer c.end()
	return within(ctx, func() error {
		if connection, err := c.open(); err == nil {
			_ = connection.close()
		}
		// These belong to the process, not to a client that used the default transport.
		http.DefaultClient.CloseIdleConnections()
		return nil
	})
}

// within gives up on a client that hangs. goleak then shows where.
func within(ctx context.Context, do func() error) error {
	done := make(chan error, 1)
	go func() { done <- do() }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (*client) Listen(context.Context, int, int, string, func()) error { return errors.ErrUnsupported }
func (*client) SetCredential(int, int, func() oauth2.TokenSource)      {}
func (*client) Reconfigure(int, bool) error                            { return errors.ErrUnsupported }
