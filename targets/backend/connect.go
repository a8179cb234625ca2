package backend

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"
)

// Why we stand aside for a host.
const (
	distrusted = "the server does not accept mcpquake's certificate for it"
	untrusted  = "mcpquake does not know the authority of its certificate"
	identifies = "it asks for a client certificate"
)

var errIdentity = errors.New(identifies)

func refuseToIdentify(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return nil, errIdentity }

const (
	tlsHandshake = 0x16
	// greetingAfter is how long a client may be silent before it is taken to wait for the backend's greeting.
	greetingAfter = time.Second
)

var requestLine = regexp.MustCompile(`^(GET|HEAD|POST|PUT|PATCH|DELETE|OPTIONS) (/|http)`)

// connect serves a CONNECT, whose bytes may be TLS, plain HTTP or anything else.
func (p *Proxy) connect(w http.ResponseWriter, r *http.Request, l *link) {
	_, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	early, _ := buffered.Peek(buffered.Reader.Buffered())
	reader := bufio.NewReader(io.MultiReader(bytes.NewReader(slices.Clone(early)), l.Conn))
	l.reader, l.disposable = reader, r.Close || strings.EqualFold(r.Header.Get("Proxy-Connection"), "close")
	host := hostOf(r.Host)
	if !isLocal(host) && p.turnsAway(l, host) {
		return
	}
	// A failure to write shows at the next read.
	_, _ = io.WriteString(l, "HTTP/1.1 200 Connection established\r\n\r\n")
	opening := peek(l, reader, host != r.Host)
	dial := func() (net.Conn, error) { return p.dialAsServer(r.Host) }
	switch {
	case isLocal(host):
		p.pipe(l, "", dial)
	case p.memory.standsAside(host):
		p.pipe(l, host, dial)
	case len(opening) > 0 && opening[0] == tlsHandshake:
		l.origin = &url.URL{Scheme: "https", Host: r.Host}
		p.endTLS(l, host)
	case requestLine.Match(opening):
		l.origin = &url.URL{Scheme: "http", Host: r.Host}
		p.inner.give(l)
	case len(opening) == 0 && host != r.Host:
		l.Close()
	default:
		p.pipe(l, host, dial)
	}
}

// peek returns the client's first bytes. On the web's ports it always speaks first.
func peek(l *link, reader *bufio.Reader, web bool) []byte {
	if !web {
		_ = l.SetReadDeadline(time.Now().Add(greetingAfter))
	}
	_, _ = reader.Peek(1)
	_ = l.SetReadDeadline(time.Time{})
	opening, _ := reader.Peek(reader.Buffered())
	return opening
}

func (p *Proxy) endTLS(l *link, host string) {
	cert, err := p.memory.certificate(host)
	if err != nil {
		l.reset()
		return
	}
	watched := &doubted{link: l, name: host}
	p.eachCall(func(c *call) { c.opened = append(c.opened, l.settled) })
	// HTTP/2 is for the clients that speak nothing else, such as gRPC's.
	p.inner.give(tls.Server(watched, &tls.Config{Certificates: []tls.Certificate{*cert}, NextProtos: []string{"http/1.1", "h2"}}))
}

// doubted is a link whose client has yet to show that it takes our certificate. One that pins
// its own may finish the handshake all the same, so only a request shows it.
type doubted struct {
	*link
	name string
	once sync.Once
}

func (d *doubted) Close() error {
	d.once.Do(func() {
		if !d.wasCut.Load() && d.proxy.ctx.Err() == nil && !d.proxy.memory.wasAsked(d.name) {
			d.proxy.stepAside(d.name, distrusted)
		}
		d.settle()
	})
	return d.link.Close()
}

// stepAside leaves the host's later connections unopened.
func (p *Proxy) stepAside(host, why string) {
	p.memory.count(host, func(u *Use) { u.Aside = why })
	p.eachCall(func(c *call) { c.Hindered = true })
}
