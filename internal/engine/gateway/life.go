package gateway

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"sync"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcpquake/mcpquake/internal/base/pipes"
	"github.com/mcpquake/mcpquake/internal/engine/driver"
	"github.com/mcpquake/mcpquake/internal/engine/subject"
	"github.com/mcpquake/mcpquake/internal/engine/upstream"
	"github.com/mcpquake/mcpquake/pool"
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
	front   *pool.Pool
	users   []*pool.Client
	info    pool.Info
	tools   []mcp.Tool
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

	if l.front, l.users, err = p.connect(l.subject.Front, min(p.Scenario.Clients(), mostUsers), p.handlers()); err != nil {
		return err
	}
	return p.discover(ctx)
}

// connect makes a pool whose users are named by their numbers.
func (p *prober) connect(to driver.Server, users int, handlers pool.Handlers) (*pool.Pool, []*pool.Client, error) {
	server, err := to.Pool()
	if err != nil {
		return nil, nil, err
	}
	if to.Piped {
		server.Connect = once(p.subject.Pipes())
	}
	clients := pool.New(pool.Options{Handlers: handlers, HandshakeTimeout: p.servers.Startup(), Client: mcp.Implementation{Name: "mcpquake", Version: "1"}})
	err = clients.SetServer("", server)
	var handles []*pool.Client
	for user := range users {
		if handles = append(handles, clients.Client("", strconv.Itoa(user))); user < len(to.Credentials) {
			clients.SetToken("", strconv.Itoa(user), to.Credentials[user].Access)
		}
	}
	return clients, handles, err
}

// once hands the subject's pipes over, which can be done only one time.
func once(ends *pipes.Pair) func(context.Context) (io.ReadWriteCloser, error) {
	unused := make(chan *pipes.Pair, 1)
	unused <- ends
	return func(context.Context) (io.ReadWriteCloser, error) {
		select {
		case ends := <-unused:
			return ends, nil
		default:
			return nil, errors.New("the subject's stdio has closed")
		}
	}
}

// discover waits until the subject lists a tool of every server.
func (p *prober) discover(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, p.servers.Startup())
	defer cancel()
	for pending := true; pending && ctx.Err() == nil; {
		if p.info, p.tools, err = driver.Discover(ctx, p.users[0], true, true); err == nil {
			for _, u := range p.servers.Servers {
				if p.toolName(u.Index, "wait") == "" {
					err = fmt.Errorf("it does not list the tool wait of %s", u.Title)
				}
			}
		}
		if pending = err != nil && p.subject.Running(); pending {
			pause(ctx, 100*time.Millisecond)
		}
	}
	return err
}

// toolName is what the subject calls a server's tool, or "".
func (p *prober) toolName(server int, tool string) string {
	return p.servers.Servers[server].FindTool(p.tools, tool)
}

// leave closes a pool with no call in flight. What a subject makes of that is the load's business.
func leave(clients *pool.Pool) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = clients.Shutdown(ctx)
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
	if l.front != nil {
		leave(l.front)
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
