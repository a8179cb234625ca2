package play

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/internal/engine/bare"
	"github.com/mcpquake/mcpquake/results/journal"
)

const (
	sessionHeader = "Mcp-Session-Id"
	// Settle is a moment for what a server does just after it has answered.
	Settle = 200 * time.Millisecond
)

// Light is the cheapest request that the server must answer. A ping is that, unless it is not offered.
func (r *Run) Light() bare.Request {
	switch {
	case r.Revision == bare.Modern:
		return bare.Request{Method: "server/discover"}
	case r.NoPing:
		return bare.Request{Method: "tools/list"}
	}
	return bare.Request{Method: "ping"}
}

// Do sends a measurement's request, which is not recorded. Calls go by Play or Call.
func (r *Run) Do(c *Client, request bare.Request) bare.Answer {
	return r.DoWithin(r.Timeout, c, request)
}

// DoWithin is Do with a timeout of its own.
func (r *Run) DoWithin(timeout time.Duration, c *Client, request bare.Request) bare.Answer {
	ctx, cancel := context.WithTimeout(r.ctx, timeout)
	defer cancel()
	answer := c.Do(ctx, request)
	if answer.Outcome == journal.Errored || answer.Outcome == journal.Rejected {
		r.refused.Store(true)
	}
	return answer
}

// Call makes a measurement's call, which is not recorded. Several goroutines may do so at once.
func (r *Run) Call(c *Client, step Step) bare.Answer {
	answer, _ := r.CallMarked(c, step)
	return answer
}

// CallMarked is Call, and tells what stood for {{id}}.
func (r *Run) CallMarked(c *Client, step Step) (answer bare.Answer, marker string) {
	marker = Marker(calls.Add(1))
	request := r.Request(step, marker)
	return r.pass(r.ctx, step, func() bare.Answer { return r.Do(c, request) }), marker
}

func (r *Run) pass(ctx context.Context, step Step, send func() bare.Answer) bare.Answer {
	if r.Pass == nil || step.Do != journal.DoCall {
		return send()
	}
	return r.Pass(ctx, step.Tool, send)
}

// Marker is the value of {{id}} in a call, and its progress token.
func Marker(call int64) string { return string(Markers.Append(nil, call)) }

// Request is what a step sends, but for its id and what its manner adds.
func (r *Run) Request(step Step, marker string) bare.Request {
	request := bare.Request{Method: step.Method, Params: bare.Object{}, Header: http.Header{}}
	switch step.Do {
	case journal.DoPing:
		request.Method, request.Params = r.Light().Method, nil
		return request
	case journal.DoList:
		request.Method, request.Params = "tools/list", nil
		return request
	case journal.DoCall:
		// Without a token, a long call stays silent.
		if step.Manner != journal.Long {
			request.Params["_meta"] = bare.Object{"progressToken": marker}
		}
	}
	args := strings.NewReplacer("{{id}}", marker, "{{fill}}", Filling(step.Fill)).Replace(cmp.Or(string(step.Args), "{}"))
	if step.Tool == "" {
		for name, value := range gjson.Parse(args).Map() {
			request.Params[name] = json.RawMessage(value.Raw)
			if value.Type == gjson.String {
				request.Params[name] = value.Str
			}
		}
		return request
	}
	request.Method, request.Params["name"], request.Params["arguments"] = "tools/call", step.Tool, json.RawMessage(args)
	request.Schema = r.Tool(step.Tool).Get("inputSchema").Raw
	return request
}

// Tool is the one of that name, as it was listed.
func (p *Player) Tool(name string) (tool gjson.Result) {
	if i := slices.IndexFunc(p.Tools, func(t gjson.Result) bool { return t.Get("name").Str == name }); i >= 0 {
		return p.Tools[i]
	}
	return tool
}

