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

// streamLimit is high so that the tap's limit is never the one that is felt.
const streamLimit = 100_000

func (p *proxy) serveHTTP2(l *link, client, server net.Conn) {
	var front http.Server
	// A GOAWAY is passed on, so that the client moves to a new connection as it would have.
	back := p.upstreamHTTP2(l, server, func() {
		l.spent.Store(true)
		now, cancel := context.WithCancel(context.Background())
		cancel()
		_ = front.Shutdown(now)
	})
	// Serve does not wait for its handlers.
	var handlers sync.RWMutex
	defer handlers.Lock()
	front = http.Server{Protocols: plainHTTP2(), HTTP2: &http.HTTP2Config{MaxConcurrentStreams: streamLimit}, ErrorLog: log.New(io.Discard, "", 0),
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
	listener := &loneListener{conn: &watchedConn{client, func() { l.end(journal.HungUp) }}, address: client.LocalAddr()}
	listener.open, listener.close = context.WithCancel(l.life)
	_ = front.Serve(listener)
	<-l.gone
}

// loneListener gives out one connection, and ends when that has, or it is closed.
type loneListener struct {
	conn    net.Conn
	address net.Addr
	open    context.Context
	close   context.CancelFunc
}

func (l *loneListener) Accept() (net.Conn, error) {
	if conn := l.conn; conn != nil {
		l.conn = nil
		return conn, nil
	}
	<-l.open.Done()
	return nil, net.ErrClosed
}

func (l *loneListener) Addr() net.Addr { return l.address }
func (l *loneListener) Close() error {
	l.close()
	return nil
}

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

func (p *proxy) forwardStream(l *link, back *http.Transport, w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(io.LimitReader(r.Body, largest))
	if err != nil {
		return
	}
	field := func(name string) []byte { return []byte(r.Header.Get(name)) }
	forward, own := p.admit(l, r.Context().Done(), request{r.Method, []byte(r.RequestURI), field(sessionHeader),
		field("Authorization"), field(versionHeader), field(resumeHeader), field("Cookie"), body})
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
		out.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
		out.Body, _ = out.GetBody()
	}
	if accepted := out.Header.Get("Accept-Encoding"); accepted != "" {
		out.Header.Set("Accept-Encoding", readable(accepted))
	}
	reply, err := back.RoundTrip(out)
	if err != nil {
		if r.Context().Err() != nil {
			err = errAbandoned
		}
		forward.conclude(endedAs(err), 0, "")
		l.release(forward)
		panic(http.ErrAbortHandler)
	}
	defer reply.Body.Close()
	maps.Copy(w.Header(), reply.Header)
	if location := reply.Header.Get("Location"); location != "" {
		w.Header().Set("Location", p.relocate(location))
	}
	head := response{reply.StatusCode, reply.Header.Get(sessionHeader), 0, isEventStream(reply.Header.Get("Content-Type")),
		abandonable{reply.Body, r}}
	if reply.Header.Get("Content-Encoding") == "gzip" {
		w.Header().Del("Content-Encoding")
		head.body = &unzipped{from: head.body}
	}
	// The tap may inflate a body, or rewrite a stream.
	w.Header().Del("Content-Length")
	if p.relay(forward, head, http2Sink{w, reply.StatusCode}, new(bytes.Buffer)) != nil {
		panic(http.ErrAbortHandler) // net/http's way to reset one stream
	}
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
