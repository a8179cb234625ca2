package driver

import (
	"context"
	"errors"
	"io"
	"os"
	"sync"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"golang.org/x/oauth2"

	"github.com/mcpquake/mcpquake/internal/mcpwire"
	"github.com/mcpquake/mcpquake/pool"
	"github.com/mcpquake/mcpquake/targets"
)

// Client is the MCP client on trial. Upstreams are indexes into Plan.Servers.
type Client interface {
	// Discover opens a session, and lists the tools on it if asked.
	Discover(ctx context.Context, upstream, user int, tools bool) (pool.Info, []mcp.Tool, error)
	// Do appends the raw result to buf. Its errors are those of pool.Client.Do.
	Do(ctx context.Context, upstream, user int, req pool.Request, buf []byte) ([]byte, error)
	// Listen calls updated for each update of the resource, until ctx ends or the subscription does.
	Listen(ctx context.Context, upstream, user int, uri string, updated func()) error
	// SetCredential hands over a user's grant. source makes a token source whose
	// first token is the current one, and which refreshes on each later call.
	SetCredential(upstream, user int, source func() oauth2.TokenSource)
	Reconfigure(upstream int, remove bool) error
	// Close drains the calls in flight, and ends everything.
	Close(ctx context.Context) error
}

// Factory makes the client: at the start, and again after each shutdown fault.
// servers holds the pool's form of plan.Servers.
type Factory func(plan Plan, servers []pool.Server) (Client, error)

// NewClient is the factory of the product's own clients.
func NewClient(plan Plan, servers []pool.Server) (Client, error) {
	switch {
	case len(plan.Journeys) > 0:
		return newCrowd(plan, servers)
	case plan.PerCall:
		return newPerCall(poolOptions(plan), servers), nil
	}
	return newPooled(poolOptions(plan), servers, plan.Users, plan.Foreign)
}

func poolOptions(plan Plan) pool.Options {
	return pool.Options{IdleTTL: plan.IdleTTL, MaxEntries: plan.MaxEntries, TemporarySessions: true, Tasks: true, OnEvent: plan.onEvent,
		HandshakeTimeout: plan.Startup + time.Second, Client: mcp.Implementation{Name: "mcpquake", Version: "1"}}
}

// Pool returns the server in the pool's form.
func (s Server) Pool() (pool.Server, error) {
	server := pool.Server{Command: s.Command, Env: s.Env, Dir: s.Dir, URL: s.URL, Header: s.Header,
		SSE: s.SSE, HTTP2: s.HTTP2, Protocol: s.Protocol, Cache: new(pool.Cache)}
	if s.Piped {
		server.Connect = inheritedPipes()
	}
	var err error
	server.TLS, err = mcpwire.Trust(s.CACert)
	return server, err
}

// inheritedPipes connects once: an audited program that ends is a finding, and is not started again.
func inheritedPipes() func(context.Context) (io.ReadWriteCloser, error) {
	var once sync.Once
	return func(context.Context) (stream io.ReadWriteCloser, err error) {
		err = errors.New("the subject's stdio has closed")
		once.Do(func() { stream, err = duplex{targets.ExtraFile(0), targets.ExtraFile(1)}, nil })
		return stream, err
	}
}

// duplex joins two one-way files.
type duplex struct{ in, out *os.File }

func (d duplex) Read(p []byte) (int, error)  { return d.in.Read(p) }
func (d duplex) Write(p []byte) (int, error) { return d.out.Write(p) }
func (d duplex) Close() error                { return errors.Join(d.out.Close(), d.in.Close()) }
