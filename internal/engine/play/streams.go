package play

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/internal/engine/bare"
	"github.com/mcpquake/mcpquake/results/journal"
)

const (
	// ReopenWithin is how long a server gets to notice that a stream was dropped.
	ReopenWithin = 5 * time.Second
	// headersWithin is how long a stream gets to begin, and greeting is the time in which what it sends came with its headers.
	headersWithin, greeting = 2 * time.Second, 900 * time.Millisecond
	// atOnce is how soon a stream ends that never began. One that stays open for three times as long has lasted.
	atOnce = Settle / 4
	// mostOverheard bounds a history's events about what came unasked.
	mostOverheard = 50
)

// Why a step on a stream cannot be played.
var (
	ErrNotHTTP    = errors.New("this is about streamable HTTP")
	ErrNoEventIDs = errors.New("its streams have no event ids to resume from")
	ErrNoStream   = errors.New("the server gave no stream to listen on")
)

// Stream asks for a stream, which lasts until the history ends. It is nil if none began.
func (r *Run) Stream(c *Client, lastEvent string) (*bare.Stream, bare.Answer) {
	stream, answer, _ := r.stream(c, lastEvent, 0)
	return stream, answer
}

func (r *Run) stream(c *Client, lastEvent string, patience time.Duration) (*bare.Stream, bare.Answer, func()) {
	ctx, hangUp := context.WithCancel(r.ctx)
	overdue := time.AfterFunc(max(headersWithin, patience), hangUp)
	defer overdue.Stop()
	ask := func() (*bare.Stream, bare.Answer) { return c.Listen(ctx, lastEvent) }
	if r.Revision == bare.Modern {
		ask = func() (*bare.Stream, bare.Answer) { return c.Subscribe(ctx, bare.Object{"toolsListChanged": true}) }
	}
	stream, answer := ask()
	if stream == nil && answer.OK() {
		answer.Outcome, answer.Text = journal.Lost, "Content-Type: "+cmp.Or(answer.Header.Get("Content-Type"), "none")+"; "+answer.Text
	}
	return stream, answer, hangUp
}

// listen asks again and again for a stream in place of one that was dropped, as a client does.
func (r *Run) listen(m *move) {
	s := m.session
	if !s.Streamable() && r.Revision != bare.Modern {
		r.skip(m, ErrNotHTTP)
		return
	}
	s.spoiled, m.method = true, "GET"
	words := "GET with Accept: text/event-stream"
	if r.Revision == bare.Modern {
		m.method, words = "subscriptions/listen", "subscriptions/listen"
	}
	r.begin(m, words)
	if !s.Streamable() {
		r.subscribe(m)
		return
	}
	answer := r.attend(m)
	for wait := 10 * time.Millisecond; m.heard == nil && s.dropped && !s.over && time.Since(m.began) < ReopenWithin && r.ctx.Err() == nil; wait = min(2*wait, Settle) {
		Pause(r.ctx, wait)
		answer = r.attend(m)
	}
	s.dropped, s.lasted, answer.Took = false, false, time.Since(m.began)
	if m.heard == nil {
		r.obstacle = cmp.Or(r.obstacle, ErrNoStream)
		r.finish(m, answer)
		return
	}
	r.finish(m, answer, func(e *journal.Event) {
		e.Text = answer.Header.Get("X-Accel-Buffering")
		if via := strings.ToLower(answer.Header.Get("Server")); strings.Contains(via, "nginx") || strings.Contains(via, "openresty") {
			e.N = journal.ThroughNginx
		}
	})
}

// subscribe is listen on stdio: a request that stays open among the others, and is not waited for.
func (r *Run) subscribe(m *move) {
	c, left := m.session.Client, make(chan struct{})
	written := sync.OnceFunc(func() { close(left) })
	r.Go(func() {
		defer written()
		c.Do(r.ctx, bare.Request{Method: m.method, Params: bare.Object{"notifications": bare.Object{"toolsListChanged": true}}, Written: written})
	})
	Watch(r.ctx, r.Timeout, left)
	r.finish(m, bare.Answer{Outcome: journal.Cancelled})
}

// attend asks once. Where streams are known to last, one that ends at once is a refusal whose headers had already left.
func (r *Run) attend(m *move) bare.Answer {
	stream, answer, hangUp := r.stream(m.session.Client, "", time.Duration(m.For))
	m.hangUp = hangUp
	if stream == nil {
		return answer
	}
	r.follow(m, stream)
	if !m.session.lasted {
		return answer
	}
	if _, ended := Watch(r.ctx, atOnce, m.closed); ended {
		m.heard, answer.Outcome, answer.Text = nil, journal.Lost, "an event stream that ended at once, where the one before had stayed open"
	}
	return answer
}

func (r *Run) follow(m *move, stream *bare.Stream) {
	began := time.Now()
	heard, closed := make(chan journal.Outcome, 1), make(chan journal.Outcome, 1)
	m.heard, m.closed, m.flowing = heard, closed, began
	tell := func(outcome journal.Outcome) {
		select {
		case heard <- outcome:
		default:
		}
	}
	stream.Line = func() {
		if time.Since(began) > greeting {
			tell(journal.OK)
		}
	}
	r.Go(func() {
		how := journal.Lost
		if stream.Each(func(message gjson.Result) { r.overhear(m.session, m, message) }) != nil {
			how = journal.Broken
		}
		tell(how)
		closed <- how
		close(closed)
	})
}

