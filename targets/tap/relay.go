package tap

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"

	"github.com/mcpquake/mcpquake/results/journal"
)

// largest bounds one message. It is above the pool's own limit, so the pool is the one to refuse.
const largest = 1 << 30

var errAbandoned = errors.New("the client is gone")

// response is the head of an upstream's reply, whichever codec read it.
type response struct {
	status  int
	session string
	stream  bool
	body    io.Reader
}

// sink writes a reply to the client. Nothing leaves before flush.
type sink interface {
	whole(body []byte)
	openStream()
	event(raw []byte)
	flush() error
}

// relay passes a reply on, and records what it means just before the client can see it.
func (t *Tap) relay(p *post, r response, out sink, scratch *bytes.Buffer) error {
	defer p.link.release(p)
	var err error
	if r.stream && r.status == http.StatusOK {
		err = t.relayStream(p, r, out, scratch)
	} else {
		err = t.relayWhole(p, r, out, scratch)
	}
	switch {
	case errors.Is(err, errAbandoned):
		p.conclude(journal.HungUp, 0, "")
	case err != nil:
		p.link.end(journal.Lost)
	}
	return err
}

func (t *Tap) relayWhole(p *post, r response, out sink, body *bytes.Buffer) error {
	body.Reset()
	if _, err := body.ReadFrom(io.LimitReader(r.body, largest)); err != nil {
		return err
	}
	// On HTTP+SSE a POST is only accepted here; its reply is held, if at all, on the stream.
	accepted := r.status/100 == 2 && p.session != nil && p.session.multiplexed
	if hold := p.detention(beforeReply, accepted); hold != nil && !hold() {
		return errAbandoned
	}
	if r.status/100 == 2 {
		messages(body.Bytes(), func(message []byte) { t.settle(p, r, message) })
		p.finish(r.status, accepted)
	} else {
		words := complaint(body.Bytes())
		p.conclude(t.refusedAs(p, r.status, words), r.status, words)
	}
	if p.verb == http.MethodDelete && p.session != nil && r.status/100 == 2 {
		t.sessions.remove(p.session)
	}
	out.whole(body.Bytes())
	return nil
}

func (p *post) detention(at moment, exempt bool) func() bool {
	if exempt {
		return nil
	}
	return p.link.tap.detention(p.exchanges[0], at, p.link, p.gone)
}

// refusedAs classifies an HTTP error.
func (t *Tap) refusedAs(p *post, status int, words string) journal.Outcome {
	words = strings.ToLower(words)
	aboutSession := strings.Contains(words, "session") || strings.Contains(words, "server not initialized")
	switch {
	case status == http.StatusUnauthorized:
		return journal.Unauthorized
	case status/100 == 3:
		return journal.Rejected
	case p.session != nil && (status == http.StatusNotFound || status == http.StatusBadRequest && aboutSession):
		t.dropped.Add(1)
		return journal.Stale
	}
	return journal.Errored
}

// settle ends the request that message answers, if it is one of the post's.
func (t *Tap) settle(p *post, r response, message []byte) {
	id := replyID(message)
	for _, x := range p.exchanges {
		// A server that could not read a request's id answers with a null one.
		if x.id == "" || x.id != id && id != "null" || x.ended.Load() {
			continue
		}
		reply := x.read(message)
		reply.Status = r.status
		if x.event.Method == initialize && r.session != "" && reply.Outcome == journal.OK {
			reply.Session = t.sessions.add(&session{id: r.session, owner: p.base, authorization: p.authorization}).number
		}
		x.endWith(reply)
	}
}

// finish ends what a complete 2xx reply left open: notifications are accepted,
// and requests are lost unless they are to be answered elsewhere.
func (p *post) finish(status int, answeredElsewhere bool) {
	for _, x := range p.exchanges {
		x.posting.Store(false)
		if x.id == "" {
			x.end(journal.OK, status, "")
		} else if !answeredElsewhere || p.session.ended() {
			x.end(journal.Lost, status, "the reply ended without a result")
		}
	}
}

