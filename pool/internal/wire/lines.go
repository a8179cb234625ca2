package wire

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strconv"
	"time"
)

// lines splits a stream into lines. Unlike bufio.Scanner it can be reused,
// looks at each byte of a huge line once, and gives a large buffer back.
type lines struct {
	src      io.Reader
	limit    int
	size     int  // of the buffer, unless a line needs more
	bareCR   bool // a lone CR ends a line too
	buf      []byte
	start    int // of the unread part of buf
	searched int // bytes after start that hold no line break
	afterCR  bool
	err      error
}

// next returns a line that is valid until the next call. An unended last line is dropped.
func (l *lines) next() ([]byte, error) {
	for {
		rest := l.buf[l.start:]
		if l.afterCR && len(rest) > 0 {
			if l.afterCR = false; rest[0] == '\n' {
				l.start++
				continue
			}
		}
		end := l.lineBreak(rest[l.searched:])
		if end >= 0 {
			end += l.searched
		}
		if end > l.limit || end < 0 && len(rest) > l.limit {
			return nil, ErrTooLarge
		}
		if end >= 0 {
			l.start, l.searched, l.afterCR = l.start+end+1, 0, rest[end] == '\r'
			return rest[:end], nil
		}
		if l.searched = len(rest); l.err != nil {
			return nil, l.err
		}
		l.fill(rest)
	}
}

func (l *lines) lineBreak(data []byte) int {
	lf := bytes.IndexByte(data, '\n')
	if l.bareCR {
		if lf >= 0 {
			data = data[:lf]
		}
		if cr := bytes.IndexByte(data, '\r'); cr >= 0 {
			return cr
		}
	}
	return lf
}

func (l *lines) fill(rest []byte) {
	if l.start > 0 {
		if cap(l.buf) > maxPooled && len(rest) < l.size {
			l.buf = make([]byte, 0, l.size)
		}
		l.buf, l.start = append(l.buf[:0], rest...), 0
	}
	if len(l.buf) == cap(l.buf) {
		l.buf = slices.Grow(l.buf, max(len(l.buf), l.size))
	}
	n, err := l.src.Read(l.buf[len(l.buf):cap(l.buf)])
	l.buf, l.err = l.buf[:len(l.buf)+n], err
}

// events reads server-sent events. lastID and retry outlast a stream, for resuming it.
type events struct {
	lines  lines
	limit  int
	fresh  bool
	name   []byte
	data   []byte
	id     []byte // becomes lastID when its event is complete
	lastID []byte
	retry  time.Duration
}

func (e *events) open(src io.Reader, limit int) {
	e.lines = lines{src: src, limit: limit + len("data: "), size: 512, bareCR: true, buf: e.lines.buf[:0]}
	e.limit, e.fresh, e.id = limit, true, append(e.id[:0], e.lastID...)
}

// next reads an event that has data, into name and data.
func (e *events) next() error {
	if cap(e.data) > maxPooled {
		e.data = nil
	}
	e.name, e.data = e.name[:0], e.data[:0]
	for {
		line, err := e.lines.next()
		if errors.Is(err, ErrTooLarge) || len(e.data) > e.limit {
			return tooLarge(e.limit)
		} else if err != nil {
			return err
		}
		if e.fresh {
			line, e.fresh = bytes.TrimPrefix(line, []byte("\uFEFF")), false
		}
		if len(line) == 0 {
			if e.lastID = append(e.lastID[:0], e.id...); len(e.data) > 0 {
				return nil
			}
			e.name = e.name[:0]
			continue
		}
		field, value, _ := bytes.Cut(line, []byte(":"))
		value = bytes.TrimPrefix(value, []byte(" "))
		switch string(field) {
		case "data":
			if len(e.data) > 0 {
				e.data = append(e.data, '\n')
			}
			e.data = append(e.data, value...)
		case "event":
			e.name = append(e.name[:0], value...)
		case "id":
			if !bytes.ContainsFunc(value, func(r rune) bool { return r < ' ' || r == 0x7f }) {
				e.id = append(e.id[:0], value...)
			}
		case "retry":
			if ms, err := strconv.ParseUint(string(value), 10, 32); err == nil {
				e.retry = time.Duration(ms) * time.Millisecond
			}
		}
	}
}

func (e *events) isMessage() bool { return len(e.name) == 0 || string(e.name) == "message" }
