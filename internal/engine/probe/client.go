package probe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/tidwall/gjson"

	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/internal/engine/bare"
	"github.com/mcpquake/mcpquake/internal/engine/upstream"
	"github.com/mcpquake/mcpquake/results/journal"
	"github.com/mcpquake/mcpquake/targets"
)

// client is a session and, on stdio, the process that is all its own.
type client struct {
	*bare.Session
	process *targets.Process
	stdin   *os.File
}

// connect returns a client of the user's that has not shaken hands.
func (a *attempt) connect(user int) (*client, error) {
	hooks := bare.Hooks{
		Noise: func(line string) { a.Record(journal.Event{Kind: journal.Noise, Text: line}) },
		Message: func(message gjson.Result) {
			if hear := a.onMessage.Load(); hear != nil && !a.aside {
				(*hear)(message)
			}
		},
		Redirect: func(status int, location string) {
			a.redirected.Do(func() {
				a.Record(journal.Event{Kind: journal.Probed, Outcome: journal.Rejected, Status: status, Text: "to " + location,
					Probe: &journal.Probe{For: "direct-endpoint", Step: journal.Trial, Sent: "a request to " + a.server.Address.Path}})
			})
		},
	}
	if a.server.Stdio() {
		return a.spawn(hooks)
	}
	spec, header := a.server.Spec, upstream.ForDriver(a.server.Spec).Header
	if token := a.token(user); token != "" {
		header.Set("Authorization", "Bearer "+token)
	}
	if spec.Transport != scenario.SSE {
		return &client{Session: bare.HTTP(a.transport, spec.URL, header, hooks)}, nil
	}
	ctx, cancel := context.WithTimeout(a.ctx, a.Set.Startup())
	defer cancel()
	session, answer := bare.SSE(ctx, a.transport, spec.URL, header, hooks)
	if !answer.OK() {
		session.Close()
		return nil, refusal{"GET", answer}
	}
	return &client{Session: session}, nil
}

func (p *prober) token(user int) string {
	if grants := p.server.Credentials.Current(); user < len(grants) {
		return grants[user].Access
	}
	return ""
}

func (a *attempt) spawn(hooks bare.Hooks) (*client, error) {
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
	c, spec := &client{Session: bare.Stdio(stdin, stdout, hooks), stdin: stdin}, a.server.Spec
	c.process, err = a.Set.Keeper.Start(targets.Command{Argv: spec.Command, Env: spec.Env, Dir: spec.Dir, Owner: a.server.Name(), Stdin: theirIn, Stdout: theirOut})
	if err != nil {
		c.Close()
		return nil, err
	}
	a.Record(journal.Event{Kind: journal.Spawned, PID: c.process.PID()})
	return c, nil
}

// refusal is an answer that kept a session from opening.
type refusal struct {
	method string
	bare.Answer
}

func (r refusal) Error() string {
	words := fmt.Sprintf("%s: %s", r.method, cmp.Or(r.Text, string(r.Outcome)))
	if r.Status >= 300 {
		words += fmt.Sprintf(" (HTTP %d)", r.Status)
	}
	return words
}

// open returns a new session, which the caller releases.
func (a *attempt) open(user int) (*client, bare.Answer, error) {
	c, err := a.connect(user)
	if err != nil {
		return nil, bare.Answer{Outcome: journal.Broken, Text: err.Error()}, err
	}
	ctx, cancel := context.WithTimeout(a.ctx, a.Set.Startup())
	defer cancel()
	answer, method := c.Initialize(ctx, a.revision), "initialize"
	if a.revision == bare.Modern {
		method = "server/discover"
		answer = c.Do(ctx, bare.Request{Method: method})
	}
	if answer.OK() {
		return c, answer, nil
	}
	err = refusal{method, answer}
	if c.process != nil && answer.Outcome == journal.Broken {
		watch(a.ctx, time.Second, c.process.Done())
		err = fmt.Errorf("%w (%s)%s", err, cmp.Or(c.process.Exit(), "it still runs"), upstream.StderrOf(c.process))
	}
	a.release(c)
	return nil, answer, err
}

// another opens a session that ends with the attempt.
func (a *attempt) another(user int) (*client, bare.Answer, error) {
	c, answer, err := a.open(user)
	if err != nil {
		return nil, answer, fmt.Errorf("no further session could be opened: %w", err)
	}
	a.opened = append(a.opened, c)
	return c, answer, nil
}

// session lends the main session. A server that will open no more gets a new start.
func (a *attempt) session() (c *client, err error) {
	if a.main != nil && (a.main.Revision == bare.Modern) == (a.revision == bare.Modern) {
		return a.main, nil
	}
	a.release(a.main)
	if a.main, _, err = a.open(0); err != nil && a.restart() == nil {
		a.main, _, err = a.open(0)
	}
	return a.main, err
}

// own returns a session over streamable HTTP that the attempt may spoil.
func (a *attempt) own() (*client, error) {
	if a.server.Spec.Transport != scenario.HTTP {
		return nil, errNotHTTP
	}
	c, _, err := a.another(0)
	if err == nil || a.aside {
		return c, err
	}
	if c, err = a.session(); err == nil {
		a.main, a.opened = nil, append(a.opened, c)
	}
	return c, err
}

// identified is own for a probe of session ids.
func (a *attempt) identified() (*client, error) {
	c, err := a.own()
	if err == nil && c.ID == "" {
		return nil, errNoSessions
	}
	return c, err
}

// release leaves nothing of a client behind in the server.
func (p *prober) release(c *client) {
	if c == nil {
		return
	}
	if c.ID != "" {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		c.Delete(ctx)
	}
	if c.Close(); c.process != nil {
		_, _ = targets.Terminate(c.process.PID(), time.Second) // the keeper ends whatever this leaves
	}
}

// do gives a request the user's timeout.
func (a *attempt) do(c *client, r bare.Request) bare.Answer {
	ctx, cancel := context.WithTimeout(a.ctx, a.sc.Timeout)
	defer cancel()
	return c.Do(ctx, r)
}

// start sends a request, and returns once it has left. hangUp abandons it.
func (a *attempt) start(c *client, r bare.Request) (answer <-chan bare.Answer, hangUp func()) {
	ctx, cancel := context.WithTimeout(a.ctx, a.sc.Timeout)
	written, answered := make(chan struct{}), make(chan bare.Answer, 1)
	r.Written = func() { close(written) }
	a.helpers.Go(func() {
		defer cancel()
		answered <- c.Do(ctx, r)
	})
	watch(ctx, a.sc.Timeout, written)
	return answered, cancel
}

// light is the cheapest request that the server must answer. A ping is that, unless it is not offered.
func (a *attempt) light() bare.Request {
	if a.revision == bare.Modern || a.noPing {
		return bare.Request{Method: "tools/list"}
	}
	return bare.Request{Method: "ping"}
}

// stream sends a GET, which lasts until the attempt ends. Its headers get a few seconds.
func (a *attempt) stream(c *client, lastEvent string) (*bare.Stream, bare.Answer) {
	ctx, cancel := context.WithCancel(a.ctx)
	overdue := time.AfterFunc(2*time.Second, cancel)
	defer overdue.Stop()
	return c.Listen(ctx, lastEvent)
}

// hold keeps the session's GET stream open, if it has one, and gives f its messages.
func (a *attempt) hold(c *client, f func(gjson.Result)) bool {
	if !c.Streamable() || a.revision == bare.Modern {
		return false
	}
	stream, _ := a.stream(c, "")
	if stream != nil {
		a.helpers.Go(func() { _ = stream.Each(f) })
	}
	return stream != nil
}
