// Package wire carries the messages of one MCP session: over streamable HTTP,
// over HTTP+SSE, or over a stream with stdio framing.
package wire

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/mcpquake/mcpquake/pool/internal/httpx"
	"github.com/mcpquake/mcpquake/pool/internal/rpc"
)

// Wire is one session's transport. Its errors are *rpc.Error or *Failure.
type Wire interface {
	// Call sends a request, at most once, and appends its result to buf. If
	// ctx ends first, the server is told.
	Call(ctx context.Context, call Call, buf []byte) ([]byte, error)
	// Send delivers a notification or a reply, and waits until it is accepted.
	Send(ctx context.Context, message []byte) error
	// Speak sets the revision of the messages that follow.
	Speak(version string)
	// Listen makes sure that messages the server sends unasked can arrive, and
	// waits until they can. It keeps trying after ctx has ended.
	Listen(ctx context.Context) error
	// Close ends the session, politely until ctx ends. No Call may be under way.
	Close(ctx context.Context)
}

// Call is one request. The wire keeps none of it.
type Call struct {
	ID     int64
	Method string
	Params []byte
	Meta   []byte // members to add to the "_meta" of Params
	Name   string // for the Mcp-Name header of 2026-07-28
	// Header replaces the session's headers of the same names; Secrets holds its secrets.
	Header  []httpx.Field
	Secrets []string
	// Receiver, if set, takes the Sink's place for the messages on this call's own stream.
	Receiver Receiver
	// Opening marks a request of the handshake. It is never withdrawn, and
	// outlasts Config.Abort, so that the session it makes can be deleted.
	Opening bool
}

// Receiver gets a server's requests and notifications, each valid until Receive returns.
type Receiver interface{ Receive(rpc.Message) }

// Sink hears what a wire learns outside calls. Its methods must not block.
type Sink interface {
	Receiver
	// Lost says that the session is over.
	Lost(error)
	// Redirected says that a request was sent on to another path.
	Redirected(status int, target string)
	// Stray gets a line of stdout that is not JSON-RPC, which is valid until it returns.
	Stray(line []byte)
	// StreamOpened says that the GET stream is open.
	StreamOpened()
	// StreamEnded says that notifications may have been missed.
	StreamEnded()
}

// Config is what every wire needs.
type Config struct {
	Sink       Sink
	MaxMessage int
	// Abort ends every call, as if its caller had given up.
	Abort context.Context
	// Cleanup ends the cancellations, which outlast Abort.
	Cleanup context.Context
	// NoStream keeps the GET stream shut.
	NoStream bool
	// Header holds the user's own headers, if any.
	Header *Header
	// ShuttingDown is set when the host waits for Close, which then does not sit out an outage.
	ShuttingDown *atomic.Bool
}

// Failure is a message that got no JSON-RPC reply.
type Failure struct {
	Status     int
	MayHaveRun bool
	// Stale means that the session is over and the request did not run.
	Stale bool
	// Reply is the JSON-RPC error in the body of an HTTP refusal, if any.
	Reply *rpc.Error
	Err   error
	// Challenge is the refusal's WWW-Authenticate header.
	Challenge string
	// WrongStatus means that a lost session was refused with 400, and not with 404.
	WrongStatus bool
	// noToken means that the credential could give no token to send.
	noToken bool
}

func (f *Failure) Error() string { return f.Err.Error() }
func (f *Failure) Unwrap() error { return f.Err }

// NoToken reports whether the request, or the handshake before it, failed for want of a token.
func (f *Failure) NoToken() bool {
	inner, wraps := errors.AsType[*Failure](f.Err)
	return f.noToken || wraps && !f.MayHaveRun && inner.NoToken()
}

var (
	// ErrTooLarge is a message over Config.MaxMessage.
	ErrTooLarge = errors.New("the server's message is over the size limit")
	// ErrNoStream is Listen's error if the server will never send unasked.
	ErrNoStream = errors.New("the server offers no stream for notifications")

	errClosed = errors.New("the session is closed")
)

func tooLarge(limit int) error { return fmt.Errorf("%w of %d bytes", ErrTooLarge, limit) }

// Modern reports whether a revision is one without initialize and sessions.
func Modern(version string) bool { return version >= "2026-07-28" }

// maxPooled is the largest buffer worth keeping for another message.
const maxPooled = 256 << 10