func (t *Tap) relayStream(p *post, r response, out sink, scratch *bytes.Buffer) error {
	if hold := p.detention(beforeStream, false); hold != nil && !hold() {
		return errAbandoned
	}
	p.link.streams.Add(1)
	defer p.link.streams.Add(-1)
	opened := p.exchanges[0].event
	opened.Kind = journal.StreamOpened
	t.opts.Record(opened)

	s := &stream{tap: t, post: p, response: r, out: out}
	defer s.held.Wait()
	out.openStream()
	scratch.Reset()
	scratch.Grow(1024)
	events := bufio.NewScanner(s)
	events.Buffer(scratch.AvailableBuffer(), largest)
	events.Split(splitEvents)
	for events.Scan() {
		if !s.pass(events.Bytes()) {
			return errAbandoned
		}
	}
	if s.session != nil {
		// Whichever way it ended, the session is over; held replies go with it.
		p.link.end(s.endedAs(events.Err()))
	}
	if events.Err() == nil {
		if s.primed && p.exchanges[0].id != "" {
			p.conclude(journal.Lost, r.status, journal.Resumable)
		}
		p.finish(r.status, false)
	}
	return events.Err()
}

// stream is an event stream on its way to the client.
type stream struct {
	tap      *Tap
	post     *post
	response response
	// session is set once an endpoint event shows that this is HTTP+SSE.
	session *session
	held    sync.WaitGroup
	// primed is true once an event has had an id, from which the stream can be resumed.
	primed bool

	mu  sync.Mutex // guards out
	out sink
}

// Read flushes only when about to wait for the upstream, so that what came
// together, such as a result and the end of its stream, leaves together.
func (s *stream) Read(p []byte) (int, error) {
	if !s.send(nil, true) {
		return 0, errAbandoned
	}
	n, err := s.response.body.Read(p)
	select {
	case <-s.post.gone:
		return 0, errAbandoned
	default:
		return n, err
	}
}

func (s *stream) endedAs(err error) journal.Outcome {
	if errors.Is(err, errAbandoned) {
		return journal.HungUp
	}
	return journal.Lost
}

func (s *stream) send(raw []byte, flush bool) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(raw) > 0 {
		s.out.event(raw)
	}
	return !flush || s.out.flush() == nil
}

func (s *stream) pass(raw []byte) bool {
	s.primed = s.primed || bytes.HasPrefix(raw, []byte("id:")) || bytes.Contains(raw, []byte("\nid:"))
	name, data := parseEvent(raw)
	switch {
	case name == "endpoint" && s.post.verb == http.MethodGet:
		raw = s.openSession(data)
	case s.session != nil:
		s.tap.demultiplex(s.session, s.post.link, &s.held, data, raw, s.send)
		return true
	case s.post.verb == http.MethodPost && len(data) > 0 && (data[0] == '[' || replyID(data) != ""):
		if hold := s.post.detention(inStream, false); hold != nil && (!s.send(nil, true) || !hold()) {
			return false
		}
		messages(data, func(message []byte) { s.tap.settle(s.post, s.response, message) })
	}
	return s.send(raw, false)
}

// openSession returns the endpoint event with its origin removed, so that posts come to the tap too.
func (s *stream) openSession(endpoint []byte) []byte {
	uri := string(endpoint)
	if base, err := url.Parse(s.tap.address); err == nil {
		if target, err := base.Parse(uri); err == nil {
			uri = target.RequestURI()
		}
	}
	s.session = s.tap.sessions.add(&session{id: uri, owner: s.post.base, multiplexed: true})
	opened := s.post.base
	opened.Kind, opened.Session = journal.SessionOpened, s.session.number
	s.tap.opts.Record(opened)
	s.post.link.carry(s.session)
	return []byte("event: endpoint\ndata: " + uri + "\n\n")
}
