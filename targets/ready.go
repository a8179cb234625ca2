package targets

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"time"
)

const (
	dialEvery = 2 * time.Millisecond
	// askEvery is the pause after a connection that was accepted and dropped.
	askEvery = 20 * time.Millisecond
	// silence is how long a server may hold a request before it counts as there. What it
	// does with requests is then for the checks to find.
	silence = 2 * time.Second
	// ping is the one request that MCP allows before a handshake.
	ping = `{"jsonrpc":"2.0","id":0,"method":"ping"}`
	// preface opens an HTTP/2 connection, with an empty frame of settings.
	preface = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\x00\x00\x00\x04\x00\x00\x00\x00\x00"
)

// WaitAnswering returns once the HTTP server at address answers, with whatever status. An open
// port is not enough: a server may try its port before it uses it, and a container's proxy
// accepts before the server is there. The server sees no handshake and no credential.
// If p is not nil and ends first, the error has its exit status and the tail of its stderr.
func WaitAnswering(ctx context.Context, address *url.URL, http2 bool, p *Process) error {
	var done <-chan struct{}
	if p != nil {
		done = p.done
	}
	addr := HostPort(address)
	dialer := net.Dialer{Timeout: time.Second}
	for held := false; ; {
		pause := dialEvery
		conn, err := dialer.DialContext(ctx, "tcp", addr)
		if _, malformed := errors.AsType[*net.AddrError](err); malformed {
			return err
		}
		if err == nil && held {
			return conn.Close()
		}
		held = false
		if err == nil {
			if err = ask(ctx, conn, address, http2); err == nil {
				return nil
			}
			held, pause = errors.Is(err, os.ErrDeadlineExceeded), askEvery
		}
		select {
		case <-time.After(pause):
		case <-done:
			return fmt.Errorf("%s ended (%s) before it answered on %s%s", p.name, p.exit, addr, stderrNote(p))
		case <-ctx.Done():
			return fmt.Errorf("nothing answers on %s: %w%s", addr, context.Cause(ctx), stderrNote(p))
		}
	}
}

// ask returns nil at the first sign of an answer, and closes conn.
func ask(ctx context.Context, conn net.Conn, address *url.URL, http2 bool) error {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	if conn.LocalAddr().String() == conn.RemoteAddr().String() {
		return errors.New("on an ephemeral port, the socket connected to itself")
	}
	if err := conn.SetDeadline(time.Now().Add(silence)); err != nil {
		return err
	}
	peer := &hearing{Conn: conn}
	var err error
	switch {
	case address.Scheme == "https":
		// Nothing is sent or believed, so the certificate is left for the client to judge.
		err = tls.Client(peer, &tls.Config{ServerName: address.Hostname(), InsecureSkipVerify: true}).Handshake()
	case http2:
		fmt.Fprint(conn, preface)
		_, err = peer.Read(make([]byte, 1))
	default:
		fmt.Fprintf(conn, "POST %s HTTP/1.1\r\nHost: %s\r\nAccept: application/json, text/event-stream\r\n"+
			"Content-Type: application/json\r\nContent-Length: %d\r\nConnection: close\r\n\r\n%s",
			cmp.Or(address.EscapedPath(), "/"), address.Host, len(ping), ping)
		_, err = peer.Read(make([]byte, 1))
	}
	if !peer.heard {
		return err
	}
	// A hang-up in mid-reply would be an error in the server's log.
	_ = conn.SetDeadline(time.Now().Add(askEvery))
	_, _ = io.Copy(io.Discard, conn)
	return nil
}

// hearing notes whether the peer has sent anything.
type hearing struct {
	net.Conn
	heard bool
}

func (h *hearing) Read(b []byte) (int, error) {
	n, err := h.Conn.Read(b)
	h.heard = h.heard || n > 0
	return n, err
}

// HostPort is what to dial for an HTTP address.
func HostPort(address *url.URL) string {
	return net.JoinHostPort(address.Hostname(), cmp.Or(address.Port(), map[string]string{"http": "80", "https": "443"}[address.Scheme]))
}

func stderrNote(p *Process) string {
	if p == nil || p.Stderr() == "" {
		return ""
	}
	return "; its stderr ends:\n" + p.Stderr()
}
