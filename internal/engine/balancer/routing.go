package balancer

import (
	"bufio"
	"bytes"
	"cmp"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/mcpquake/mcpquake/internal/mcpwire"
	"github.com/mcpquake/mcpquake/results/journal"
)

const (
	sessionHeader = mcpwire.SessionHeader
	cookieName    = "mcpquake-replica"
)

func sessionOf(r *http.Request) string {
	return cmp.Or(r.Header.Get(sessionHeader), r.URL.RequestURI())
}

func cookieOf(r *http.Request) string {
	if cookie, err := r.Cookie(cookieName); err == nil {
		return cookie.Value
	}
	return ""
}

// choose returns the backend that the request sticks to, or else the next in turn, or nil if all have refused.
func (b *Balancer) choose(r *http.Request, continues bool, refused []*Backend) *Backend {
	session, cookie := sessionOf(r), cookieOf(r)
	b.mu.Lock()
	defer b.mu.Unlock()
	up := slices.DeleteFunc(slices.Clone(b.rotation), func(to *Backend) bool { return slices.Contains(refused, to) })
	if len(up) == 0 {
		return nil
	}
	i := slices.IndexFunc(up, func(to *Backend) bool {
		_, holds := to.sessions[session]
		return holds || b.opts.Policy == journal.ByCookie && to.cookie == cookie
	})
	// With no other traffic a call's next round would always go elsewhere, and there would be nothing to compare it with.
	if i < 0 && continues {
		b.rounds++
		if b.rounds%4 == 0 {
			i = slices.Index(up, b.latest)
		}
	}
	if i < 0 {
		i = b.turn % len(up)
		b.turn++
	}
	b.latest = up[i]
	b.latest.unanswered.Add(1)
	return b.latest
}

// stick learns from a reply where the client's next requests belong.
func (b *Balancer) stick(to *Backend, r *http.Request, reply *http.Response) {
	if b.opts.Policy == journal.ByCookie && cookieOf(r) != to.cookie {
		reply.Header.Add("Set-Cookie", cookieName+"="+to.cookie+"; Path=/")
	}
	issued := reply.Header.Get(sessionHeader)
	if b.opts.SSE && r.Method == http.MethodGet && reply.StatusCode == http.StatusOK {
		issued = b.endpointOf(to, r, reply)
	}
	switch {
	case b.opts.Policy != journal.BySession:
	case reply.StatusCode == http.StatusNotFound || r.Method == http.MethodDelete && reply.StatusCode/100 == 2:
		b.forget(to, sessionOf(r))
	case issued != "" && reply.StatusCode/100 == 2:
		b.mu.Lock()
		defer b.mu.Unlock()
		to.sessions[issued] = struct{}{}
	}
}

func (b *Balancer) forget(from *Backend, session string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(from.sessions, session)
}

// endpointOf reads a stream up to its first data, which is where to post, and points that at the balancer.
func (b *Balancer) endpointOf(to *Backend, r *http.Request, reply *http.Response) (uri string) {
	body, head := reply.Body, new(bytes.Buffer)
	events := bufio.NewScanner(io.TeeReader(body, head))
	events.Split(new(mcpwire.Splitter).Split)
	var first string
	for first == "" && events.Scan() {
		first = string(mcpwire.ParseEvent(events.Bytes()).Data)
	}
	read := head.String()
	if target, err := url.Parse(strings.TrimSpace(first)); first != "" && err == nil {
		uri = r.URL.ResolveReference(target).RequestURI()
		read = strings.Replace(read, first, uri, 1)
	}
	reply.Body = closing{io.MultiReader(strings.NewReader(read), body), body, func() { b.forget(to, uri) }}
	return uri
}

// closing is a body that says when it is closed.
type closing struct {
	io.Reader
	body   io.Closer
	closed func()
}

func (c closing) Close() error {
	c.closed()
	return c.body.Close()
}
