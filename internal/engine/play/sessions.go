package play

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"time"

	"github.com/tidwall/gjson"

	"github.com/mcpquake/mcpquake/internal/engine/bare"
	"github.com/mcpquake/mcpquake/internal/engine/upstream"
	"github.com/mcpquake/mcpquake/results/journal"
)

// Why a step on a session's id cannot be played.
var (
	ErrNoSessions = errors.New("the server issues no session id")
	ErrNoDelete   = errors.New("the server does not accept it")
)

// Hooks record what a server does outside any reply. heard, if set, gets its messages.
func (p *Player) Hooks(heard func(gjson.Result)) bare.Hooks {
	return bare.Hooks{
		Message: heard,
		Heard:   func(h bare.Heard) { p.inspector.Inspect(h, p.Record) },
		Noise: func(line string) {
			record := p.Record
			if r := p.current.Load(); r != nil {
				record = r.Record
			}
			record(journal.Event{Kind: journal.Noise, Text: line})
		},
		Redirect: func(status int, location string) {
			p.redirected.Do(func() {
				p.Record(journal.Event{Kind: journal.Redirected, Status: status, Text: "to " + location, Probe: &journal.Probe{Sent: "a request to the URL"}})
			})
		},
	}
}

// Open returns a session that is no part of any history, for a measurement. The caller releases it.
func (p *Player) Open(ctx context.Context, revision string, user int) (*Client, bare.Answer, error) {
	return p.shakeHands(ctx, revision, Step{User: user}, nil, func() {})
}

// Meet opens the first session ahead of any history, and lends it until the next begins.
func (p *Player) Meet(ctx context.Context, revision string) (c *Client, answer bare.Answer, err error) {
	p.Close()
	s := &session{name: First, revision: revision, opened: make(chan struct{})}
	close(s.opened)
	s.Client, answer, err = p.shakeHands(ctx, revision, Step{}, s.hear, func() {})
	if err == nil {
		p.kept, s.revision = s, s.Revision
	}
	return s.Client, answer, err
}

// shakeHands calls connected just before it sends its first message.
func (p *Player) shakeHands(ctx context.Context, revision string, step Step, heard func(gjson.Result), connected func()) (*Client, bare.Answer, error) {
	ctx, cancel := context.WithTimeout(ctx, p.Startup)
	defer cancel()
	hooks := p.Hooks(heard)
	if step.Manner == journal.Capable {
		hooks.Serve = grantNothing
	}
	c, err := p.Connect(ctx, step.User, hooks)
	connected()
	if refusal, refused := errors.AsType[Refusal](err); refused {
		return nil, refusal.Answer, err
	} else if err != nil {
		return nil, bare.Answer{Outcome: journal.Broken, Text: err.Error()}, err
	}
	maps.Copy(c.Capabilities, step.Capabilities())
	c.TextIDs = step.Manner == journal.TextIDs
	var answer bare.Answer
	method := "initialize"
	switch {
	case step.Manner == journal.Early:
		answer.Outcome = journal.OK
	case revision == bare.Modern:
		method, c.Revision = "server/discover", revision
		answer = c.Do(ctx, bare.Request{Method: method})
	case step.Manner == journal.Half:
		answer = c.Do(ctx, bare.Request{Method: method, Params: bare.Object{"protocolVersion": revision, "capabilities": c.Capabilities,
			"clientInfo": bare.Object{"name": "mcpquake", "version": "1"}}})
		c.ID, c.Revision = answer.Header.Get(sessionHeader), answer.Result.Get("protocolVersion").Str
	default:
		answer = c.Initialize(ctx, revision)
	}
	if answer.OK() {
		return c, answer, nil
	}
	err = Refusal{method, answer}
	if c.Process != nil && (answer.Outcome == journal.Broken || answer.Outcome == journal.TimedOut) {
		Watch(ctx, time.Second, c.Process.Done())
		err = fmt.Errorf("%w (%s)%s", err, cmp.Or(c.Process.Exit(), "it still runs"), upstream.StderrOf(c.Process))
	}
	c.Release()
	return nil, answer, err
}

// grantNothing answers as a host does that has no folder open, and whose user agrees to nothing.
func grantNothing(request gjson.Result) any {
	switch request.Get("method").Str {
	case "roots/list":
		return bare.Object{"roots": []any{}}
	case "elicitation/create":
		return bare.Object{"action": "cancel"}
	}
	return nil
}

