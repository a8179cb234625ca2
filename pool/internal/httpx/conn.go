package httpx

import (
	"bytes"
	"context"
	"errors"
	"net"
	"os"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"
)

var errPeerClosed = errors.New("the server closed the connection")

// conn is one connection of the lean transport and, between exchange and
// Release or Abort, its Response. It holds buffers only while bytes move.
type conn struct {
	owner     *lean
	socket    *net.TCPConn
	raw       syscall.RawConn
	stream    net.Conn // the socket, or TLS over it
	reused    bool
	idleLimit time.Duration
	expires   time.Time

	hooks   hooks
	onReady func(fd uintptr) bool // a method value, made once so that an exchange does not allocate it

	request  *Request // until it is written
	written  int
	writeErr error
	reply    *reply
}

var requests = sync.Pool{New: func() any { return new([]byte) }}

func newConn(owner *lean, socket *net.TCPConn) (*conn, error) {
	raw, err := socket.SyscallConn()
	if err != nil {
		socket.Close()
		return nil, err
	}
	c := &conn{owner: owner, socket: socket, raw: raw, stream: newDirect(socket, raw)}
	c.hooks.init(func() { _ = socket.SetDeadline(time.Unix(1, 0)) })
	c.onReady = c.writeThenWait
	return c, nil
}

// exchange writes req and reads the header of its response.
func (c *conn) exchange(ctx context.Context, req *Request) (sent bool, err error) {
	c.hooks.arm([2]context.Context{ctx, req.Stop})
	c.request, c.writeErr = req, nil
	err = c.raw.Read(c.onReady)
	if c.request != nil {
		c.request = nil
		return false, errPeerClosed
	}
	if err == nil {
		// Also after a failed write: a server may refuse a request without reading it all.
		err = c.readHeader()
	}
	if c.writeErr != nil && err != nil {
		return c.written > 0, c.writeErr
	}
	return true, err
}

// writeThenWait is the callback of a raw read. Its first run looks for a dead
// peer and writes; returning false then parks the caller, with no buffer and no
// futile read, until the reply arrives. Writing any earlier could lose that wake-up.
func (c *conn) writeThenWait(fd uintptr) (done bool) {
	if c.request == nil {
		return true
	}
	pending, closed := peek(fd)
	if closed || pending && c.reused {
		return true
	}
	c.written, c.writeErr = c.write(c.request)
	c.request = nil
	return c.writeErr != nil || pending
}

func (c *conn) write(req *Request) (int, error) {
	buf := requests.Get().(*[]byte)
	out := appendAll((*buf)[:0], req.Method, " ", req.Target, " HTTP/1.1\r\nHost: ", c.owner.host)
	if len(req.Body) > 0 {
		out = strconv.AppendInt(append(out, "\r\nContent-Length: "...), int64(len(req.Body)), 10)
	}
	for _, f := range req.Header {
		out = appendAll(out, "\r\n", f.Name, ": ", f.Value)
	}
	*buf = append(append(out, "\r\n\r\n"...), req.Body...)
	n, err := c.stream.Write(*buf)
	if cap(*buf) <= 1<<20 {
		requests.Put(buf)
	}
	return n, err
}

func appendAll(dst []byte, parts ...string) []byte {
	for _, part := range parts {
		dst = append(dst, part...)
	}
	return dst
}

func (c *conn) readHeader() error {
	c.reply = replies.Get().(*reply)
	c.reply.in.Reset(c.stream)
	if err := c.reply.readHeader(); err != nil {
		return err
	}
	c.idleLimit = idleLimit(c.Header("Keep-Alive"))
	return nil
}

func (c *conn) Status() int { return c.reply.status }

func (c *conn) Header(name string) string { return c.reply.header(name) }

func (c *conn) Values(name string) (values []string) {
	for _, f := range c.reply.fields {
		if f.is(name) {
			values = append(values, strings.Clone(f.Value))
		}
	}
	return values
}

func (c *conn) Read(p []byte) (int, error) { return c.reply.Read(p) }

func (c *conn) Release() {
	r := c.reply
	buffered := r.buffered()
	switch {
	case !c.hooks.disarm() || c.writeErr != nil || r.closes:
		c.close()
	case r.ended || r.left == 0 && string(buffered) == "0\r\n\r\n":
		if c.finish(0) {
			c.owner.put(c)
		} else {
			c.close()
		}
	case c.owner.lingers.Load() && !bytes.HasSuffix(buffered, []byte("\r\n0\r\n\r\n")):
		c.owner.drainLater(c)
	default:
		c.owner.put(c) // its next user reads the end, which has arrived by then
	}
}

func (c *conn) Abort() { c.close() }

// readable waits for more of the body, consuming none.
func (c *conn) readable(limit time.Duration) bool {
	_ = c.socket.SetReadDeadline(time.Now().Add(limit))
	_, err := c.reply.in.Peek(1)
	return !errors.Is(err, os.ErrDeadlineExceeded)
}

// finish reads to the end of the body, and reports whether c is fit for reuse.
func (c *conn) finish(limit time.Duration) bool {
	if limit > 0 {
		_ = c.socket.SetReadDeadline(time.Now().Add(limit))
		defer func() { _ = c.socket.SetReadDeadline(time.Time{}) }()
	}
	r := c.reply
	clean := drain(c, r.scratch[:]) && r.in.Buffered() == 0
	c.dropReply()
	return clean
}

func (c *conn) dropReply() {
	if r := c.reply; r != nil {
		c.reply = nil
		r.in.Reset(nil)
		replies.Put(r)
	}
}

// close skips TLS's closing alert, which could block on a full socket.
func (c *conn) close() {
	c.hooks.release()
	c.dropReply()
	c.socket.Close()
}
