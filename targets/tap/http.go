package tap

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/mcpquake/mcpquake/internal/mcpwire"
	"github.com/mcpquake/mcpquake/results/journal"
)

const (
	dialTimeout = 10 * time.Second
	// slowDial is under the second after which a SYN that a full backlog dropped is sent again.
	slowDial      = 500 * time.Millisecond
	sessionHeader = mcpwire.SessionHeader
	resumeHeader  = "Last-Event-Id"
	versionHeader = "Mcp-Protocol-Version"
)

// Upstream is an HTTP server to observe.
type Upstream struct {
	URL *url.URL
	// Host is the Host header, if it is not the URL's.
	Host string
	// OwnHost sends the tap's own address as the Host, so that the server's metadata names what clients know.
	OwnHost bool
	// TLS is how to verify an https upstream, and Certificate what the tap then shows its own clients.
	TLS         *tls.Config
	Certificate tls.Certificate
	// HTTP2 offers h2 to clients of an https upstream.
	HTTP2 bool
}

// proxy is the HTTP side of a tap.
type proxy struct {
	*Tap
	upstream Upstream
	// origin is the tap's own scheme and host.
	origin string
}

// HTTP starts a tap on a loopback port. Each client connection gets an upstream connection of its own.
func HTTP(opts Options, upstream Upstream) (*Tap, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("start the tap: %w", err)
	}
	front := *upstream.URL
	front.Host = listener.Addr().String()
	p := &proxy{newTap(opts, listener, front.String()), upstream, front.Scheme + "://" + front.Host}
	p.upstream.TLS = cmp.Or(upstream.TLS, &tls.Config{}).Clone()
	p.upstream.TLS.ServerName = cmp.Or(p.upstream.TLS.ServerName, upstream.URL.Hostname())
	p.upstream.TLS.NextProtos = []string{"http/1.1"}
	if upstream.HTTP2 {
		p.upstream.TLS.NextProtos = []string{"h2", "http/1.1"}
	}
	p.upstream.Host = cmp.Or(upstream.Host, upstream.URL.Host)
	if upstream.OwnHost {
		p.upstream.Host = front.Host
	}
	p.discard = p.deleteSession
	p.workers.Go(func() { p.accept(listener) })
	return p.Tap, nil
}

func (p *proxy) accept(listener net.Listener) {
	for {
		client, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			// Out of descriptors: the client waits in the backlog until some are free.
			linger(10*time.Millisecond, nil)
			continue
		}
		p.workers.Go(func() { p.serve(client.(*net.TCPConn)) })
	}
}

func (p *proxy) serve(client *net.TCPConn) {
	var server net.Conn
	var err error
	if !p.down.Load() {
		if server, err = p.dial(); err != nil {
			p.dropped.Add(1)
		}
	}
	if server == nil {
		refusal := journal.Event{Kind: journal.ConnRefused}
		if err != nil {
			refusal.Text = err.Error()
		}
		p.opts.Record(refusal)
		_ = client.SetLinger(0)
		_ = client.Close()
		return
	}
	l := p.newLink(0, func(reset bool) {
		if reset {
			_ = client.SetLinger(0)
		}
		_ = client.Close()
		_ = server.Close()
	})
	if l == nil {
		return
	}
	p.opts.Record(journal.Event{Kind: journal.ConnOpened, Conn: l.number})
	serve := p.serveHTTP1
	if p.upstream.URL.Scheme == "https" {
		serve = p.serveTLS
	}
	serve(l, half{client, l, true}, half{server, l, false})
}

func (p *proxy) dial() (net.Conn, error) {
	target, began := p.upstream.URL, time.Now()
	// Until the dial ends the tap reads nothing, so the call behind it would seem never to have been sent.
	report := func() { p.opts.Record(journal.Event{Kind: journal.Backlogged, N: int64(time.Since(began))}) }
	slow := time.AfterFunc(slowDial, report)
	defer func() {
		if !slow.Stop() {
			report()
		}
	}()
	return net.DialTimeout("tcp", net.JoinHostPort(target.Hostname(), cmp.Or(target.Port(), target.Scheme)), dialTimeout)
}

// secure does TLS with the upstream.
func (p *proxy) secure(server net.Conn) (*tls.Conn, error) {
	ctx, cancel := context.WithTimeout(context.Background(), dialTimeout)
	defer cancel()
	back := tls.Client(server, p.upstream.TLS)
	return back, back.HandshakeContext(ctx)
}

// serveTLS offers the client what the upstream agreed to, so both halves speak one HTTP version.
func (p *proxy) serveTLS(l *link, client, server net.Conn) {
	back, err := p.secure(server)
	if err != nil {
		p.opts.Record(journal.Event{Kind: journal.ConnRefused, Text: err.Error()})
		l.cut()
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), dialTimeout)
	defer cancel()
	agreed := cmp.Or(back.ConnectionState().NegotiatedProtocol, "http/1.1")
	front := tls.Server(client, &tls.Config{Certificates: []tls.Certificate{p.upstream.Certificate}, NextProtos: []string{agreed}})
	switch err := front.HandshakeContext(ctx); {
	case err != nil:
		l.end(journal.HungUp)
	case agreed == "h2":
		p.serveHTTP2(l, front, back)
	default:
		p.serveHTTP1(l, front, back)
	}
}

// relocate points a redirect within the upstream back at the tap.
func (p *proxy) relocate(location string) string {
	if path, same := strings.CutPrefix(location, p.upstream.URL.Scheme+"://"+p.upstream.URL.Host+"/"); same {
		return p.origin + "/" + path
	}
	return location
}

func isEventStream(contentType string) bool {
	mediaType, _, _ := strings.Cut(contentType, ";")
	return strings.EqualFold(strings.TrimSpace(mediaType), "text/event-stream")
}

// deleteSession is a courtesy to the server, so a failure is of no consequence.
func (p *proxy) deleteSession(s *session) {
	req := &http.Request{Method: http.MethodDelete, URL: p.upstream.URL, Host: p.upstream.Host, Header: http.Header{sessionHeader: {s.id}}}
	if s.authorization != "" {
		req.Header.Set("Authorization", s.authorization)
	}
	transport := &http.Transport{TLSClientConfig: p.upstream.TLS.Clone(), DisableKeepAlives: true, ForceAttemptHTTP2: p.upstream.HTTP2}
	if reply, err := (&http.Client{Transport: transport, Timeout: time.Second}).Do(req); err == nil {
		_ = reply.Body.Close()
	}
}
