package tap

import (
	"bytes"
	"context"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"sync"

	"github.com/mcpquake/mcpquake/results/journal"
)

// streamLimit is high so that the upstream's limit, not the tap's, is the one that is felt.
const streamLimit = 100_000

// serveHTTP2 has done TLS on both halves already, so net/http takes each for plain HTTP/2.
func (p *proxy) serveHTTP2(l *link, client, server net.Conn) {
	var plain http.Protocols
	plain.SetUnencryptedHTTP2(true)
	transport := http.Transport{Protocols: &plain, DisableCompression: true, HTTP2: &http.HTTP2Config{StrictMaxConcurrentRequests: true},
		DialContext: func(context.Context, string, string) (net.Conn, error) {
			return &watchedConn{server, func() { l.end(journal.Lost) }}, nil
		}}
	back, err := transport.NewClientConn(context.Background(), "http", server.RemoteAddr().String())
	if err != nil {
		l.end(journal.Lost)
		return
	}
	defer back.Close()
	// Serve does not wait for its handlers.
	var handlers sync.RWMutex
	defer handlers.Lock()
	front := http.Server{Protocols: &plain, HTTP2: &http.HTTP2Config{MaxConcurrentStreams: streamLimit}, ErrorLog: log.New(io.Discard, "", 0),
		ConnState: func(_ net.Conn, state http.ConnState) {
			if state == http.StateClosed {
				l.end(journal.HungUp)
			}
		},
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if handlers.TryRLock() {
				defer handlers.RUnlock()
				p.forwardStream(l, back, w, r)
			}
		})}
	_ = front.Serve(&loneListener{conn: &watchedConn{client, func() { l.end(journal.HungUp) }}, address: client.LocalAddr(), gone: l.gone})
}

// loneListener gives out one connection, and ends when that has.
type loneListener struct {
	conn    net.Conn
	address net.Addr
	gone    <-chan struct{}
}

func (l *loneListener) Accept() (net.Conn, error) {
	if conn := l.conn; conn != nil {
		l.conn = nil
		return conn, nil
	}
	<-l.gone
	return nil, net.ErrClosed
}

func (l *loneListener) Addr() net.Addr { return l.address }
func (l *loneListener) Close() error   { return nil }

// watchedConn reports a failed read, which is how an idle connection's end is seen.
type watchedConn struct {
	net.Conn
	broken func()
}

func (c *watchedConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if err != nil {
		c.broken()
	}
	return n, err
}

func (p *proxy) forwardStream(l *link, back *http.ClientConn, w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(io.LimitReader(r.Body, largest))
	if err != nil {
		return
	}
	field := func(name string) []byte { return []byte(r.Header.Get(name)) }
	forward, own := p.admit(l, r.Context().Done(), request{r.Method, []byte(r.RequestURI), field(sessionHeader),
		field("Authorization"), field(versionHeader), body})
	if own != nil {
		for _, field := range own.header {
			w.Header().Set(field[0], field[1])
		}
		w.WriteHeader(own.status)
		_, _ = io.WriteString(w, own.body)
	}
	if forward == nil {
		return
	}

	out := r.Clone(r.Context())
	out.URL.Scheme, out.URL.Host, out.Host, out.RequestURI = "https", p.upstream.URL.Host, p.upstream.Host, ""
	out.Body, out.ContentLength = http.NoBody, int64(len(body))
	if len(body) > 0 {
		out.Body = io.NopCloser(bytes.NewReader(body))
	}
	out.Header.Del("Accept-Encoding")
	reply, err := back.RoundTrip(out)
	if err != nil {
		if r.Context().Err() == nil {
			l.end(journal.Lost)
		}
		forward.conclude(journal.HungUp, 0, "")
		l.release(forward)
		return
	}
	defer reply.Body.Close()
	maps.Copy(w.Header(), reply.Header)
	if location := reply.Header.Get("Location"); location != "" {
		w.Header().Set("Location", p.relocate(location))
	}
	head := response{reply.StatusCode, reply.Header.Get(sessionHeader), isEventStream(reply.Header.Get("Content-Type")),
		abandonable{reply.Body, r}}
	_ = p.relay(forward, head, http2Sink{w, reply.StatusCode}, new(bytes.Buffer))
}

// abandonable tells a read that the client cut short from one that the upstream did.
type abandonable struct {
	io.Reader
	request *http.Request
}

func (a abandonable) Read(p []byte) (int, error) {
	n, err := a.Reader.Read(p)
	if err != nil && a.request.Context().Err() != nil {
		err = errAbandoned
	}
	return n, err
}

// http2Sink leaves write errors to the next flush.
type http2Sink struct {
	w      http.ResponseWriter
	status int
}

func (s http2Sink) whole(body []byte) {
	s.w.WriteHeader(s.status)
	s.event(body)
}

func (s http2Sink) openStream()      { s.w.WriteHeader(s.status) }
func (s http2Sink) event(raw []byte) { _, _ = s.w.Write(raw) }

func (s http2Sink) flush() error {
	if http.NewResponseController(s.w).Flush() != nil {
		return errAbandoned
	}
	return nil
}
