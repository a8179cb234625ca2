package httpx

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"

	"github.com/mcpquake/mcpquake/pool/internal/rpc"
)

// These quote nothing, since a response may echo a credential.
var (
	errBadHeader = errors.New("the HTTP response header is malformed, cut short or over 64 KiB")
	errBadChunk  = errors.New("the HTTP response's chunks are malformed")
)

// reply reads one HTTP/1.x response (RFC 9112) in memory that is used again,
// which net/http's reader cannot do.
type reply struct {
	in      *bufio.Reader
	head    []byte
	fields  []Field // views of head
	status  int
	left    int64 // of the body or the chunk; negative if the body lasts until the connection ends
	chunked bool
	inChunk bool // the line break after a chunk is unread
	closes  bool // the connection serves no other request
	ended   bool
	scratch [64]byte
}

var replies = sync.Pool{New: func() any { return &reply{in: bufio.NewReaderSize(nil, 2048)} }}

// readHeader reads up to the body of the final response.
func (r *reply) readHeader() error {
	for range 8 {
		if _, err := r.in.Peek(1); err != nil {
			return err
		}
		if !r.readLines() || !r.parse() {
			break
		}
		if r.status >= http.StatusOK {
			return nil
		}
	}
	return errBadHeader
}

// readLines fills head with the lines up to an empty one.
func (r *reply) readLines() bool {
	r.head = r.head[:0]
	for whole := true; len(r.head) <= maxHeaderBytes; {
		line, err := r.in.ReadSlice('\n')
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return false
		}
		if whole && isBlank(line) {
			return true
		}
		r.head, whole = append(r.head, line...), err == nil
	}
	return false
}

func isBlank(line []byte) bool { return string(line) == "\r\n" || string(line) == "\n" }

func (r *reply) parse() bool {
	line, rest, _ := strings.Cut(rpc.View(r.head), "\n")
	if len(line) < len("HTTP/1.1 200") || !strings.HasPrefix(line, "HTTP/1.") || line[8] != ' ' {
		return false
	}
	code, _, _ := strings.Cut(strings.TrimSpace(line[9:]), " ")
	status, err := strconv.ParseUint(code, 10, 16)
	if err != nil || status < 100 || len(code) != 3 {
		return false
	}
	r.status, r.fields, r.left = int(status), r.fields[:0], -1
	r.chunked, r.inChunk, r.closes = false, false, line[7] == '0'
	for rest != "" {
		line, rest, _ = strings.Cut(rest, "\n")
		if line[0] == ' ' || line[0] == '\t' {
			continue // the obsolete folding of a long value
		}
		name, value, ok := strings.Cut(line, ":")
		f := Field{name, strings.TrimSpace(value)}
		// A value may be sent back, as a session id is.
		if !ok || strings.IndexByte(f.Value, '\r') >= 0 || !r.frame(f) {
			return false
		}
		r.fields = append(r.fields, f)
	}
	if r.status == http.StatusNoContent || r.status == http.StatusNotModified {
		r.chunked, r.left = false, 0
	} else if r.chunked {
		r.left = 0
	}
	r.ended, r.closes = r.left == 0 && !r.chunked, r.closes || r.left < 0
	return true
}

// frame notes what f says about the end of the body, and reports whether that makes sense.
func (r *reply) frame(f Field) bool {
	switch {
	case f.is("Content-Length"):
		n, err := strconv.ParseUint(f.Value, 10, 63)
		if err != nil || r.left >= 0 && r.left != int64(n) {
			return false
		}
		r.left = int64(n)
	case f.is("Transfer-Encoding"):
		r.chunked = strings.EqualFold(f.Value, "chunked")
		return r.chunked || strings.EqualFold(f.Value, "identity")
	case f.is("Connection"):
		for option := range strings.SplitSeq(f.Value, ",") {
			if option = strings.TrimSpace(option); strings.EqualFold(option, "close") {
				r.closes = true
				break
			} else if strings.EqualFold(option, "keep-alive") {
				r.closes = false
			}
		}
	}
	return true
}

func (r *reply) header(name string) string {
	for _, f := range r.fields {
		if f.is(name) {
			return f.Value
		}
	}
	return ""
}

func (r *reply) Read(p []byte) (n int, err error) {
	if r.chunked && r.left == 0 && !r.ended {
		if err := r.nextChunk(); err != nil {
			return 0, cutShort(err)
		}
	}
	if r.ended {
		return 0, io.EOF
	}
	if r.left < 0 {
		n, err = r.in.Read(p)
		r.ended = err == io.EOF
		return n, err
	}
	n, err = r.in.Read(p[:min(int64(len(p)), r.left)])
	if r.left -= int64(n); r.left > 0 {
		return n, cutShort(err)
	}
	if r.ended = !r.chunked; r.ended {
		return n, io.EOF
	}
	// Whatever is buffered after this is then news, to those who look.
	if r.inChunk = !bytes.HasPrefix(r.buffered(), []byte("\r\n")); !r.inChunk {
		_, _ = r.in.Discard(2)
	}
	return n, nil
}

func (r *reply) buffered() []byte {
	data, _ := r.in.Peek(r.in.Buffered())
	return data
}

func (r *reply) nextChunk() error {
	line, err := r.in.ReadSlice('\n')
	if err == nil && r.inChunk {
		if r.inChunk = false; !isBlank(line) {
			return errBadChunk
		}
		line, err = r.in.ReadSlice('\n')
	}
	if err != nil {
		return err
	}
	digits, _, _ := strings.Cut(rpc.View(line), ";")
	size, err := strconv.ParseUint(strings.TrimSpace(digits), 16, 63)
	if err != nil {
		return errBadChunk
	}
	r.left = int64(size)
	for trailers := 0; size == 0 && !r.ended; trailers += len(line) {
		if line, err = r.in.ReadSlice('\n'); err != nil {
			return err
		} else if trailers > maxHeaderBytes {
			return errBadChunk
		}
		r.ended = isBlank(line)
	}
	return nil
}

func cutShort(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}
