package tap

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"strconv"

	"github.com/valyala/fasthttp"

	"github.com/mcpquake/mcpquake/results/journal"
)

// fasthttp parses headers in place, so a buffer that starts at headerRoom grows to headerLimit when they need it.
const (
	headerRoom  = 4 << 10
	headerLimit = 1 << 20
)

// readGrowing calls read, and again with a larger buffer if the headers did not fit.
func readGrowing(in **bufio.Reader, read func(*bufio.Reader) error) error {
	err := read(*in)
	if _, small := errors.AsType[*fasthttp.ErrSmallBuffer](err); small && (*in).Size() < headerLimit {
		*in = bufio.NewReaderSize(*in, headerLimit)
		return read(*in)
	}
	return err
}

// serveHTTP1 keeps a read waiting on both halves, so that either peer's close is seen at once.
func (p *proxy) serveHTTP1(l *link, client, server net.Conn) {
	// The capacity lets a request be forwarded while the reply before it is still being flushed.
	sent := make(chan *post, 2)
	p.workers.Go(func() { l.end(p.returnReplies(sent, client, server)) })
	l.end(p.forwardRequests(l, sent, client, server))
}

// forwardRequests runs until the link ends, and says who ended it.
func (p *proxy) forwardRequests(l *link, sent chan<- *post, client, server net.Conn) journal.Outcome {
	in := bufio.NewReaderSize(client, headerRoom)
	var req fasthttp.Request
	var wire []byte
	next := func(in *bufio.Reader) error { return readRequest(&req, in, client) }
	for {
		if readGrowing(&in, next) != nil {
			return journal.HungUp
		}
		h := &req.Header
		forward, own := p.admit(l, l.gone, request{string(h.Method()), h.RequestURI(), h.Peek(sessionHeader),
			h.Peek("Authorization"), h.Peek(versionHeader), h.Peek(resumeHeader), h.Peek("Cookie"), req.Body()})
		if own != nil {
			if _, err := io.WriteString(client, own.http1()); err != nil || h.ConnectionClose() {
				return journal.HungUp
			}
			continue
		}
		if forward == nil {
			return journal.Lost
		}
		forward.last, forward.chunks = h.ConnectionClose(), h.IsHTTP11()
		select {
		case sent <- forward:
		case <-l.gone:
			return journal.Lost
		}
		h.SetHost(p.upstream.Host)
		if accepted := h.Peek("Accept-Encoding"); len(accepted) > 0 {
			h.Set("Accept-Encoding", readable(string(accepted)))
		}
		wire = append(h.AppendBytes(wire[:0]), req.Body()...)
		if _, err := server.Write(wire); err != nil {
			return journal.Lost
		}
	}
}

func readRequest(req *fasthttp.Request, in *bufio.Reader, client io.Writer) error {
	if err := req.ReadLimitBody(in, largest); err != nil {
		return err
	}
	if req.MayContinue() {
		_, _ = io.WriteString(client, "HTTP/1.1 100 Continue\r\n\r\n")
		req.Header.Del("Expect")
		if err := req.ContinueReadBody(in, largest); err != nil {
			return err
		}
	}
	req.Header.SetNoDefaultContentType(true)
	if n := len(req.Body()); n > 0 {
		req.Header.SetContentLength(n)
	}
	return nil
}

func (a *answer) http1() string {
	head := "HTTP/1.1 " + strconv.Itoa(a.status) + " " + http.StatusText(a.status) + "\r\n"
	for _, field := range a.header {
		head += field[0] + ": " + field[1] + "\r\n"
	}
	return head + "Content-Length: " + strconv.Itoa(len(a.body)) + "\r\n\r\n" + a.body
}

// returnReplies runs until the link ends, and says who ended it.
func (p *proxy) returnReplies(sent <-chan *post, client, server net.Conn) journal.Outcome {
	in := bufio.NewReaderSize(server, headerRoom)
	out := &http1Sink{client: client}
	var scratch bytes.Buffer
	for {
		h := &out.header
		if readGrowing(&in, h.Read) != nil {
			return journal.Lost
		}
		if h.StatusCode() < http.StatusOK {
			continue
		}
		var answered *post
		select {
		case answered = <-sent:
		default:
			// Servers send an unasked 408 before they close an idle connection.
			return journal.Lost
		}
		h.SetNoDefaultContentType(true)
		if h.StatusCode()/100 == 3 {
			h.Set("Location", p.relocate(string(h.Peek("Location"))))
		}
		r := response{h.StatusCode(), string(h.Peek(sessionHeader)), replicaOf(h.Peek(journal.ReplicaHeader)),
			isEventStream(string(h.ContentType())), bodyOf(h, in, answered.verb)}
		if string(h.ContentEncoding()) == "gzip" && r.body != http.NoBody {
			h.SetContentEncoding("")
			r.body = &unzipped{from: r.body}
		}
		length := h.ContentLength()
		out.frame(length, answered.chunks, r)
		closes := h.ConnectionClose()
		answered.link.spent.Store(closes && !answered.last)
		err := p.relay(answered, r, out, &scratch)
		if err == nil {
			err = out.finish()
		}
		if errors.Is(err, errAbandoned) || err == nil && answered.last {
			return journal.HungUp
		}
		if err != nil || closes || length == chunked && h.ReadTrailer(in) != nil {
			return journal.Lost
		}
	}
}

