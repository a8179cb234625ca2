package httpx

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/mcpquake/mcpquake/pool/internal/rpc"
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

type encoder struct {
	header fasthttp.RequestHeader
	buf    []byte
}

type reply struct {
	fasthttp.Response
	small   *bufio.Reader
	in      *bufio.Reader // small, or a larger one over it for a large header
	ended   bool
	scratch [64]byte
}

var (
	encoders = sync.Pool{New: func() any { return new(encoder) }}
	replies  = sync.Pool{New: func() any { return &reply{small: bufio.NewReaderSize(nil, 2048)} }}
)

func newConn(owner *lean, socket *net.TCPConn, stream net.Conn) (*conn, error) {
	raw, err := socket.SyscallConn()
	if err != nil {
		socket.Close()
		return nil, err
	}
	c := &conn{owner: owner, socket: socket, raw: raw, stream: stream}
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
	e := encoders.Get().(*encoder)
	h := &e.header
	h.Reset()
	h.DisableNormalizing()
	h.SetMethod(req.Method)
	h.SetRequestURI(req.Target)
	h.SetHost(c.owner.host)
	if len(req.Body) > 0 {
		h.SetContentLength(len(req.Body))
	}
	for _, f := range req.Header {
		h.Add(f.Name, f.Value)
	}
	e.buf = append(h.AppendBytes(e.buf[:0]), req.Body...)
	n, err := c.stream.Write(e.buf)
	if cap(e.buf) <= 1<<20 {
		encoders.Put(e)
	}
	return n, err
}

func (c *conn) readHeader() error {
	r := replies.Get().(*reply)
	r.small.Reset(c.stream)
	r.in, r.ended = r.small, false
	c.reply = r
	for interim := 0; interim < 8; interim++ {
		// fasthttp would report any error here as the end of the file.
		if _, err := r.in.Peek(1); err != nil {
			return err
		}
		if err := r.Header.Read(r.in); err != nil {
			if _, small := errors.AsType[*fasthttp.ErrSmallBuffer](err); !small || r.in != r.small {
				break // fasthttp's text quotes the bytes, which may echo a credential
			}
			r.in = bufio.NewReaderSize(r.small, maxHeaderBytes)
			continue
		}
		if status := r.StatusCode(); status >= http.StatusOK {
			r.ended = r.Header.ContentLength() == 0 || status == http.StatusNoContent || status == http.StatusNotModified
			c.idleLimit = idleLimit(rpc.View(r.Header.Peek("Keep-Alive")))
			r.StreamBody = true
			return r.ReadBody(r.in, 0)
		}
	}
	return errors.New("the HTTP response header is malformed, cut short or over 64 KiB")
}

func (c *conn) Status() int { return c.reply.StatusCode() }

func (c *conn) Header(name string) []byte { return c.reply.Header.Peek(name) }

func (c *conn) Read(p []byte) (int, error) {
	if c.reply.ended {
		return 0, io.EOF
	}
	n, err := c.reply.BodyStream().Read(p)
	c.reply.ended = err == io.EOF
	return n, err
}

func (c *conn) Release() {
	r := c.reply
	buffered, _ := r.in.Peek(r.in.Buffered())
	switch {
	case !c.hooks.disarm() || c.writeErr != nil || r.ConnectionClose():
		c.close()
	case r.ended || string(buffered) == "0\r\n\r\n":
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
	clean := drain(c, r.scratch[:]) && r.in.Buffered()+r.small.Buffered() == 0
	c.dropReply()
	return clean
}

func (c *conn) dropReply() {
	if r := c.reply; r != nil {
		c.reply, r.in = nil, nil
		r.Reset()
		r.small.Reset(nil)
		replies.Put(r)
	}
}

// close skips TLS's farewell, which could block on a full socket.
func (c *conn) close() {
	c.hooks.release()
	c.dropReply()
	c.socket.Close()
}
