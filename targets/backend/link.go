package backend

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/netip"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
)

// link is one connection from the server.
type link struct {
	net.Conn
	proxy  *Proxy
	number int64

	// The next four are set before the link is handed to whoever reads it.
	reader io.Reader
	// origin is where its requests go, or nil if each says so itself.
	origin *url.URL
	// named is true if a placeholder gave the origin.
	named bool
	// disposable is true if its client said, as it asked for a tunnel, that it keeps none.
	disposable bool

	// settled is closed at its first request to a backend, or at its end.
	settled chan struct{}
	settle  func()
	// host is the backend that it last led to.
	host atomic.Pointer[string]
	// wasCut is true if we ended it.
	wasCut atomic.Bool
}

func (p *Proxy) newLink(conn net.Conn) *link {
	l := &link{Conn: conn, proxy: p, number: p.memory.links.Add(1), reader: conn, settled: make(chan struct{})}
	l.settle = sync.OnceFunc(func() { close(l.settled) })
	p.mu.Lock()
	defer p.mu.Unlock()
	p.links[l] = struct{}{}
	if p.ctx.Err() != nil {
		conn.Close()
	}
	return l
}

func (l *link) Read(b []byte) (int, error) { return l.reader.Read(b) }

func (l *link) Close() error {
	l.proxy.mu.Lock()
	delete(l.proxy.links, l)
	l.proxy.mu.Unlock()
	return l.Conn.Close()
}

// reset ends it as a crash would.
func (l *link) reset() {
	l.wasCut.Store(true)
	if tcp, is := l.Conn.(*net.TCPConn); is {
		_ = tcp.SetLinger(0)
	}
	l.Close()
}

// leadsTo counts it among the host's connections, once.
func (l *link) leadsTo(host string) {
	if before := l.host.Swap(&host); before == nil || *before != host {
		l.proxy.memory.count(host, func(u *Use) { u.Connections++ })
	}
}

// cut resets the chosen links, and counts them.
func (p *Proxy) cut(chosen func(*link) bool) int {
	var links []*link
	p.mu.Lock()
	for l := range p.links {
		if chosen(l) {
			links = append(links, l)
		}
	}
	p.mu.Unlock()
	for _, l := range links {
		l.reset()
	}
	return len(links)
}

type linkKey struct{}

func withLink(ctx context.Context, conn net.Conn) context.Context {
	if secured, is := conn.(*tls.Conn); is {
		conn = secured.NetConn()
	}
	if watched, is := conn.(*doubted); is {
		conn = watched.link
	}
	return context.WithValue(ctx, linkKey{}, conn)
}

func linkOf(ctx context.Context) *link { return ctx.Value(linkKey{}).(*link) }

// handover is a listener of connections that were accepted elsewhere.
type handover struct {
	conns chan net.Conn
	done  <-chan struct{}
}

func (h *handover) give(conn net.Conn) {
	select {
	case h.conns <- conn:
	case <-h.done:
		conn.Close()
	}
}

func (h *handover) Accept() (net.Conn, error) {
	select {
	case conn := <-h.conns:
		return conn, nil
	case <-h.done:
		return nil, net.ErrClosed
	}
}

func (*handover) Close() error   { return nil }
func (*handover) Addr() net.Addr { return &net.TCPAddr{} }

// hostOf names a backend: with its port, unless that is the web's.
func hostOf(address string) string {
	address = strings.ToLower(address)
	return strings.TrimSuffix(strings.TrimSuffix(address, ":443"), ":80")
}

func nameOf(host string) string { return (&url.URL{Host: host}).Hostname() }

func isLocal(host string) bool {
	name := nameOf(host)
	ip, _ := netip.ParseAddr(name)
	return name == "localhost" || strings.HasSuffix(name, ".localhost") || ip.IsLoopback() || ip.IsUnspecified()
}
