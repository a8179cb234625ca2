// Package pool is a pooled client for the Model Context Protocol.
//
// A Pool keeps one session for each stdio server, and one for each user of an
// HTTP server. It opens them on first use, shares them between concurrent
// calls, renews them when a server restarts, and closes them when they go idle.
// Every method is safe for concurrent use.
package pool

import (
	"context"
	"crypto/tls"
	"io"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
)

// Options configures a Pool. The zero value is ready to use.
type Options struct {
	// IdleTTL is how long an entry with no call and no subscription is kept.
	// The default is 300 s.
	IdleTTL time.Duration
	// MaxEntries bounds the entries in use. At the bound the idle entry used
	// longest ago is closed; if none is idle the call fails with ErrFull.
	// The default is 16,384.
	MaxEntries int
	// TemporarySessions gives a call that would fail with ErrFull a session of
	// its own, closed when the call ends and counted in Stats.Fallbacks.
	TemporarySessions bool
	// HandshakeTimeout bounds one attempt to connect and open a session, or to get a token.
	// The default is 30 s.
	HandshakeTimeout time.Duration
	// MaxMessageBytes bounds one message from a server. The default is 64 MiB.
	MaxMessageBytes int
	// History is how many updates of a resource are kept for a subscriber that
	// lags. The default is 256.
	History int
	// Client is how the pool introduces itself.
	Client mcp.Implementation
	// Handlers answers the requests that servers make.
	Handlers Handlers
	// Stream says when a session holds a GET stream, for what its server sends unasked.
	Stream StreamMode
	// Tasks declares the tasks extension of 2026-07-28. A server may then answer
	// a call with a task, which the pool follows to its result.
	Tasks bool
	// Logger, if set, gets a record for each Event.
	Logger *slog.Logger
	// OnEvent, if set, gets each Event. It runs concurrently, where the event
	// happened, so it must not block or call the pool.
	OnEvent func(Event)
}

// StreamMode is a value of Options.Stream.
type StreamMode int

const (
	// StreamOnDemand opens the stream for a handler, a subscription or a cached list.
	StreamOnDemand StreamMode = iota
	// StreamAlways opens it with the session, and calls do not wait for it.
	StreamAlways
	// StreamNever leaves it shut, so Subscribe fails wherever it needs one.
	StreamNever
)

// Handlers answers a server's own requests. A nil handler is not declared as a
// capability, and its requests are refused. Pings are always answered.
// Handlers run concurrently, and must return when their context ends. One that
// returns an *RPCError chooses the code that the server sees.
type Handlers struct {
	Roots       func(context.Context, Peer) (*mcp.ListRootsResult, error)
	Sampling    func(context.Context, Peer, mcp.CreateMessageParams) (*mcp.CreateMessageResult, error)
	Elicitation func(context.Context, Peer, mcp.ElicitationParams) (*mcp.ElicitationResult, error)
	// Notification sees every notification, such as progress and log messages.
	// It runs on the goroutine that reads them, so it must not block or call the pool.
	Notification func(from Peer, method string, params []byte)
}

// Peer names the session on which a server spoke. User is empty for a stdio
// server's child that all users share.
type Peer struct{ Server, User string }

// Server says how to reach one server. Set exactly one of Command, Connect and URL.
type Server struct {
	// Command is the program and arguments of a stdio server.
	Command []string
	// Env holds KEY=VALUE pairs that are added to os.Environ.
	Env []string
	// Dir is the child's working directory.
	Dir string
	// Stderr, if set, gets a copy of the child's standard error. It must not block.
	Stderr io.Writer
	// OnExit, if set, hears of each child once it has ended. It must not block.
	OnExit func(Exit)

	// Connect supplies a stream that carries stdio framing. Its context bounds
	// the connecting only, and Close must interrupt Read and Write.
	Connect func(context.Context) (io.ReadWriteCloser, error)

	// URL is the endpoint of an HTTP server.
	URL string
	// Header is sent with every request. A user's token replaces its Authorization.
	Header http.Header
	// TLS configures https connections.
	TLS *tls.Config
	// SSE selects the HTTP+SSE transport of 2024-11-05, which "auto" also reaches by fallback.
	SSE bool
	// HTTP2 sends through net/http, which negotiates HTTP/2 over TLS and speaks
	// HTTP/1.1 otherwise. So does any server to which a proxy from the environment applies.
	HTTP2 bool
	// Transport, if set, wraps the pool's net/http transport, as otelhttp does.
	// A call's requests have the values of its context.
	Transport func(http.RoundTripper) http.RoundTripper
	// Dial, if set, makes the connections, which then go through net/http.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
	// OnDialError, if set, hears of each attempt to connect that fails, also one that the pool then repeats. It must not block.
	OnDialError func(error)

	// RequireCredential fails the calls of a user who has neither a token nor a
	// User with ErrNoCredential, and never sends the server's own Authorization.
	// Without it such a user acts with Header and Env, and whatever they grant.
	RequireCredential bool
	// MaxCalls, if positive, bounds the calls under way, of all users. More wait for their turn.
	MaxCalls int
	// Cache, if set, is shared with other pools of the same server. Once it
	// knows that the server speaks 2026-07-28, a first call is one request.
	Cache *Cache

	// Protocol is "", "auto" or a revision. A revision before 2026-07-28 is the
	// one asked for, and any such revision that the server offers instead is
	// accepted. 2026-07-28 is strict.
	Protocol string
}

