package play

import (
	"context"
	"errors"
	"net/http"
	"os"
	"time"

	"github.com/mcpquake/mcpquake/internal/engine/bare"
	"github.com/mcpquake/mcpquake/internal/engine/driver"
	"github.com/mcpquake/mcpquake/internal/mcpwire"
	"github.com/mcpquake/mcpquake/targets"
)

// Transport carries the sessions of one server. Its owner closes its idle connections, also beside an error.
func Transport(to driver.Server) (*http.Transport, error) {
	trust, err := mcpwire.Trust(to.CACert)
	// A connection that the server is just closing as idle would look like a lost call.
	return &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: trust, ForceAttemptHTTP2: to.HTTP2,
		DisableCompression: true, MaxIdleConnsPerHost: 16, IdleConnTimeout: 900 * time.Millisecond}, err
}

// Dial returns a client of an HTTP server that has not shaken hands.
func Dial(ctx context.Context, transport http.RoundTripper, to driver.Server, hooks bare.Hooks) (*Client, error) {
	if !to.SSE {
		return &Client{Session: bare.HTTP(transport, to.URL, to.Header, hooks)}, nil
	}
	session, answer := bare.SSE(ctx, transport, to.URL, to.Header, hooks)
	if !answer.OK() {
		session.Close()
		return nil, Refusal{Method: "GET", Answer: answer}
	}
	return &Client{Session: session}, nil
}

// Spawn starts a stdio server, and returns its client.
func Spawn(keeper *targets.Keeper, owner string, to driver.Server, hooks bare.Hooks) (*Client, error) {
	theirIn, stdin, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer theirIn.Close()
	stdout, theirOut, err := os.Pipe()
	if err != nil {
		return nil, errors.Join(err, stdin.Close())
	}
	defer theirOut.Close()
	c := &Client{Session: bare.Stdio(stdin, stdout, hooks), Stdin: stdin, Stdout: stdout}
	c.Process, err = keeper.Start(targets.Command{Argv: to.Command, Env: to.Env, Dir: to.Dir, Owner: owner, Stdin: theirIn, Stdout: theirOut})
	if err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}
