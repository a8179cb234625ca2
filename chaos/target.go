package chaos

import (
	"context"
	"time"
)

// Target is one upstream, with everything that a fault can act on.
type Target struct {
	Traits      Traits
	Process     Process
	Wire        Wire
	Credentials Credentials
	Client      Client
	Backends    Backends
}

// Process is the upstream's process tree. A string result is the proof of what
// happened, and is empty if there was no process to hit.
type Process interface {
	Kill(ctx context.Context) (string, error)
	Terminate(ctx context.Context) (string, error)
	// Start returns once a new process accepts connections. On stdio it does
	// nothing, because starting one is the client's job.
	Start(ctx context.Context) error
	Pause() (proof string, resume func() error, err error)
	// Upgrade makes later processes another build, and names a tool that only it lists.
	Upgrade() string
}

// Trap is a condition set on the wire.
type Trap = interface {
	// Sprung is closed once the trap has caught what it was set for.
	Sprung() <-chan struct{}
	// Lift ends the condition, and returns the number of messages that it caught.
	Lift() int
}

// Wire is the tap between the client and the upstream.
type Wire interface {
	// Down turns new clients away until Up.
	Down()
	Up()
	// Forget tells the tap that the upstream has lost every session.
	Forget()
	// Expire makes the tap itself refuse every current session, and counts them.
	Expire(withBody bool) int
	// Reset ends a share of the connections, and all that an ambush is holding.
	Reset(share float64) int
	// DropStreams ends every connection that carries an open event stream.
	DropStreams() int

	// Ambush holds back a few replies, some before and some after their stream opens.
	Ambush() Trap
	// CatchHandshake holds back the reply to the next initialize.
	CatchHandshake() Trap
	// FailNext refuses the next message with that method.
	FailNext(method string) Trap
	// Delay holds each reply for as long as by says, given its call.
	Delay(by func(call int64) time.Duration) Trap
	// Reject answers each POST with the status that pick returns, unless that is 0.
	Reject(pick func() int) Trap
	Blackhole() Trap
	// Refusals only counts: it springs on a 401.
	Refusals() Trap
}

// Backends is the proxy between the upstream and what it calls. An empty host stands for all.
type Backends interface {
	Hang(host string) Trap
	Slow(host string, by time.Duration) Trap
	// Fail answers the requests that picks chooses with the status.
	Fail(host string, status int, picks func() bool) Trap
	// Reset resets connections: if early, before a request arrives, and otherwise after.
	Reset(host string, early bool) Trap
}

// Credentials are the tokens of an upstream's users.
type Credentials interface {
	Users() int
	// Rotate hands the client a new grant; retire refuses the old one. It returns
	// a nil retire if no new token was to be had.
	Rotate(ctx context.Context, user int) (retire func(), err error)
	Expire(user int)
	Revoke(user int)
}

// Client is the subject, as its host sees it.
type Client interface {
	// Cancel cancels a share of the calls that start within the window, which it
	// stretches until a few were hit. hold gets a function that picks the same calls.
	Cancel(ctx context.Context, share float64, window time.Duration, hold func(chosen func(call int64) bool)) (int, error)
	Reconfigure(ctx context.Context, remove bool) error
	Shutdown(ctx context.Context) error
	// ListTools has the client write its tool list to the journal.
	ListTools(ctx context.Context) error
}
