package tap

import (
	"context"
	"errors"
	"net"
	"net/http"
	"sync/atomic"

	"github.com/mcpquake/mcpquake/results/journal"
)

// plainHTTP2 is how net/http sees both halves, as the tap does their TLS itself.
func plainHTTP2() *http.Protocols {
	plain := new(http.Protocols)
	plain.SetUnencryptedHTTP2(true)
	return plain
}

// upstreamHTTP2 starts on first and, as any client does, connects again when the
// upstream has no more streams to give, and sends again what it refused unrun.
// It calls leaving when the upstream says GOAWAY.
func (p *proxy) upstreamHTTP2(l *link, first net.Conn, leaving func()) *http.Transport {
	unused := make(chan net.Conn, 1)
	unused <- first
	return &http.Transport{Protocols: plainHTTP2(), DisableCompression: true,
		MaxConnsPerHost: 1, // Over HTTP/2 this bounds the dials under way.
		DialTLSContext: func(context.Context, string, string) (net.Conn, error) {
			var conn net.Conn
			select {
			case conn = <-unused:
			default:
				raw, err := p.dial()
				if err != nil {
					return nil, err
				}
				context.AfterFunc(l.life, func() { _ = raw.Close() })
				if conn, err = p.secure(half{raw, l, false}); err != nil {
					_ = raw.Close()
					return nil, err
				}
			}
			return &upstreamConn{Conn: conn, link: l, leaving: leaving}, nil
		}}
}

// upstreamConn follows frame headers to see a GOAWAY, of which net/http tells nobody.
type upstreamConn struct {
	net.Conn
	link    *link
	leaving func()
	// excused is true once the connection's end is no news: it was announced, or is the tap's own doing.
	excused atomic.Bool
	// head is as much of a frame's header as has come, and payload what is left of the frame before it.
	head    []byte
	payload int
}

const (
	frameHeader = 9
	frameGoAway = 0x7
)

func (c *upstreamConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	for data := p[:n]; len(data) > 0; {
		skipped := min(c.payload, len(data))
		c.payload, data = c.payload-skipped, data[skipped:]
		taken := min(frameHeader-len(c.head), len(data))
		c.head, data = append(c.head, data[:taken]...), data[taken:]
		if len(c.head) < frameHeader {
			break
		}
		if c.head[3] == frameGoAway && !c.excused.Swap(true) {
			c.leaving()
		}
		c.payload, c.head = int(c.head[0])<<16|int(c.head[1])<<8|int(c.head[2]), c.head[:0]
	}
	if err != nil && !c.excused.Load() && !errors.Is(err, net.ErrClosed) {
		c.link.end(journal.Lost)
	}
	return n, err
}
