package gateway

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/tidwall/gjson"

	"github.com/mcpquake/mcpquake/internal/engine/bare"
	"github.com/mcpquake/mcpquake/internal/engine/driver"
	"github.com/mcpquake/mcpquake/internal/engine/play"
	"github.com/mcpquake/mcpquake/internal/engine/subject"
	"github.com/mcpquake/mcpquake/results/journal"
	"github.com/mcpquake/mcpquake/targets"
)

// door is the play.Stage of the subject's front, or of a server behind it. Whoever opens it ends what is behind it.
type door struct {
	*prober
	to        driver.Server
	transport *http.Transport
	// used is true once a stdio front has had its one client.
	used atomic.Bool
}

// enter returns a player whose connections end with the subject's life.
func (p *prober) enter(to driver.Server) (*play.Player, error) {
	transport, err := play.Transport(to)
	p.transports = append(p.transports, transport)
	return &play.Player{Stage: &door{prober: p, to: to, transport: transport}, Record: func(journal.Event) {}, Startup: p.servers.Startup()}, err
}

func (d *door) Connect(ctx context.Context, user int, hooks bare.Hooks) (c *play.Client, err error) {
	hooks.Heard = nil
	hooks.Message = func(message gjson.Result) { d.hear(user, message) }
	hooks.Serve = func(request gjson.Result) any { return d.answer(user, request) }
	hooks.Token = func(context.Context, string) (string, error) { return d.Token(user), nil }
	switch {
	case d.to.URL != "":
		c, err = play.Dial(ctx, d.transport, d.to, hooks)
	case !d.to.Piped:
		c, err = play.Spawn(d.servers.Keeper, subject.Owner, d.to, hooks)
	case d.used.Swap(true):
		err = errors.New("the subject's stdio has closed")
	default:
		c = &play.Client{Session: bare.Stdio(d.subject.Pipes().Out, d.subject.Pipes().In, hooks)}
	}
	if err == nil {
		c.Capabilities = bare.Object{"elicitation": bare.Object{}, "sampling": bare.Object{}}
	}
	return c, err
}

func (d *door) Token(user int) string {
	if user < len(d.to.Credentials) {
		return d.to.Credentials[user].Access
	}
	return ""
}

func (d *door) Listener() *targets.Process    { return nil }
func (d *door) Restart(context.Context) error { return play.ErrNotOurs }
func (d *door) Scrub(words string) string     { return d.servers.Secrets.Scrub(words) }

// listen holds a session's GET stream as a host does, and reopens it ever more slowly.
// It waits a moment for the stream, since some fronts send its headers only with its first event.
func (p *prober) listen(ctx context.Context, c *play.Client) {
	if !c.Streamable() || c.Revision == bare.Modern {
		return
	}
	answered := make(chan struct{}, 1)
	p.watching.Go(func() {
		for wait := 500 * time.Millisecond; ctx.Err() == nil; wait *= 2 {
			stream, answer := c.Listen(ctx, "")
			select {
			case answered <- struct{}{}:
			default:
			}
			if stream != nil {
				_ = stream.Each(nil) // however it ends, another is asked for
			} else if answer.Status/100 == 4 {
				return
			}
			play.Pause(ctx, wait)
		}
	})
	play.Watch(ctx, 2*time.Second, answered)
}

// hear records the notifications that reach a user.
func (p *prober) hear(user int, message gjson.Result) {
	e, params := journal.Event{Kind: journal.FrontGot, Method: message.Get("method").Str, User: user}, message.Get("params")
	if e.Method == progressMethod {
		e.N, e.Echo = params.Get("progress").Int(), p.callOf(user, params.Get("progressToken").Int())
		e.Call = cmp.Or(max(params.Get("total").Int()-totalBase, 0), e.Echo)
	}
	if e.Method == progressMethod || e.Method == listChanged {
		p.record(e)
	}
}

// answer records a question that reaches a user, and names in the answer the call that the question did.
func (p *prober) answer(user int, request gjson.Result) any {
	method, call := request.Get("method").Str, p.marker.Find([]byte(request.Raw))
	answer, known := map[string]any{
		"elicitation/create":     bare.Object{"action": "accept", "content": bare.Object{"answer": p.mark(call)}},
		"sampling/createMessage": bare.Object{"model": "mcpquake", "role": "assistant", "content": bare.Object{"type": "text", "text": p.mark(call)}},
	}[method]
	if known {
		p.record(journal.Event{Kind: journal.FrontGot, Method: method, Call: call, User: user})
	}
	return answer
}
