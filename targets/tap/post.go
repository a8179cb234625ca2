package tap

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpquake/mcpquake/internal/mcpwire"
	"github.com/mcpquake/mcpquake/results/journal"
)

// request is an HTTP request, whichever codec read it. Its bytes are only borrowed.
type request struct {
	verb                                               string
	uri, session, authorization, revision, lastEventID []byte
	cookie, body                                       []byte
}

// post is one HTTP request and the JSON-RPC messages in it.
type post struct {
	link *link
	// gone is closed when the client stops waiting for this request.
	gone          <-chan struct{}
	verb          string
	authorization string
	base          journal.Event
	session       *session
	// resumesAfter is a GET's Last-Event-ID.
	resumesAfter string
	// last is true if the client asked for the connection to be closed after it.
	last bool
	// chunks is true if the client can read a chunked reply.
	chunks bool
	// replica is the one that answered, if a balancer of ours said so.
	replica atomic.Int32

	mu        sync.Mutex // guards the fields below; the goroutine that relays the reply reads them without it
	exchanges []*exchange
	// eventIDs and retry say how the reply's stream can be resumed.
	eventIDs []string
	retry    time.Duration
}

// answer is a reply of the tap's own.
type answer struct {
	status int
	header [][2]string
	body   string
}

func sessionNotFound(withBody bool) *answer {
	if !withBody {
		return &answer{status: http.StatusNotFound}
	}
	return &answer{http.StatusNotFound, [][2]string{{"Content-Type", "application/json"}},
		`{"jsonrpc":"2.0","id":null,"error":{"code":-32001,"message":"Session not found"}}`}
}

var unauthorized = &answer{status: http.StatusUnauthorized, header: [][2]string{{"WWW-Authenticate", `Bearer error="invalid_token"`}}}

// errorPage is what a load balancer sends.
func errorPage(status int) *answer {
	a := &answer{status, [][2]string{{"Content-Type", "text/html"}},
		fmt.Sprintf("<html><body><h1>%d %s</h1></body></html>", status, http.StatusText(status))}
	if status == http.StatusTooManyRequests {
		a.header = append(a.header, [2]string{"Retry-After", "1"})
	}
	return a
}

// admit records a request and applies the faults to it. It returns a post to
// forward, or an answer to give instead, or neither if the link has ended.
func (t *Tap) admit(l *link, gone <-chan struct{}, r request) (*post, *answer) {
	p := &post{link: l, gone: gone, verb: r.verb, authorization: string(r.authorization), resumesAfter: string(r.lastEventID)}
	p.base = journal.Event{Conn: l.number, Method: r.verb, Text: string(r.revision), Cookie: len(r.cookie) > 0}
	refused := false
	if scheme, token, _ := strings.Cut(p.authorization, " "); strings.EqualFold(scheme, "Bearer") {
		if t.opts.Identify != nil {
			p.base.User, p.base.Grant, refused = t.opts.Identify(token)
		}
		if t.opts.Bearer != nil {
			p.base.Bearer = t.opts.Bearer(token)
		}
	}
	if p.session = t.sessionOf(r); p.session != nil {
		p.base.Session = p.session.number
	}
	mcpwire.Messages(r.body, func(message []byte) { p.exchanges = append(p.exchanges, t.begin(p.base, message)) })
	if len(p.exchanges) == 0 {
		p.exchanges = append(p.exchanges, t.begin(p.base, nil))
	}
	if !l.adopt(p) {
		p.conclude(journal.Rejected, 0, "the connection had ended")
		return nil, nil
	}
	if p.session != nil && p.session.lost.Load() && r.verb == http.MethodPost {
		linger(p.session.gathered(t.gather.Load().window), gone)
	}
	if t.swallowed(p) {
		return nil, nil
	}
	if a, outcome := t.screen(p, refused); a != nil {
		p.conclude(outcome, a.status, journal.Injected)
		l.release(p)
		return nil, a
	}
	if p.session != nil && p.session.multiplexed {
		for _, x := range p.exchanges {
			x.posting.Store(true)
			p.session.track(x)
		}
	}
	return p, nil
}

func (t *Tap) sessionOf(r request) *session {
	if len(r.session) == 0 {
		if r.verb != http.MethodPost {
			return nil
		}
		return t.sessions.find(r.uri)
	}
	if s := t.sessions.find(r.session); s != nil {
		return s
	}
	// The tap never saw this id issued, or has let go of it.
	s := &session{id: string(r.session)}
	s.lost.Store(true)
	return t.sessions.add(s)
}

func (t *Tap) screen(p *post, refused bool) (*answer, journal.Outcome) {
	// A DELETE goes through on an old token, so that a fault leaves no session behind in the server.
	if refused && p.verb != http.MethodDelete {
		for _, tr := range *t.traps.Load() {
			if tr.counts401 {
				tr.hit()
			}
		}
		return unauthorized, journal.Unauthorized
	}
	if p.session != nil {
		if a := p.session.refusal.Load(); a != nil {
			return a, journal.Stale
		}
	}
	if status := t.refusal(p.exchanges[0]); status == emptyStream.status {
		return emptyStream, journal.OK
	} else if status != 0 {
		return errorPage(status), journal.Rejected
	}
	return nil, ""
}

// conclude ends each message of the post that has no reply yet.
func (p *post) conclude(outcome journal.Outcome, status int, text string) {
	_, retry := p.suspend()
	for _, x := range p.exchanges {
		x.endWith(journal.Event{Outcome: outcome, Status: status, Text: text, N: int64(retry), Replica: int(p.replica.Load())})
		if p.session != nil && p.session.multiplexed {
			p.session.stopAwaiting(x)
		}
	}
}
