package backend

import (
	"errors"
	"io"
	"net/http"
	"time"
)

// Bounds on the replies that are kept. A larger one is passed on, and not replayed.
const (
	replyBytes   = 8 << 20
	atStartBytes = 16 << 20
	laterBytes   = 64 << 20
	// grain is how finely a stream's timing is kept, and mostPieces how long.
	grain      = 10 * time.Millisecond
	mostPieces = 10_000
)

// recording is a request that was forwarded, and its reply.
type recording struct {
	*request
	tool    string
	atStart bool
	// done is closed once finished is true. Memory.mu guards that and reply, which is nil if it could not be kept.
	done     chan struct{}
	finished bool
	reply    *reply
}

type reply struct {
	// status is 0 if the backend could not be reached, or gave no answer.
	status          int
	header, trailer http.Header
	// after is the time to its header, from when the request had a connection.
	after  time.Duration
	pieces []piece
}

type piece struct {
	after time.Duration
	bytes []byte
}

// copier keeps a body as it is read.
type copier struct {
	io.ReadCloser
	memory  *Memory
	atStart bool
	began   time.Time
	reply   *reply
	size    int
	// whole is true once the end was read, and over if it did not fit.
	whole, over bool
}

func (c *copier) Read(b []byte) (int, error) {
	n, err := c.ReadCloser.Read(b)
	c.whole = errors.Is(err, io.EOF)
	if n == 0 || c.over {
		return n, err
	}
	if c.size+n > replyBytes || len(c.reply.pieces) >= mostPieces || !c.memory.hold(n, c.atStart) {
		c.drop()
		return n, err
	}
	c.size += n
	now, pieces := time.Since(c.began), c.reply.pieces
	if len(pieces) == 0 || now-pieces[len(pieces)-1].after > grain {
		pieces = append(pieces, piece{after: now})
	}
	last := &pieces[len(pieces)-1]
	last.bytes = append(last.bytes, b[:n]...)
	c.reply.pieces = pieces
	return n, err
}

func (c *copier) drop() {
	c.memory.hold(-c.size, c.atStart)
	c.size, c.over, c.reply.pieces = 0, true, nil
}

// hold reports whether there is room for n more bytes, and takes it if so.
func (m *Memory) hold(n int, atStart bool) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	held, limit := &m.held, laterBytes
	if atStart {
		held, limit = &m.heldAtStart, atStartBytes
	}
	if *held+n > limit {
		return false
	}
	*held += n
	return true
}

func (m *Memory) finish(r *recording, kept *reply) {
	m.mu.Lock()
	defer m.mu.Unlock()
	r.finished, r.reply = true, kept
	close(r.done)
}

// play gives the reply again, at the speed at which it came. It reports whether there was one to give.
func (kept *reply) play(w http.ResponseWriter, r *http.Request, began time.Time) bool {
	if !pause(r.Context(), kept.after-time.Since(began)) || kept.status == 0 {
		return false
	}
	for name, values := range kept.header {
		w.Header()[name] = values
	}
	w.WriteHeader(kept.status)
	for _, each := range kept.pieces {
		if wait := each.after - time.Since(began); wait > grain {
			_ = http.NewResponseController(w).Flush()
			pause(r.Context(), wait)
		}
		if _, err := w.Write(each.bytes); err != nil {
			return false
		}
	}
	for name, values := range kept.trailer {
		w.Header()[http.TrailerPrefix+name] = values
	}
	return true
}
