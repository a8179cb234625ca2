package backend

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"

	"golang.org/x/net/proxy"
)

// Relay returns a loopback address that leads to target: a URL for a URL, and HOST:PORT for tcp://HOST:PORT.
// It adds no credential, so it gives another program nothing that the target itself would not.
func (p *Proxy) Relay(target *url.URL) (string, error) {
	origin := &url.URL{Scheme: strings.Replace(target.Scheme, "ws", "http", 1), Host: target.Host}
	p.mu.Lock()
	address := p.relays[origin.String()]
	p.mu.Unlock()
	if address == "" {
		var err error
		if address, err = p.listen(func(l *link) { p.relay(l, origin) }); err != nil {
			return "", err
		}
		p.mu.Lock()
		p.relays[origin.String()] = address
		p.mu.Unlock()
	}
	if target.Scheme == "tcp" {
		return address, nil
	}
	local := *target
	local.Scheme, local.Host = "http", address
	if strings.HasPrefix(target.Scheme, "ws") {
		local.Scheme = "ws"
	}
	return local.String(), nil
}

func (p *Proxy) relay(l *link, origin *url.URL) {
	host := hostOf(origin.Host)
	switch {
	case p.turnsAway(l, host):
	case origin.Scheme == "tcp":
		p.pipe(l, host, func() (net.Conn, error) { return new(net.Dialer).DialContext(p.ctx, "tcp", origin.Host) })
	default:
		l.origin, l.named = origin, true
		p.inner.give(l)
	}
}

// pipe copies bytes that we do not read, until both ends are done. With no host they are not even counted.
func (p *Proxy) pipe(l *link, host string, dial func() (net.Conn, error)) {
	defer l.Close()
	far, err := dial()
	if err != nil {
		l.reset()
		return
	}
	defer far.Close()
	defer context.AfterFunc(p.ctx, func() { far.Close() })()
	var out io.Writer = far
	if host != "" {
		l.leadsTo(host)
		out = &opaque{far, l, host}
	}
	carry := func(to net.Conn, through io.Writer, from io.Reader) {
		_, err := io.Copy(through, from)
		if half, can := to.(interface{ CloseWrite() error }); can && err == nil && half.CloseWrite() == nil {
			return
		}
		l.reset()
		far.Close()
	}
	var back sync.WaitGroup
	back.Go(func() { carry(l.Conn, l, far) })
	carry(far, out, l)
	back.Wait()
}

// opaque is the way to a backend for bytes that cannot be replayed: a database's, a WebSocket's, or TLS that we do not end.
type opaque struct {
	io.ReadWriteCloser
	link *link
	host string
}

func (o *opaque) Write(b []byte) (int, error) {
	p := o.link.proxy
	if trap := p.trapFor(o.host, false); trap != nil && !trap.holdBytes(o.link, o.host) {
		return 0, net.ErrClosed
	}
	p.memory.passed(o.host, p.touch(o.host, func(c *call) { c.Real = c.Real || !isLocal(o.host) }))
	return o.ReadWriteCloser.Write(b)
}

// dialAsServer connects as the server would have: through the user's proxy, if there is one.
func (p *Proxy) dialAsServer(address string) (net.Conn, error) {
	var direct net.Dialer
	via, err := p.usersProxy(&url.URL{Scheme: "https", Host: address})
	switch {
	case err != nil:
		return nil, err
	case via == nil:
		return direct.DialContext(p.ctx, "tcp", address)
	case strings.HasPrefix(via.Scheme, "socks"):
		socks, err := proxy.FromURL(via, &direct)
		if err != nil {
			return nil, err
		}
		return socks.(proxy.ContextDialer).DialContext(p.ctx, "tcp", address)
	}
	dial, port := direct.DialContext, "80"
	if via.Scheme == "https" {
		dial, port = (&tls.Dialer{Config: &tls.Config{RootCAs: p.transport.TLSClientConfig.RootCAs}}).DialContext, "443"
	}
	conn, err := dial(p.ctx, "tcp", net.JoinHostPort(via.Hostname(), cmp.Or(via.Port(), port)))
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(p.ctx, func() { conn.Close() })()
	if err := askToConnect(conn, via, address); err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

func askToConnect(conn net.Conn, via *url.URL, address string) error {
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: address}, Host: address, Header: http.Header{}}
	if via.User != nil {
		password, _ := via.User.Password()
		request.Header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(via.User.Username()+":"+password)))
	}
	if err := request.Write(conn); err != nil {
		return err
	}
	reply, err := http.ReadResponse(bufio.NewReader(byteByByte{conn}), request)
	if err == nil && reply.StatusCode != http.StatusOK {
		err = fmt.Errorf("the proxy answered %d", reply.StatusCode)
	}
	return err
}

// byteByByte keeps a buffer from taking the backend's greeting along with the proxy's answer.
type byteByByte struct{ io.Reader }

func (r byteByByte) Read(b []byte) (int, error) { return r.Reader.Read(b[:1]) }