func (r *Run) request(m *move) {
	s, marker := m.session, ""
	if m.Do == journal.DoCall {
		m.call = calls.Add(1)
		marker = Marker(m.call)
		r.callers.Store(m.call, m)
	}
	request := r.Request(m.Step, marker)
	words, err := r.dress(m, &request)
	if err != nil {
		r.skip(m, err)
		return
	}
	id := r.ids.Next(m.Step)
	r.lastID = r.ids.Last
	m.id, m.method, m.question = id, request.Method, hash(request.Method+m.Tool+string(m.Args))
	words = r.describe(m, marker) + words
	if m.Times > 1 {
		words = fmt.Sprintf("%d at once of %s", m.Times, words)
	}

	ctx, hangUp := context.WithCancel(r.ctx)
	left := make(chan struct{})
	m.hangUp, request.ID, request.Written = hangUp, m.id, sync.OnceFunc(func() { close(left) })
	request.Message = func(message gjson.Result) { r.overhear(s, m, message) }
	r.Go(func() {
		defer hangUp()
		answer := r.pass(ctx, m.Step, func() bare.Answer {
			r.begin(m, words)
			return r.send(ctx, m, request)
		})
		if m.began.IsZero() {
			m.answer = answer
			close(m.done)
			return
		}
		r.finish(m, answer, func(e *journal.Event) { r.weigh(e, answer, marker) }, func(e *journal.Event) { r.trace(e, s, answer) })
	})
	var enough <-chan struct{}
	if m.Name != "" {
		enough = left
	}
	select {
	case <-enough:
	case <-m.done:
		if m.answer.Outcome == journal.Missed {
			r.obstacle = cmp.Or(r.obstacle, errors.New(m.answer.Text))
		}
	}
}

