package tap

import (
	"bufio"
	"bytes"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/mcpquake/mcpquake/internal/mcpwire"
	"github.com/mcpquake/mcpquake/results/journal"
)

// lateEnd is how long after its last answer a reply's stream counts as left open.
const lateEnd = 100 * time.Millisecond

// stream is an event stream on its way to the client.
type stream struct {
	tap      *Tap
	post     *post
	response response
	// session is set once an endpoint event shows that this is HTTP+SSE.
	session *session
	held    sync.WaitGroup
	// answered is when a POST's last request got its reply; late then waits for the stream to end.
	answered time.Time
	late     *time.Timer

	mu  sync.Mutex // guards out
	out sink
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
	p.resume()

	s := &stream{tap: t, post: p, response: r, out: out}
	defer s.held.Wait()
	out.openStream()
	scratch.Reset()
	scratch.Grow(1024)
	events := bufio.NewScanner(s)
	events.Buffer(scratch.AvailableBuffer(), largest)
	events.Split(new(mcpwire.Splitter).Split)
	for events.Scan() {
		if !s.pass(events.Bytes()) {
			return s.end(errAbandoned)
		}
	}
	return s.end(events.Err())
}

// end records what the end of the stream means, and returns err.
func (s *stream) end(err error) error {
	if s.late != nil && s.late.Stop() {
		s.held.Done()
		if errors.Is(err, errAbandoned) {
			s.leftOpen(journal.HungUp)
		}
	}
	if err != nil {
		// What the upstream sent before it broke off is the client's.
		s.send(nil, true)
	}
	if s.session != nil {
		// Whichever way it ended, the session is over; held replies go with it.
		s.tap.endSession(s.session, endedAs(err))
	}
	if err == nil {
		s.post.finish(s.response.status, false)
	}
	return err
}

func (s *stream) leftOpen(outcome journal.Outcome) {
	e := s.post.exchanges[0].event
	e.Kind, e.Outcome, e.N = journal.LeftOpen, outcome, int64(time.Since(s.answered))
	s.tap.opts.Record(e)
}

// Read flushes only when about to wait for the upstream, so that what came
// together, such as a result and the end of its stream, leaves together.
func (s *stream) Read(p []byte) (int, error) {
	if s.late == nil && !s.answered.IsZero() {
		s.held.Add(1)
		s.late = time.AfterFunc(lateEnd, func() {
			defer s.held.Done()
			s.leftOpen("")
		})
	}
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

func (s *stream) send(raw []byte, flush bool) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(raw) > 0 {
		s.out.event(raw)
	}
	return !flush || s.out.flush() == nil
}

func (s *stream) pass(raw []byte) bool {
	p, e := s.post, mcpwire.ParseEvent(raw)
	switch {
	case e.Name == "endpoint" && p.verb == http.MethodGet:
		raw = s.openSession(e.Data)
	case !e.IsMessage():
		e.Data = nil
	case s.session != nil:
		s.tap.demultiplex(s.session, p.link, &s.held, e.Data, raw, s.send)
		return true
	case p.owes() && (mcpwire.IsBatch(e.Data) || replyID(e.Data) != ""):
		if hold := p.detention(inStream, false); hold != nil && (!s.send(nil, true) || !hold()) {
			return false
		}
		mcpwire.Messages(e.Data, func(message []byte) { s.tap.settle(p, s.response, message) })
		if p.verb == http.MethodPost && !p.owes() {
			s.answered = time.Now()
		}
	}
	s.tap.overhear(e.Data)
	if p.owes() {
		p.note(e)
	}
	return s.send(raw, false)
}

// owes reports whether a request of the post still waits for its reply.
func (p *post) owes() bool { return slices.ContainsFunc(p.exchanges, (*exchange).owed) }

// openSession returns the endpoint event with its origin removed, so that posts come to the tap too.
func (s *stream) openSession(endpoint []byte) []byte {
	uri := string(endpoint)
	if base, err := url.Parse(s.tap.address); err == nil {
		if target, err := base.Parse(uri); err == nil {
			uri = target.RequestURI()
		}
	}
	s.session = s.tap.sessions.add(&session{id: uri, owner: s.post.base, replica: s.response.replica, multiplexed: true})
	opened := s.post.base
	opened.Kind, opened.Session, opened.Replica = journal.SessionOpened, s.session.number, s.session.replica
	s.tap.opts.Record(opened)
	s.post.link.carry(s.session)
	return []byte("event: endpoint\ndata: " + uri + "\n\n")
}
