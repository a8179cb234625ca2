package tap

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/mcpquake/mcpquake/internal/mcpwire"
	"github.com/mcpquake/mcpquake/results/journal"
)

// largest bounds one message. It is above the pool's own limit, so the pool is the one to refuse.
const largest = 1 << 30

var errAbandoned = errors.New("the client is gone")

// response is the head of an upstream's reply, whichever codec read it.
type response struct {
	status  int
	session string
	replica int
	stream  bool
	body    io.Reader
}

func replicaOf(header []byte) int {
	if len(header) == 0 {
		return 0
	}
	n, _ := strconv.Atoi(string(header))
	return n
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
	p.replica.Store(int32(r.replica))
	var err error
	if r.stream && r.status == http.StatusOK {
		err = t.relayStream(p, r, out, scratch)
	} else {
		err = t.relayWhole(p, r, out, scratch)
	}
	if err != nil {
		// Over HTTP/2 one stream can break while its neighbours go on.
		if _, alone := out.(http2Sink); !alone && endedAs(err) == journal.Lost {
			p.link.end(journal.Lost)
		}
		p.conclude(endedAs(err), 0, "")
	}
	return err
}

func endedAs(err error) journal.Outcome {
	if errors.Is(err, errAbandoned) {
		return journal.HungUp
	}
	return journal.Lost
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
		t.overhear(body.Bytes())
		mcpwire.Messages(body.Bytes(), func(message []byte) { t.settle(p, r, message) })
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
	x := p.exchanges[0]
	if p.verb == http.MethodGet && at == inStream {
		x = p.exchanges[len(p.exchanges)-1] // the request that it resumes
	}
	return p.link.tap.detention(x, at, p.link, p.gone)
}

var aboutSession = regexp.MustCompile(`(?i)\bsessions?(\b|_?id\b)|server not initialized`)

// refusedAs classifies an HTTP error. Some servers answer a lost session with 400, but so may
// a tool that has run: a call's 400 means the session only if that is known to be lost.
func (t *Tap) refusedAs(p *post, status int, words string) journal.Outcome {
	switch {
	case status == http.StatusUnauthorized:
		return journal.Unauthorized
	case status/100 == 3:
		return journal.Rejected
	case p.session == nil:
		return journal.Errored
	case status == http.StatusBadRequest && aboutSession.MatchString(words) && (p.session.lost.Load() || !p.runsUserCode()):
		p.session.lost.Store(true)
	case status != http.StatusNotFound:
		return journal.Errored
	}
	t.dropped.Add(1)
	return journal.Stale
}

func (p *post) runsUserCode() bool {
	return slices.ContainsFunc(p.exchanges, func(x *exchange) bool {
		return x.event.Method == "tools/call" || x.event.Method == "resources/read" || x.event.Method == "prompts/get"
	})
}

// settle ends the request that message answers, if it is one of the post's.
func (t *Tap) settle(p *post, r response, message []byte) {
	id := replyID(message)
	for _, x := range p.exchanges {
		// A server that could not read a request's id answers with a null one.
		if !x.owed() || x.id != id && id != "null" {
			continue
		}
		reply := x.read(message)
		reply.Status, reply.Replica = r.status, r.replica
		if x.event.Method == initialize && r.session != "" && reply.Outcome == journal.OK {
			reply.Session = t.sessions.add(&session{id: r.session, owner: p.base, replica: r.replica, authorization: p.authorization}).number
		}
		x.endWith(reply)
	}
}

// finish ends what a complete 2xx reply left open: notifications are accepted,
// and requests are lost unless they are to be answered elsewhere.
func (p *post) finish(status int, answeredElsewhere bool) {
	lost := journal.Event{Outcome: journal.Lost, Status: status, Text: "the reply ended without a result"}
	if resumable, retry := p.suspend(); resumable {
		lost.Text, lost.N = journal.Resumable, int64(retry)
	}
	for _, x := range p.exchanges {
		x.posting.Store(false)
		if x.id == "" {
			x.end(journal.OK, status, "")
		} else if !answeredElsewhere || p.session.ended() {
			x.endWith(lost)
		}
	}
}

// unzipped inflates a body, which it does not touch until it is read: a stream's headers may come long before.
type unzipped struct {
	from io.Reader
	zip  *gzip.Reader
}

func (u *unzipped) Read(p []byte) (n int, err error) {
	if u.zip == nil {
		if u.zip, err = gzip.NewReader(u.from); err != nil {
			return 0, err
		}
	}
	return u.zip.Read(p)
}

// readable narrows an Accept-Encoding to what the tap can read.
func readable(accepted string) string {
	for coding := range strings.SplitSeq(accepted, ",") {
		if coding = strings.TrimSpace(coding); strings.HasPrefix(coding, "gzip") {
			return coding
		}
	}
	return "identity"
}