func (r *Run) send(ctx context.Context, m *move, request bare.Request) bare.Answer {
	limit := r.Timeout
	if m.Manner == journal.Raised || m.Manner == journal.Long || m.Manner == journal.Early {
		limit = cmp.Or(time.Duration(m.For), limit+time.Duration(m.Usual))
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	answer := m.session.Do(ctx, request)
	// The server may have been closing that connection just then, as some do after an error.
	if answer.Outcome == journal.Broken && (m.Do == journal.DoPing || m.Do == journal.DoList) && m.session.Streamable() && m.Manner != journal.Gzip {
		request.ID = bare.NextID()
		answer = m.session.Do(ctx, request)
	}
	if answer.Outcome == journal.TimedOut {
		r.halted.Store(true)
		r.overwhelmed.CompareAndSwap(false, m.Manner == journal.Raised)
	}
	if answer.OK() {
		m.session.answered.Store(request.ID, true)
	}
	return answer
}

// dress gives a request its manner, and says how.
func (r *Run) dress(m *move, request *bare.Request) (words string, err error) {
	s := m.session
	switch m.Manner {
	case journal.Forged, journal.Borrowed:
		if s.ID == "" {
			return "", ErrNoSessions
		}
		if m.Manner == journal.Forged {
			request.Header.Set(sessionHeader, lookalike(s.ID))
			return " with an id that it never issued", nil
		}
		if token := r.Token(m.User); token == "" || token == r.Token(s.user) {
			return "", errors.New("there are no tokens of two users")
		}
		request.Header.Set("Authorization", "Bearer "+r.Token(m.User))
		return fmt.Sprintf(" with the token of user %d and the session id of user %d", m.User, s.user), nil
	case journal.Gzip, journal.Identity:
		request.Header.Set("Accept-Encoding", string(m.Manner))
		return " with Accept-Encoding: " + string(m.Manner), nil
	}
	return "", nil
}

// lookalike keeps an id's form, which some servers check instead of keeping a list.
func lookalike(id string) string {
	if strings.HasSuffix(id, "2") {
		return id[:len(id)-1] + "3"
	}
	return id[:len(id)-1] + "2"
}

func (r *Run) describe(m *move, marker string) string {
	if m.Manner == journal.Unknown {
		return "a request for the method " + text.Line(m.method, 60)
	}
	args := strings.NewReplacer("{{id}}", marker, "{{fill}}", text.Count(m.Fill, "byte")+" of text").Replace(string(m.Args))
	if args == "{}" {
		args = ""
	}
	return text.Line(r.Scrub(m.method+" "+m.Tool+" "+args), 130)
}

func hash(content string) uint32 { return max(crc32.ChecksumIEEE([]byte(content)), 1) }

// weigh adds what the checks need of a result, which is the user's data and is not kept.
func (r *Run) weigh(e *journal.Event, answer bare.Answer, marker string) {
	e.Probe.Outside = answer.Outside
	if !answer.OK() {
		return
	}
	result := answer.Result.Raw
	e.Probe.Bytes = int64(len(result))
	if answer.Replayed {
		return
	}
	if marker != "" {
		e.Echo = Markers.Echo([]byte(result), e.Call)
		result = strings.ReplaceAll(result, marker, "")
	}
	e.Probe.Move.Reply = hash(result)
	if e.Probe.Move.Manner == journal.Large {
		e.Probe.Move.Repeats, e.Text = proofread(answer.Result)
		e.Probe.Move.Garbled = e.Text != ""
	}
	if e.Probe.Move.Manner == journal.Gzip {
		e.Text = answer.Header.Get("Content-Encoding")
	} else if e.Echo != 0 && e.Echo != e.Call {
		e.Text = text.Line(r.Scrub(result), 200)
	}
}

// trace adds what others know of a call that has succeeded.
func (r *Run) trace(e *journal.Event, s *session, answer bare.Answer) {
	const largest = 1 << 20
	call := e.Probe.Move
	if !answer.OK() || call.Tool == "" || answer.Replayed {
		return
	}
	if lasting := r.Revision != bare.Modern && (s.ID != "" || !s.Streamable()); lasting && r.Behind != nil {
		call.Behind = r.Behind(e.Call)
	}
	if r.Misfit != nil && call.Manner != journal.Large && call.Manner != journal.Raised && len(answer.Result.Raw) < largest {
		call.Misfit = text.Line(r.Scrub(r.Misfit(s.Revision, call.Tool, answer.Result)), 400)
	}
}

func (r *Run) notify(m *move) {
	ctx, stop := context.WithTimeout(r.ctx, r.Timeout)
	defer stop()
	m.method = m.Method
	r.begin(m, r.describe(m, ""))
	r.finish(m, m.session.Notify(ctx, m.Method, r.Request(m.Step, "").Params))
}

func (r *Run) tear(m *move) {
	if !m.session.Streamable() {
		r.skip(m, ErrNotHTTP)
		return
	}
	ctx, stop := context.WithTimeout(r.ctx, r.Timeout)
	defer stop()
	r.begin(m, "half of a POST's body, and a close of the connection")
	r.finish(m, m.session.Tear(ctx, bare.Request{Method: "tools/list"}))
}

// await gives a cancelled call, which may never be answered, only its usual time.
func (r *Run) await(m *move) {
	r.begin(m, "a wait for the reply")
	r.awaitMove(m.of)
	r.done(m)
	m.answer = m.of.answer
}

func (r *Run) awaitMove(m *move) {
	if m.cancelled {
		Watch(r.ctx, time.Until(m.began.Add(r.usualEnd(m))), m.done)
		m.hangUp()
	}
	<-m.done
}

// usualEnd is how long after its start a call would surely have been answered. Nobody waits out a long one that was given up.
func (r *Run) usualEnd(m *move) time.Duration {
	usual := time.Duration(m.Usual)
	return min(usual*5/4, r.Timeout) + r.Lag + min(Settle, usual+Settle/4)
}

// cancel tells the server, and goes on listening for the result.
func (r *Run) cancel(m *move) {
	if m.of.id == 0 || m.session.gone {
		r.skip(m, errors.New("only a request of an open session can be cancelled"))
		return
	}
	if r.Revision == bare.Modern && m.session.Streamable() {
		m.Do = journal.DoHangUp
		r.hangUp(m)
		return
	}
	ctx, stop := context.WithTimeout(r.ctx, r.Timeout)
	defer stop()
	m.of.cancelled = true
	r.begin(m, fmt.Sprintf("notifications/cancelled, %s into %s", text.Duration(time.Since(m.of.began)), m.of.method))
	r.finish(m, m.session.Notify(ctx, "notifications/cancelled", bare.Object{"requestId": m.session.WireID(m.of.id)}))
}

func (r *Run) hangUp(m *move) {
	r.begin(m, fmt.Sprintf("a close of the connection, %s into %s", text.Duration(time.Since(m.of.began)), cmp.Or(m.of.method, "the handshake")))
	m.of.hangUp()
	<-m.of.done
	r.done(m)
}