// hear waits until a stream has shown a sign of life or has ended, or is For old. A Long step waits only for its end.
func (r *Run) hear(m *move) {
	if m.of.heard == nil {
		r.skip(m, ErrNoStream)
		return
	}
	r.begin(m, "nothing more, with that stream open")
	sign := m.of.heard
	if m.Manner == journal.Long {
		sign = m.of.closed
	}
	outcome, came := Watch(r.ctx, max(time.Until(m.of.began.Add(time.Duration(m.For))), time.Millisecond), sign)
	if !came {
		outcome = journal.TimedOut
	}
	r.finish(m, bare.Answer{Outcome: outcome, Took: time.Since(m.of.began)})
}

func (r *Run) drop(m *move) {
	if m.of.heard == nil {
		r.skip(m, ErrNoStream)
		return
	}
	r.begin(m, "a drop of the stream")
	select {
	case <-m.of.closed:
	default:
		m.session.lasted = time.Since(m.of.flowing) > 3*atOnce
	}
	m.of.hangUp()
	m.session.dropped = true
	r.done(m)
}

func (r *Run) stall(m *move) {
	if m.session.Streamable() {
		r.skip(m, errors.New("this is about stdio and HTTP+SSE"))
		return
	}
	r.begin(m, "a pause of "+text.Duration(time.Duration(m.For))+" in reading replies")
	m.session.Stall(time.Duration(m.For))
	r.done(m)
}

// resume asks for what followed the first event of a call's stream, and reads until the result or its usual time.
func (r *Run) resume(m *move) {
	if !m.of.over() || m.of.answer.FirstEvent == "" || r.Revision == bare.Modern || m.session.gone {
		r.skip(m, ErrNoEventIDs)
		return
	}
	m.session.spoiled, m.session.dropped = true, true
	m.id, m.call, m.method, m.question, m.Tool = m.of.id, m.of.call, "GET", m.of.question, m.of.Tool
	r.begin(m, "GET with the Last-Event-ID of an earlier call's stream")
	stream, answer, hangUp := r.stream(m.session.Client, m.of.answer.FirstEvent, 0)
	defer hangUp()
	if stream != nil {
		answer.Outcome = journal.Cancelled
		overdue := time.AfterFunc(max(time.Until(m.of.began.Add(r.usualEnd(m.of))), Settle/2), hangUp)
		defer overdue.Stop()
		_ = stream.Each(func(message gjson.Result) { // we hang up on it
			if result := message.Get("result"); result.Exists() && message.Get("id").Int() == m.id {
				answer.Outcome, answer.Result, answer.Took = journal.OK, result, time.Since(m.began)
			}
			r.overhear(m.session, m, message)
		})
	}
	r.finish(m, answer, func(e *journal.Event) { r.weigh(e, answer, Marker(m.call)) })
}

// hear takes what comes on the one stream that all of a session's replies share.
func (s *session) hear(message gjson.Result) {
	if r := s.run.Load(); r != nil {
		r.overhear(s, nil, message)
	}
}

// overhear records a message that belongs elsewhere than on the stream of m, or of the whole session if m is nil.
func (r *Run) overhear(s *session, m *move, message gjson.Result) {
	method, id := message.Get("method").Str, message.Get("id").Int()
	e := journal.Event{Kind: journal.Misplaced, Outcome: journal.OK, Probe: &journal.Probe{History: r.Number, Step: journal.Stray}}
	result := message.Get("result")
	e.Echo = Markers.Find([]byte(cmp.Or(message.Get("params.progressToken").Str, result.Raw)))
	var caller *move
	if found, known := r.callers.Load(e.Echo); known {
		caller = found.(*move)
	}
	foreign := caller != nil && caller.session != s
	_, again := s.answered.Load(id)
	switch {
	case method == "notifications/tools/list_changed":
		e = journal.Event{Kind: journal.Notified, Method: method, Probe: &journal.Probe{History: r.Number, Move: &journal.Move{On: s.name}}}
	case method != "" && foreign:
		e.Text = text.Line(method, 40) + " for a call of another session"
	case method != "" && caller != nil && m != nil && m.call != 0 && m.call != caller.call:
		e.Text, e.Probe.Step = text.Line(method, 40)+" for another call of the same session", journal.Sibling
	case !result.Exists(), m != nil && id == m.id, m == nil && !again:
		return
	case m == nil:
		e.Text, e.Probe.Step = "a second result for one request", journal.Sibling
	case m.Do == journal.DoListen && r.Revision == bare.Modern && !foreign:
		// A subscription ends with a result.
		return
	case m.Do == journal.DoListen && !foreign:
		e.Text, e.Probe.Step = "the result of a request", journal.Sibling
	default:
		e.Text = "the result of another request, with id " + text.Line(message.Get("id").Raw, 20)
	}
	e.Probe.Sent = "requests on one session"
	if m != nil {
		e.Probe.Sent = m.words
	}
	if r.ctx.Err() == nil && r.overheard.Add(1) <= mostOverheard {
		r.Record(e)
	}
}