// fasthttp's content lengths for bodies that state none.
const (
	chunked    = -1
	untilClose = -2
)

func bodyOf(h *fasthttp.ResponseHeader, in *bufio.Reader, verb string) io.Reader {
	switch length := h.ContentLength(); {
	case verb == http.MethodHead || h.StatusCode() == http.StatusNoContent || h.StatusCode() == http.StatusNotModified:
		return http.NoBody
	case length == chunked:
		return httputil.NewChunkedReader(in)
	// The spec makes a 202 empty, and some servers neither say so nor close.
	case length < 0 && h.StatusCode() == http.StatusAccepted:
		return http.NoBody
	case length < 0:
		return in
	default:
		return &exactly{in, length}
	}
}

// exactly is io.LimitReader, except that a body cut short is an error.
type exactly struct {
	from io.Reader
	left int
}

func (e *exactly) Read(p []byte) (int, error) {
	if e.left == 0 {
		return 0, io.EOF
	}
	n, err := e.from.Read(p[:min(len(p), e.left)])
	if e.left -= n; e.left == 0 {
		return n, io.EOF
	}
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return n, err
}

type http1Sink struct {
	client  net.Conn
	header  fasthttp.ResponseHeader
	pending []byte
	// framing is chunked, untilClose, or anything else for a stated length.
	framing int
}

// frame chooses the upstream's own framing, since a proxy before the tap buffers by it.
// Only a stream cannot keep a stated length, as the tap may rewrite it.
func (s *http1Sink) frame(length int, clientChunks bool, r response) {
	switch s.framing = length; {
	case r.body == http.NoBody:
		s.framing = 0
	case r.stream && length >= 0 && clientChunks:
		s.framing = chunked
	case r.stream && length >= 0:
		s.framing = untilClose
		s.header.SetConnectionClose()
	}
}

func (s *http1Sink) whole(body []byte) {
	if s.framing < 0 {
		s.openStream()
	} else {
		s.head()
		s.pending = strconv.AppendInt(append(s.pending, "Content-Length: "...), int64(len(body)), 10)
		s.pending = append(s.pending, "\r\n\r\n"...)
	}
	if len(body) > 0 {
		s.event(body)
	}
}

// head writes the upstream's headers, less those that frame the body. fasthttp's
// own writer would start a goroutine, to keep a Date header fresh, that never ends.
func (s *http1Sink) head() {
	s.pending = strconv.AppendInt(append(append(s.pending, s.header.Protocol()...), ' '), int64(s.header.StatusCode()), 10)
	s.pending = append(append(append(s.pending, ' '), s.header.StatusMessage()...), "\r\n"...)
	for name, value := range s.header.All() {
		if string(name) != "Content-Length" && string(name) != "Transfer-Encoding" {
			s.pending = append(append(append(append(s.pending, name...), ": "...), value...), "\r\n"...)
		}
	}
}

func (s *http1Sink) openStream() {
	if s.head(); s.framing == chunked {
		s.pending = append(s.pending, "Transfer-Encoding: chunked\r\n"...)
	}
	s.pending = append(s.pending, "\r\n"...)
}

func (s *http1Sink) event(raw []byte) {
	if s.framing != chunked {
		s.pending = append(s.pending, raw...)
		return
	}
	s.pending = append(strconv.AppendInt(s.pending, int64(len(raw)), 16), "\r\n"...)
	s.pending = append(append(s.pending, raw...), "\r\n"...)
}

func (s *http1Sink) finish() error {
	if s.framing == chunked {
		s.pending = append(s.pending, "0\r\n\r\n"...)
	}
	return s.flush()
}

func (s *http1Sink) flush() error {
	if len(s.pending) == 0 {
		return nil
	}
	_, err := s.client.Write(s.pending)
	s.pending = s.pending[:0]
	if err != nil {
		return errAbandoned
	}
	return nil
}
