package record

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/internal/engine/upstream"
	"github.com/mcpquake/mcpquake/internal/mcpwire"
)

// proxy passes on what is meant for the server's URL, and for the paths that the server names.
type proxy struct {
	*Recording
	server    *url.URL
	header    http.Header
	transport *http.Transport
	// listenHost is the host of --listen, as it was written.
	listenHost string

	finding sync.Mutex
	// byID holds each session by its id or, over HTTP+SSE, its endpoint. "" is the latest that has neither.
	byID map[string]*session
	// paths are the server's, its redirects' and its HTTP+SSE endpoints'.
	paths map[string]bool
}

// relayHTTP stands between hosts and an HTTP server, until ctx ends.
func relayHTTP(ctx context.Context, r *Recording, server *upstream.Server, listener net.Listener, opts Options) error {
	listenHost, _, _ := net.SplitHostPort(opts.Listen)
	direct := server.Direct()
	trust, err := mcpwire.Trust(direct.CACert)
	if err != nil {
		return err
	}
	p := &proxy{Recording: r, server: server.Address, header: direct.Header, byID: map[string]*session{},
		paths: map[string]bool{"/": true, server.Address.Path: true}, listenHost: listenHost,
		transport: &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: trust, MaxIdleConnsPerHost: 64}}
	defer p.transport.CloseIdleConnections()
	if len(direct.Credentials) > 0 {
		p.header.Set("Authorization", "Bearer "+direct.Credentials[0].Access)
	}
	front := &http.Server{Handler: p, ReadHeaderTimeout: time.Minute, ErrorLog: log.New(io.Discard, "", 0)}
	defer context.AfterFunc(ctx, func() {
		r.stop()
		_ = front.Close()
	})()
	opts.Say(fmt.Sprintf("Point the host at http://%s%s, use it, and then press Ctrl-C.", listener.Addr(), server.Address.EscapedPath()))
	if err := front.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// session finds a request's. With fresh, the request begins one.
func (p *proxy) session(r *http.Request, fresh bool) *session {
	p.finding.Lock()
	defer p.finding.Unlock()
	if s := p.byID[r.URL.RequestURI()]; s != nil {
		return s
	}
	id := r.Header.Get(mcpwire.SessionHeader)
	if p.byID[id] == nil || fresh && id == "" {
		p.byID[id] = p.newSession()
		p.byID[id].identified = id != ""
	}
	return p.byID[id]
}

func (p *proxy) name(s *session, id string) {
	p.finding.Lock()
	defer p.finding.Unlock()
	p.byID[id] = s
}

func (p *proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if status, why := p.refusal(r); status != 0 {
		http.Error(w, "mcpquake record: "+why, status)
		return
	}
	body, err := io.ReadAll(io.LimitReader(r.Body, maxMessage))
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	if len(body) == maxMessage {
		p.tooLong()
	}
	r.Body = tee{io.MultiReader(bytes.NewReader(body), r.Body), r.Body}
	stream := r.Method == http.MethodGet && strings.Contains(r.Header.Get("Accept"), "text/event-stream")
	s := p.session(r, gjson.GetBytes(body, "method").Str == scenario.Handshake)
	if stream && r.Header.Get(mcpwire.SessionHeader) == "" {
		// It may be the first request of HTTP+SSE.
		s = p.newSession()
	}
	requests := s.fromHost(body)
	if len(requests) > 0 {
		p.noteHeaders(r.Header)
	}
	s.change(func() {
		s.deleted = s.deleted || r.Method == http.MethodDelete
		if stream {
			s.listened, s.hungUp = true, false
		}
	})
	// The relay ends in a panic if the host hangs up.
	defer s.change(func() { s.hungUp = s.hungUp || stream && r.Context().Err() != nil })
	relay := httputil.ReverseProxy{Transport: p.transport, Rewrite: p.rewrite, FlushInterval: -1, ErrorLog: log.New(io.Discard, "", 0),
		ModifyResponse: func(response *http.Response) error { return p.hear(s, requests, response) },
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			if r.Context().Err() == nil {
				s.turnedAway(requests)
			}
			http.Error(w, "mcpquake record: "+p.secrets.Scrub(err.Error()), http.StatusBadGateway)
		}}
	relay.ServeHTTP(w, r)
}

func (p *proxy) rewrite(r *httputil.ProxyRequest) {
	out := r.Out
	out.URL.Scheme, out.URL.Host, out.Host = p.server.Scheme, p.server.Host, p.header.Get("Host")
	if out.URL.RawQuery = r.In.URL.RawQuery; out.URL.Path == "/" || out.URL.Path == p.server.Path {
		out.URL.Path, out.URL.RawPath, out.URL.RawQuery = p.server.Path, p.server.RawPath, cmp.Or(out.URL.RawQuery, p.server.RawQuery)
	}
	// The relay has removed these, and the server should see what it would have seen.
	for _, name := range []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"} {
		out.Header[name] = r.In.Header[name]
	}
	// The transport then asks for gzip by itself, and gives us the plain text.
	out.Header.Del("Accept-Encoding")
	if password, ok := p.server.User.Password(); ok {
		out.SetBasicAuth(p.server.User.Username(), password)
	}
	maps.Copy(out.Header, p.header)
}

// hear records a response as it is passed on.
func (p *proxy) hear(s *session, requests []*call, response *http.Response) error {
	if to, err := response.Location(); err == nil && to.Host == p.server.Host {
		// A host that follows it must come back here.
		response.Header.Set("Location", to.RequestURI())
		if response.StatusCode == http.StatusTemporaryRedirect || response.StatusCode == http.StatusPermanentRedirect {
			p.allow(to.Path)
		}
	}
	if response.StatusCode >= http.StatusMultipleChoices {
		s.turnedAway(requests)
		return nil
	}
	if id := response.Header.Get(mcpwire.SessionHeader); id != "" {
		p.name(s, id)
		s.change(func() { s.identified = true })
	}
	if mcpwire.IsEventStream(response.Header) {
		events := &mcpwire.EventWriter{Limit: maxMessage, TooLong: p.tooLong, Each: func(e mcpwire.Event) {
			if e.IsMessage() {
				s.fromServer(e.Data, requests)
			} else if endpoint, err := response.Request.URL.Parse(string(e.Data)); err == nil && e.Name == "endpoint" {
				p.allow(endpoint.Path)
				p.name(s, endpoint.RequestURI())
				s.change(func() { s.flags["transport"] = scenario.SSE })
			}
		}}
		response.Body = tee{io.TeeReader(response.Body, events), response.Body}
		return nil
	}
	if len(requests) == 0 {
		return nil
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, maxMessage))
	if len(body) == maxMessage {
		p.tooLong()
	}
	s.fromServer(body, requests)
	response.Body = tee{io.MultiReader(bytes.NewReader(body), response.Body), response.Body}
	return err
}

// tee is a body that is read by way of something else.
type tee struct {
	io.Reader
	io.Closer
}
