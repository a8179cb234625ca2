package gateway

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpquake/mcpquake/internal/engine/play"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/tidwall/gjson"

	"github.com/mcpquake/mcpquake/internal/engine/bare"
	"github.com/mcpquake/mcpquake/internal/engine/driver"
	"github.com/mcpquake/mcpquake/internal/engine/subject"
	"github.com/mcpquake/mcpquake/internal/engine/upstream"
	"github.com/mcpquake/mcpquake/results/journal"
	"github.com/mcpquake/mcpquake/targets/tap"
)

// mostUsers bounds the users that the probes call for.
const mostUsers = 8

// life is one process of the subject, with what stands before and behind it.
type life struct {
	servers *upstream.Set
	taps    []*tap.Tap
	behind  []driver.Server
	subject *subject.Subject
	front   *play.Player
	users   []*play.Line
	// tools are the front's, in the form in which their names are looked for.
	tools []mcp.Tool
	// announces is true if the front promises to tell of new tools.
	announces  atomic.Bool
	transports []*http.Transport
	// takesNewcomers is true if a further client could connect while all was well.
	takesNewcomers bool
	// spent is true once a probe has broken something for good.
	spent bool

	watching  sync.WaitGroup
	stopWatch context.CancelFunc
}

// ready returns once every server answers through the subject. It starts a new life if this one's do not.
func (p *prober) ready(ctx context.Context) error {
	if p.life != nil && !p.spent && p.works(ctx, min(p.patience, 2*time.Second+4*p.usual)) == nil {
		return nil
	}
	if err := p.end(); err != nil {
		return err
	}
	err := p.start(ctx)
	if err == nil {
		err = p.works(ctx, p.servers.Startup())
	}
	if err == nil {
		// The first calls may have had to connect.
		err = p.works(ctx, p.patience)
	}
	if err == nil && len(p.taps) > 1 && !p.subject.Front.Piped {
		_, answer := p.arrive(ctx, -1, true)
		p.takesNewcomers = answer.OK()
	}
	if p.life != nil {
		return p.servers.Scrubbed(err)
	}
	return err
}

func (p *prober) works(ctx context.Context, within time.Duration) (err error) {
	for server := range p.taps {
		until(ctx, min(within, p.patience), func() bool {
			began := time.Now()
			err = p.call(ctx, call{server: server, within: within})
			p.usual = time.Since(began)
			return err == nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *prober) start(ctx context.Context) (err error) {
	servers, err := upstream.Open(ctx, p.Scenario, upstream.Options{ForeignClient: true, Cookie: true})
	if err != nil {
		return err
	}
	l := &life{servers: servers}
	p.life = l
	for _, u := range servers.Servers {
		record := func(e journal.Event) {
			e.Upstream, e.Text = u.Index, servers.Secrets.Scrub(e.Text)
			p.record(e)
		}
		wire, through, err := p.Tap(servers, u, tap.Options{Record: record, Marker: p.marker, Overhear: func(message []byte) { p.overhear(message, record) }})
		if err != nil {
			return err
		}
		l.taps, l.behind = append(l.taps, wire), append(l.behind, through)
	}
	if l.subject, err = subject.Start(ctx, servers, l.behind, func(e journal.Event) {
		e.Text = servers.Secrets.Scrub(e.Text)
		p.record(e)
	}); err != nil {
		return err
	}
	var watch context.Context
	watch, l.stopWatch = context.WithCancel(ctx)
	l.watching.Go(func() { l.subject.Watch(watch, func() {}) })

	if l.front, err = p.enter(l.subject.Front); err != nil {
		return err
	}
	for user := range min(p.Scenario.Clients(), mostUsers) {
		line := l.front.Line(p.Revision, user)
		line.Opened = func(c *play.Client, greeting gjson.Result) {
			// On 2026-07-28 notices go only to a client that asks, and ours does not.
			l.announces.Store(c.Revision != bare.Modern && greeting.Get("capabilities.tools.listChanged").Bool())
			p.listen(watch, c)
		}
		l.users = append(l.users, line)
	}
	return p.discover(ctx)
}

// discover waits until the subject lists a tool of every server.
func (p *prober) discover(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, p.servers.Startup())
	defer cancel()
	for pending := true; pending && ctx.Err() == nil; {
		var answer bare.Answer
		p.front.Tools, answer = p.users[0].Tools(ctx)
		p.tools = described(p.front.Tools)
		if err = p.lacking(p.tools, -1); !answer.OK() {
			err = play.Refusal{Method: "tools/list", Answer: answer}
			p.tryOlderTransport(ctx, answer)
		}
		if pending = err != nil && p.subject.Running(); pending {
			play.Pause(ctx, 100*time.Millisecond)
		}
	}
	return err
}

// tryOlderTransport falls back to HTTP+SSE where the load's client did.
func (p *prober) tryOlderTransport(ctx context.Context, refusal bare.Answer) {
	if d := p.front.Stage.(*door); d.to.URL != "" && !d.to.SSE {
		c, _ := d.Connect(ctx, 0, bare.Hooks{}) // streamable HTTP sends nothing yet
		d.to.SSE = c.SpeaksSSE(ctx, refusal)
		c.Release()
	}
}

func described(listed []gjson.Result) (tools []mcp.Tool) {
	for _, tool := range listed {
		tools = append(tools, mcp.Tool{Name: tool.Get("name").Str, Description: tool.Get("description").Str, RawInputSchema: json.RawMessage(cmp.Or(tool.Get("inputSchema").Raw, "{}"))})
	}
	return tools
}

// lacking names a server, other than the one excused, whose tools are not in a list.
func (p *prober) lacking(tools []mcp.Tool, excused int) error {
	for _, u := range p.servers.Servers {
		if u.Index != excused && u.FindTool(tools, "wait") == "" {
			return fmt.Errorf("it does not list the tool wait of %s", u.Title)
		}
	}
	return nil
}

// toolName is what the subject calls a server's tool, or "".
func (p *prober) toolName(server int, tool string) string {
	return p.servers.Servers[server].FindTool(p.tools, tool)
}

// end ends whatever start got as far as starting.
func (p *prober) end() error {
	l := p.life
	if l == nil {
		return nil
	}
	if l.stopWatch != nil {
		l.stopWatch()
		l.watching.Wait()
	}
	for _, user := range l.users {
		user.Close()
	}
	for _, transport := range l.transports {
		transport.CloseIdleConnections()
	}
	if l.subject != nil {
		l.subject.ReleasePipes()
		l.subject.Dismiss()
	}
	for _, wire := range l.taps {
		wire.Close()
	}
	p.life = nil
	return l.servers.Close()
}
