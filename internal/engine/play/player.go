package play

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidwall/gjson"

	"github.com/mcpquake/mcpquake/internal/engine/bare"
	"github.com/mcpquake/mcpquake/internal/marker"
	"github.com/mcpquake/mcpquake/internal/mcpwire"
	"github.com/mcpquake/mcpquake/results/journal"
	"github.com/mcpquake/mcpquake/targets"
)

// Stage is whatever histories are played on: a server, or the front of a gateway.
type Stage interface {
	// Connect returns a client of the user's that has not shaken hands. On stdio it starts a process.
	Connect(ctx context.Context, user int, hooks bare.Hooks) (*Client, error)
	// Token is the user's, or "".
	Token(user int) string
	// Listener is the process that serves HTTP, or nil if that is not ours.
	Listener() *targets.Process
	// Restart kills the Listener, and returns once another serves.
	Restart(ctx context.Context) error
	// Scrub hides secrets.
	Scrub(string) string
}

// Client is a session and, on stdio, the process that is all its own.
type Client struct {
	*bare.Session
	Process       *targets.Process
	Stdin, Stdout *os.File
	// Released, if set, is called once it has been let go. asked is false if its process had ended by itself.
	Released func(asked bool)
}

// Release leaves nothing of a client behind in the server. A nil one is fine.
func (c *Client) Release() {
	if c == nil {
		return
	}
	asked := c.Process == nil || c.Process.Exit() == ""
	if c.ID != "" {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		c.Delete(ctx)
	}
	c.Close()
	if c.Process != nil {
		_, _ = targets.Terminate(c.Process.PID(), time.Second) // the keeper ends whatever this leaves
	}
	if c.Released != nil {
		c.Released(asked)
	}
}

// Player plays histories on one stage, one at a time. Its owner closes it.
type Player struct {
	Stage
	Record func(journal.Event)
	// Timeout is what a request gets, and Startup a handshake.
	Timeout, Startup time.Duration
	// Pass, if set, is the one place through which every call goes, on the goroutine that waits for it.
	// To keep a call back it returns an answer whose Outcome is Missed, with the reason in Text.
	Pass func(ctx context.Context, tool string, send func() bare.Answer) bare.Answer
	// Upset, if set, has a fault strike behind a gateway, and returns when that is over.
	Upset func(ctx context.Context, kind string) error
	// Behind, if set, numbers the session behind a gateway that a call has reached.
	Behind func(call int64) int64
	// Misfit, if set, says how a tool's result departs from its outputSchema, or returns "".
	Misfit func(revision, tool string, result gjson.Result) string
	// Tools are the server's, as it listed them.
	Tools []gjson.Result
	// NoPing is true of a server that does not offer ping, and Lag is how long the lightest request takes.
	NoPing bool
	Lag    time.Duration
	// Listing is how long the slowest of its lists takes.
	Listing time.Duration
	// Newcomer has a new client connect after each history.
	Newcomer bool

	// kept is the first session of an earlier history, which left it as it was. That saves starting a process.
	kept *session
	// serving is the listener as long as it was seen to run.
	serving *targets.Process
	// down is true if the last history left the listener ended or useless.
	down bool
	// lastID is the highest request id so far. A session may be kept, so the next history counts from it.
	lastID int64
	// lastWords tell how the last history ended, in case the server dies of that later.
	lastWords string
	// current is the history under way.
	current atomic.Pointer[Run]
	// stderr has what was last read of each process's.
	stderr     map[*targets.Process]string
	redirected sync.Once
	inspector  mcpwire.Inspector
}

// Markers are those of the histories' calls.
var Markers = marker.New()

// The numbers of calls and histories are unique in a journal, which several players may share.
var calls, histories atomic.Int64

// Play plays a history, and looks the server over. Its error says why some of it could not be played.
func (p *Player) Play(ctx context.Context, h History) (*Run, error) {
	r := p.Begin(ctx, h.Revision)
	r.PlayAll(h.Steps...)
	r.End()
	return r, r.obstacle
}

// Rehearse is Play with less patience, for a history whose events go to its Run and not to the journal.
func (p *Player) Rehearse(ctx context.Context, h History, timeout time.Duration) *Run {
	r := p.Rehearsal(ctx, h.Revision)
	r.Timeout = min(r.Timeout, timeout)
	r.PlayAll(h.Steps...)
	r.End()
	return r
}

// Fresh has the next history meet a new process, if the server is ours.
func (p *Player) Fresh() {
	p.Close()
	p.down = true
}

// Close lets go of the session that is kept between histories.
func (p *Player) Close() {
	if p.kept != nil {
		p.kept.Release()
		p.kept = nil
	}
}

// Refusal is an answer that kept a session from opening.
type Refusal struct {
	Method string
	bare.Answer
}

func (r Refusal) Error() string {
	words := fmt.Sprintf("%s: %s", r.Method, cmp.Or(r.Text, string(r.Outcome)))
	if r.Status >= 300 {
		words += fmt.Sprintf(" (HTTP %d)", r.Status)
	}
	return words
}

// Watch lets time pass for the server to act in, or not to. It ends early on the signal, and reports whether that came.
func Watch[T any](ctx context.Context, length time.Duration, signal <-chan T) (value T, came bool) {
	select {
	case value = <-signal:
		return value, true
	case <-time.After(length):
	case <-ctx.Done():
	}
	return value, false
}

// Pause lets time pass.
func Pause(ctx context.Context, length time.Duration) { Watch[struct{}](ctx, length, nil) }