// Exit is the end of a stdio server's process.
type Exit struct {
	PID int
	// Status is as in "exit status 1" or "signal: killed".
	Status string
	// Stderr is the last 4 KiB of what it wrote there, without the values of User.Env.
	Stderr string
	// Asked is true if the pool had begun to close it.
	Asked bool
}

// Request is a prepared call, for Client.Do.
type Request struct {
	Method string
	// Name is the tool's or prompt's name, or the resource's URI, for the
	// Mcp-Name header. If empty it is read from Params.
	Name string
	// Params is an encoded JSON object, or empty. It may have a "_meta" of its
	// own, and is not retained after Do returns.
	Params []byte
	// Idempotent lets the pool send the request once more if it was lost after
	// it had been written.
	Idempotent bool
	// Header is sent with this call, in place of other headers of the same names.
	// It cannot hold Authorization or Cookie, which are the session's. Stdio has no use for it.
	Header http.Header
	// Handlers, if set, answers the requests that this call causes, under the
	// call's context; Options.Handlers does where a handler is nil. Before
	// 2026-07-28 a server asks only for what Options.Handlers has declared, and
	// a request that comes on a shared stream is tied to a call only if no other
	// call can have caused it. Notification sees the call's own, besides Options'.
	Handlers *Handlers
	// Progress, if set, asks for progress under a token of the pool's making. It
	// is never called after Do returns, and must not block or call the pool.
	Progress func(mcp.ProgressNotificationParams)
}

// A CallOption changes one call.
type CallOption func(*callOptions)

type callOptions struct {
	Request
	meta map[string]any
}

// Idempotent declares that running the call twice does no harm. See Request.Idempotent.
func Idempotent() CallOption { return func(o *callOptions) { o.Idempotent = true } }

// WithMeta sends meta as the call's "_meta", for a progress token or a trace context.
func WithMeta(meta map[string]any) CallOption { return func(o *callOptions) { o.meta = meta } }

// WithHeader sends header with the call. See Request.Header.
func WithHeader(header http.Header) CallOption { return func(o *callOptions) { o.Header = header } }

// WithHandlers has h answer the requests that the call causes. See Request.Handlers.
func WithHandlers(h Handlers) CallOption { return func(o *callOptions) { o.Handlers = &h } }

// WithProgress reports the call's progress to f. See Request.Progress.
func WithProgress(f func(mcp.ProgressNotificationParams)) CallOption {
	return func(o *callOptions) { o.Progress = f }
}

// Info describes the current session.
type Info struct {
	Protocol     string
	Server       mcp.Implementation
	Capabilities mcp.ServerCapabilities
	Instructions string
}

// Update says that a resource changed.
type Update struct {
	URI string
	// Missed counts the updates before this one that the subscriber was too slow to read.
	Missed int
}

// Stats is a snapshot for operators. All but InFlight and Entries only grow.
type Stats struct {
	Hits       int64 // calls that found their entry
	Misses     int64 // calls that had to make it
	Handshakes int64 // attempts to open a session
	Recoveries int64 // sessions opened in place of a lost one
	Evictions  int64 // entries closed by IdleTTL or MaxEntries
	Fallbacks  int64 // temporary sessions
	InFlight   int64 // calls now under way
	Entries    int64 // entries now in use
}