func (r *Run) open(m *move) {
	if r.sessions[m.On] != nil {
		r.skip(m, errors.New("the session "+m.On+" was opened twice"))
		return
	}
	first := len(r.sessions) == 0
	s := &session{name: m.On, user: m.User, revision: r.Revision, opened: make(chan struct{})}
	usual := first && m.On == First && m.User == 0 && m.Name == "" && m.Manner == ""
	var alive bare.Answer
	if usual {
		var kept *session
		kept, alive = r.takeKept()
		s = cmp.Or(kept, s)
	} else if first {
		r.Close()
	}
	s.over = m.Manner == journal.Half || m.Manner == journal.Early
	s.spoiled = !usual
	s.run.Store(r)
	r.sessions[m.On], m.session = s, s
	r.begin(m, openWords(m, r.Revision))
	finish := func(answer bare.Answer) {
		r.finish(m, answer, func(e *journal.Event) { e.Probe.Move.Stateful = s.Client != nil && s.ID != "" })
	}
	if s.Client != nil {
		r.newStderr(cmp.Or(s.Process, r.listener))
		finish(bare.Answer{Outcome: journal.OK, Status: alive.Status, Took: alive.Took})
		return
	}
	ctx, hangUp := context.WithCancel(r.ctx)
	m.hangUp = hangUp
	shake := func(connected func()) (answer bare.Answer, err error) {
		s.Client, answer, err = r.shakeHands(ctx, r.Revision, m.Step, s.hear, connected)
		// Over HTTP it may have met a connection that the server was closing after another session's error.
		if answer.Outcome == journal.Broken && r.Newcomer {
			s.Client, answer, err = r.shakeHands(ctx, r.Revision, m.Step, s.hear, func() {})
		}
		return answer, err
	}
	if m.Name != "" {
		connected := make(chan struct{})
		r.Go(func() {
			defer close(s.opened)
			answer, _ := shake(func() { close(connected) }) // the answer says as much
			finish(answer)
		})
		<-connected
		return
	}
	defer close(s.opened)
	answer, err := shake(func() {})
	// A server that takes one client in all gets a new start.
	if err != nil && first && r.Listener() != nil && r.ctx.Err() == nil {
		r.recordLateExit(r.listener)
		if r.Restart(r.ctx) == nil {
			r.watchListener()
			answer, err = shake(func() {})
		}
	}
	if err != nil {
		r.obstacle = cmp.Or(r.obstacle, fmt.Errorf("no further session could be opened: %w", err))
	} else if first {
		r.newStderr(cmp.Or(s.Process, r.listener))
	}
	finish(answer)
}

func openWords(m *move, revision string) string {
	words := "a handshake"
	if m.Manner == journal.Half {
		words = "initialize, and nothing after it"
	}
	if revision == bare.Modern {
		words = "server/discover, on " + revision
	}
	if m.Manner == journal.Early {
		words = "a connection, with no handshake"
	}
	if m.Manner == journal.Capable {
		words += " that declares roots, sampling and elicitation"
	}
	if m.Manner == journal.TextIDs {
		words += ", by a client whose request ids are strings"
	}
	if m.User != 0 {
		words += fmt.Sprintf(", as user %d", m.User)
	}
	return words
}

// takeKept returns the kept session if it still works.
func (r *Run) takeKept() (*session, bare.Answer) {
	s := r.kept
	if s != nil && s.revision == r.Revision {
		answer := r.Do(s.Client, r.Light())
		if answer.OK() || answer.Outcome == journal.Errored {
			r.kept = nil
			return s, answer
		}
		r.recordLateExit(s.Process)
	}
	r.Close()
	return nil, bare.Answer{}
}

func (r *Run) delete(m *move) {
	s := m.session
	if s.ID == "" {
		r.skip(m, ErrNoSessions)
		return
	}
	ctx, cancel := context.WithTimeout(r.ctx, r.Timeout)
	defer cancel()
	r.begin(m, "DELETE")
	answer := s.Delete(ctx)
	if answer.Status != http.StatusMethodNotAllowed {
		s.spoiled, s.over = true, true
	}
	if !answer.OK() {
		r.obstacle = cmp.Or(r.obstacle, fmt.Errorf("%w: %w", ErrNoDelete, Refusal{"DELETE", answer}))
	}
	r.finish(m, answer)
}

// leave closes a session's connections without a word.
func (r *Run) leave(m *move) {
	r.begin(m, "every connection closed, with no DELETE")
	r.hangUpAll(m.session)
	m.session.Close()
	m.session.spoiled, m.session.over, m.session.gone = true, true, true
	r.done(m)
}

func (r *Run) hangUpAll(s *session) {
	for _, m := range r.moves {
		if m.session == s {
			m.hangUp()
		}
	}
}
