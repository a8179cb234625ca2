// Package backend stands between a server and the APIs and databases behind it. It learns which tool
// calls which host, answers repeats from memory, and injects faults. Of the traffic, nothing but hosts,
// methods, statuses and times leaves this package.
package backend

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/url"
	"os"
	"sync"
	"time"

	"github.com/mcpquake/mcpquake/targets"
)

// Proxy stands behind one server, across its restarts. Calling, Reach, Spent, Started and Close work on a nil one.
type Proxy struct {
	memory *Memory
	folder string
	// password keeps other programs out.
	password string
	env      []string
	hide     func(secrets ...string)

	// ctx ends with Close, which then waits for tasks.
	ctx   context.Context
	end   context.CancelFunc
	tasks sync.WaitGroup

	server *http.Server
	// inner hands the server every connection that carries HTTP.
	inner     *handover
	transport *http.Transport
	// usersProxy gives the proxy that the server would have used for a URL, if any.
	usersProxy func(*url.URL) (*url.URL, error)

	mu        sync.Mutex // guards the fields below
	listeners []net.Listener
	relays    map[string]string
	links     map[*link]struct{}
	calls     map[*call]struct{}
	traps     []*Trap
	hidden    map[uint64]bool
	watcher   func(Sighting)
}

// quiet drops what net/http would print, which may quote the traffic.
var quiet = log.New(io.Discard, "", 0)

// Start opens a proxy for a server that would otherwise run in dir with env. hide gets the
// proxy's password, and the credentials that the server sends, which it might repeat in an error.
func (m *Memory) Start(env []string, dir string, hide func(secrets ...string)) (_ *Proxy, err error) {
	own := environment{env, dir}
	p := &Proxy{memory: m, password: rand.Text(), usersProxy: own.proxy(), hide: hide, hidden: map[uint64]bool{},
		relays: map[string]string{}, links: map[*link]struct{}{}, calls: map[*call]struct{}{}}
	hide(p.password)
	p.ctx, p.end = context.WithCancel(context.Background())
	p.inner = &handover{conns: make(chan net.Conn), done: p.ctx.Done()}
	p.transport = &http.Transport{
		Proxy:              func(r *http.Request) (*url.URL, error) { return p.usersProxy(r.URL) },
		TLSClientConfig:    &tls.Config{RootCAs: own.roots(), GetClientCertificate: refuseToIdentify},
		ForceAttemptHTTP2:  true,
		DisableCompression: true,
		// Under the 5 s at which many servers close one, since a POST that meets the close is not sent again.
		IdleConnTimeout:     4 * time.Second,
		MaxIdleConnsPerHost: 1024,
	}
	p.server = &http.Server{Handler: http.HandlerFunc(p.serve), ErrorLog: quiet, ConnContext: withLink,
		BaseContext: func(net.Listener) context.Context { return p.ctx }}
	p.tasks.Go(func() { _ = p.server.Serve(p.inner) })
	defer func() {
		if err != nil {
			err = errors.Join(err, p.Close())
		}
	}()
	address, err := p.listen(func(l *link) { p.inner.give(l) })
	if err != nil {
		return nil, err
	}
	if p.folder, err = os.MkdirTemp("", "mcpquake-proxy-"); err != nil {
		return nil, fmt.Errorf("prepare the server's proxy: %w", err)
	}
	p.env, err = own.leadTo("http://mcpquake:"+p.password+"@"+address, m.authority.pem(), p.folder)
	return p, err
}

// Env holds the variables that lead a server here. They come after its own.
func (p *Proxy) Env() []string { return p.env }

// Close ends every connection, and removes the proxy's files.
func (p *Proxy) Close() error {
	if p == nil {
		return nil
	}
	p.mu.Lock()
	p.end()
	for _, listener := range p.listeners {
		listener.Close()
	}
	p.mu.Unlock()
	p.server.Close()
	p.cut(func(*link) bool { return true })
	p.tasks.Wait()
	p.transport.CloseIdleConnections()
	return targets.RemoveFolder(p.folder)
}

// listen gives each connection to a new loopback port to serve, on a goroutine of its own.
func (p *Proxy) listen(serve func(*link)) (address string, err error) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return "", fmt.Errorf("listen for the server's backend traffic: %w", err)
	}
	p.mu.Lock()
	p.listeners = append(p.listeners, listener)
	p.mu.Unlock()
	p.tasks.Go(func() {
		for {
			conn, err := listener.AcceptTCP()
			if err == nil {
				p.tasks.Go(func() { serve(p.newLink(conn)) })
			} else if !pause(p.ctx, 10*time.Millisecond) {
				// Short of the end, the cause is a lack of descriptors, which passes.
				return
			}
		}
	})
	return listener.Addr().String(), nil
}

// begin counts a handler among the tasks, unless the proxy is closing.
func (p *Proxy) begin() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ctx.Err() != nil {
		return false
	}
	p.tasks.Add(1)
	return true
}

func (p *Proxy) serve(w http.ResponseWriter, r *http.Request) {
	if !p.begin() {
		panic(http.ErrAbortHandler)
	}
	defer p.tasks.Done()
	l := linkOf(r.Context())
	switch {
	case l.named && r.Host != l.LocalAddr().String():
		// A web page can reach a loopback port, but only under a name of its own.
		http.Error(w, "this address is for the server that mcpquake started", http.StatusForbidden)
	case l.origin != nil:
		p.exchange(w, r, l, l.origin)
	case !p.admits(r):
		w.Header().Set("Proxy-Authenticate", `Basic realm="mcpquake"`)
		http.Error(w, "this proxy is for the server that mcpquake started", http.StatusProxyAuthRequired)
	case r.Method == http.MethodConnect:
		p.connect(w, r, l)
	default:
		p.exchange(w, r, l, &url.URL{Scheme: r.URL.Scheme, Host: r.URL.Host})
	}
}

func (p *Proxy) admits(r *http.Request) bool {
	want := "Basic " + base64.StdEncoding.EncodeToString([]byte("mcpquake:"+p.password))
	return subtle.ConstantTimeCompare([]byte(r.Header.Get("Proxy-Authorization")), []byte(want)) == 1
}

// pause reports whether the time passed before ctx ended.
func pause(ctx context.Context, length time.Duration) bool {
	timer := time.NewTimer(length)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
