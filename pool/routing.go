package pool

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/tidwall/gjson"

	"github.com/mcpquake/mcpquake/pool/internal/retry"
	"github.com/mcpquake/mcpquake/pool/internal/rpc"
)

// strayWindow is how long a server may still make requests for a call that was given up.
const strayWindow = time.Minute

const progressMethod = "notifications/progress"

// caller is a call under way that has handlers of its own. It implements wire.Receiver.
type caller struct {
	session  *session
	token    int64
	ctx      context.Context // ends with the call
	cancel   context.CancelCauseFunc
	handlers Handlers // the call's, and the pool's where it has none

	mu           sync.Mutex // held while the two run, so that neither outlasts the call
	progress     func(mcp.ProgressNotificationParams)
	notification func(Peer, string, []byte)
}

func (s *session) addCaller(ctx context.Context, req *Request) *caller {
	c := &caller{session: s, token: rpc.NextID(), handlers: s.entry.pool.opts.Handlers, progress: req.Progress}
	c.ctx, c.cancel = context.WithCancelCause(ctx)
	if own := req.Handlers; own != nil {
		if c.notification = own.Notification; own.Roots != nil {
			c.handlers.Roots = own.Roots
		}
		if own.Sampling != nil {
			c.handlers.Sampling = own.Sampling
		}
		if own.Elicitation != nil {
			c.handlers.Elicitation = own.Elicitation
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.callers == nil {
		s.callers = map[int64]*caller{}
	}
	s.callers[c.token] = c
	return c
}

func (c *caller) end() {
	c.session.mu.Lock()
	delete(c.session.callers, c.token)
	c.session.mu.Unlock()
	c.cancel(nil)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.progress, c.notification = nil, nil
}

// meta returns the members that the call adds to its "_meta".
func (c *caller) meta() (members []byte) {
	if meta := c.session.meta.Load(); meta != nil {
		members = c.session.entry.pool.encodeMeta(&c.handlers, meta.level)
	}
	if c.progress == nil {
		return members
	}
	if members != nil {
		members = append(members, ',')
	}
	return fmt.Appendf(members, `"progressToken":%d`, c.token)
}

// Receive gets what comes on the call's own stream, which may be another call's progress.
func (c *caller) Receive(m rpc.Message) {
	if m.Method == progressMethod {
		c = cmp.Or(c.session.callerOf(m), c)
	}
	c.session.receive(m, c)
}

// Receive gets what comes on a stream that all calls share, or on that of a call without handlers.
func (s *session) Receive(m rpc.Message) { s.receive(m, s.callerOf(m)) }

// callerOf finds the call that caused m, or nil. Progress names it by its token.
// A request names none, so it is tied only if no other call can have caused it.
func (s *session) callerOf(m rpc.Message) *caller {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.callers) > 0 && m.Method == progressMethod {
		return s.callers[gjson.Get(m.Params, "progressToken").Int()]
	}
	if m.ID != "" && s.calls.Load() == 1 && s.entry.pool.now() >= s.strayUntil.Load() {
		for _, c := range s.callers {
			return c
		}
	}
	return nil
}

func (c *caller) notify(method string, params []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if p := gjson.ParseBytes(params); c.progress != nil && method == progressMethod && p.Get("progressToken").Int() == c.token {
		c.progress(mcp.ProgressNotificationParams{
			ProgressToken: c.token, Progress: p.Get("progress").Float(), Total: p.Get("total").Float(), Message: p.Get("message").Str,
		})
	}
	if c.notification != nil {
		c.notification(c.session.entry.key, method, params)
	}
}

// answer is Handlers.answer under the call's context, which stop ends too.
func (c *caller) answer(stop context.Context, from Peer, method, params string) (json.RawMessage, error) {
	ctx, cancel := retry.Either(c.ctx, stop)
	defer cancel()
	return c.handlers.answer(ctx, from, method, params)
}
