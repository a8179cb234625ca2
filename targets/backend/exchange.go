package backend

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/mcpquake/mcpquake/internal/marker"
)

// exchange answers one of the server's requests: with a fault, from memory, or from the backend.
func (p *Proxy) exchange(w http.ResponseWriter, r *http.Request, l *link, origin *url.URL) {
	host := hostOf(origin.Host)
	out := &forwarding{proxy: p, link: l, origin: origin}
	if isLocal(host) && !l.named {
		out.run(w, r)
		return
	}
	l.leadsTo(host)
	p.memory.noteAsked(host)
	l.settle()
	q, err := p.memory.describe(r, host, p.noteCredential)
	if err != nil {
		abort(l)
	}
	if q.grant == 0 {
		p.report(Sighting{Host: host, Conn: l.number, Method: q.method, Route: p.memory.hash(q.method, r.URL.Path), Key: q.key, Writes: q.writes,
			Adapted: l.disposable || r.URL.Scheme == "https"})
		if trap := p.trapFor(host, true); trap != nil && !trap.spring(w, r, l, q) {
			return
		}
	}
	began := time.Now()
	out.request, out.call = q, p.touch(host, func(*call) {})
	chosen := p.memory.choose(q, out.call, r.Header.Get("Upgrade") != "")
	switch {
	case chosen.replay != nil:
		p.touch(host, func(c *call) { c.Replayed = true })
		_, _ = io.Copy(io.Discard, r.Body)
		select {
		case <-chosen.replay.done:
		case <-r.Context().Done():
			abort(l)
		}
		if chosen.replay.reply == nil {
			p.refuse(w, host)
		} else if !chosen.replay.reply.play(w, r, began) {
			abort(l)
		}
	case chosen.forward:
		capped := q.grant == 0 && (p.memory.options.Replay || !isLocal(host))
		p.touch(host, func(c *call) { c.Real = c.Real || capped })
		out.into = chosen.into
		out.run(w, r)
	default:
		p.refuse(w, host)
	}
}

// noteCredential passes each one on once, up to a bound, since a signature is new each time.
func (p *Proxy) noteCredential(value string) {
	const most, shortest = 1000, 8
	p.mu.Lock()
	defer p.mu.Unlock()
	if hash := p.memory.hash(value); len(value) >= shortest && !p.hidden[hash] && len(p.hidden) < most {
		p.hidden[hash] = true
		p.hide(value)
	}
}

func (p *Proxy) refuse(w http.ResponseWriter, host string) {
	p.touch(host, func(c *call) { c.Refused = true })
	http.Error(w, "mcpquake did not send this on: its limit on real calls is spent", http.StatusServiceUnavailable)
}

// abort resets the connection, and does not return.
func abort(l *link) {
	l.reset()
	panic(http.ErrAbortHandler)
}

// forwarding is one request on its way to the real backend.
type forwarding struct {
	proxy  *Proxy
	link   *link
	origin *url.URL
	// request is nil for traffic that we leave alone.
	request *request
	call    *call
	into    *recording

	// connected is when the request got its connection; the handshake before it is not to be replayed.
	connected atomic.Pointer[time.Time]
	body      *copier
	response  *http.Response
	// failed is the reply to keep if the backend gave none.
	failed *reply
}

func (f *forwarding) run(w http.ResponseWriter, r *http.Request) {
	defer f.keep()
	f.connected.Store(new(time.Now()))
	trace := &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { f.connected.Store(new(time.Now())) }}
	// net/http would otherwise guess a type for a reply that has none.
	w.Header()["Content-Type"] = nil
	reverse := httputil.ReverseProxy{Transport: f.proxy.transport, ErrorLog: quiet, Rewrite: f.address, ModifyResponse: f.answered, ErrorHandler: f.fail}
	reverse.ServeHTTP(w, r.WithContext(httptrace.WithClientTrace(r.Context(), trace)))
}

// address sends the request as it came, but for where it goes.
func (f *forwarding) address(r *httputil.ProxyRequest) {
	r.Out.URL.Scheme, r.Out.URL.Host, r.Out.URL.RawQuery = f.origin.Scheme, f.origin.Host, r.In.URL.RawQuery
	if f.link.named {
		r.Out.Host = f.origin.Host
	}
	for name, values := range r.In.Header {
		if name == "Forwarded" || strings.HasPrefix(name, "X-Forwarded-") {
			r.Out.Header[name] = values
		}
	}
	if f.request != nil && f.request.grant != 0 || f.into != nil && !f.into.atStart {
		// We must read which tokens it gives, or which marker it repeats.
		r.Out.Header.Del("Accept-Encoding")
	}
}

func (f *forwarding) answered(response *http.Response) error {
	both, upgraded := response.Body.(io.ReadWriteCloser)
	switch {
	case f.request == nil:
	case upgraded && response.StatusCode == http.StatusSwitchingProtocols:
		response.Body = &opaque{both, f.link, f.request.host}
		f.keep()
	case f.request.grant != 0:
		head, err := io.ReadAll(io.LimitReader(response.Body, headBytes))
		f.proxy.memory.granted(f.request.grant, head)
		response.Body = struct {
			io.Reader
			io.Closer
		}{io.MultiReader(bytes.NewReader(head), response.Body), response.Body}
		return err
	case f.into != nil:
		began := *f.connected.Load()
		f.body = &copier{ReadCloser: response.Body, memory: f.proxy.memory, atStart: f.into.atStart, began: began,
			reply: &reply{status: response.StatusCode, header: response.Header.Clone(), after: time.Since(began)}}
		f.response, response.Body = response, f.body
	}
	return nil
}

// fail passes a failure on as one of the network, which is what the server would have met.
func (f *forwarding) fail(_ http.ResponseWriter, r *http.Request, err error) {
	_, unverified := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case f.request == nil || r.Context().Err() != nil:
	case unverified:
		f.stepAside(untrusted)
	case errors.Is(err, errIdentity):
		f.stepAside(identifies)
	default:
		f.failed = &reply{after: time.Since(*f.connected.Load())}
	}
	abort(f.link)
}

func (f *forwarding) stepAside(why string) {
	f.proxy.stepAside(f.request.host, why)
	f.proxy.memory.refund(f.into, f.call)
}

// keep finishes the recording, with the reply if that came whole.
func (f *forwarding) keep() {
	if f.into == nil {
		return
	}
	kept := f.failed
	if f.body != nil && f.body.whole && !f.body.over {
		kept = f.body.reply
		kept.trailer = f.response.Trailer
		// A later call must not seem to have been given this one's reply.
		for _, each := range kept.pieces {
			marker.Deface(each.bytes)
		}
	} else if f.body != nil {
		f.body.drop()
	}
	f.proxy.memory.finish(f.into, kept)
	f.into = nil
}
