package wire

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"sync"
	"time"

	"github.com/mcpquake/mcpquake/pool/internal/rpc"
)

const (
	batchBytes = 64 << 10
	// flushGrace is how long Close waits for a server to take another batch.
	flushGrace = time.Second
	// reasonGrace is how long a failed write waits for the reader to learn why.
	reasonGrace = 2 * time.Second
)

// Stream is stdio framing: one message a line. One goroutine reads, and one
// writes whatever has queued up, so no caller can block on a full pipe.
type Stream struct {
	cfg       Config
	conn      io.ReadWriteCloser
	calls     table
	unhook    func() bool
	work      chan struct{} // wakes the writer
	progress  chan struct{} // the writer took a batch
	readDone  chan struct{}
	writeDone chan struct{}
	over      chan struct{} // closed by fail
	failure   sync.Once

	mu      sync.Mutex
	queue   outgoing // the head of a ring
	taken   int64    // bytes that the writer has taken from the queue
	written int64    // of those, the bytes that the server may have
	closing bool
}

// outgoing is a line on its way. Stream.mu guards it while it is queued.
type outgoing struct {
	line       []byte
	prev, next *outgoing     // nil unless queued
	end        int64         // its last byte's place in the stream, once taken
	took       chan struct{} // if set, closed when the line is taken
}

// NewStream takes ownership of conn.
func NewStream(conn io.ReadWriteCloser, cfg Config) *Stream {
	s := &Stream{
		cfg: cfg, conn: conn,
		work: make(chan struct{}, 1), progress: make(chan struct{}, 1),
		readDone: make(chan struct{}), writeDone: make(chan struct{}), over: make(chan struct{}),
	}
	s.queue.prev, s.queue.next = &s.queue, &s.queue
	s.unhook = context.AfterFunc(cfg.Abort, func() { s.calls.abort(context.Cause(cfg.Abort)) })
	go s.read()
	go s.write()
	return s
}

// Call implements Wire.
func (s *Stream) Call(ctx context.Context, call Call, buf []byte) ([]byte, error) {
	w := s.calls.newWaiter(buf, call.Opening)
	defer s.calls.free(w)
	w.out.line = append(rpc.AppendRequest(w.out.line[:0], call.ID, call.Method, call.Params, call.Meta), '\n')
	if err := s.calls.add(call.ID, w); err != nil {
		return buf, &Failure{Stale: true, Err: err}
	}
	if !call.Opening && s.cfg.Abort.Err() != nil {
		s.calls.giveUp(call.ID, w, s.cfg.Abort.Err())
		return buf, &Failure{Err: context.Cause(s.cfg.Abort)}
	}
	s.enqueue(&w.out)
	s.calls.await(ctx, call.ID, w)
	sent := s.withdraw(&w.out)
	if w.ended == nil {
		return w.buf, w.reply
	}
	select {
	case <-s.over:
		return buf, &Failure{MayHaveRun: sent, Stale: !sent, Err: w.ended}
	default:
	}
	if sent && !call.Opening && s.cfg.Cleanup.Err() == nil {
		s.enqueue(&outgoing{line: append(rpc.Cancellation(call.ID), '\n')})
	}
	return buf, &Failure{MayHaveRun: sent, Err: w.ended}
}

// Send implements Wire. Lines keep their order, so it need not wait for the write.
func (s *Stream) Send(ctx context.Context, message []byte) error {
	out := &outgoing{line: append(message, '\n'), took: make(chan struct{})}
	s.enqueue(out)
	select {
	case <-out.took:
		return nil
	case <-s.over:
		return &Failure{Stale: true, Err: errClosed}
	case <-ctx.Done():
		return &Failure{MayHaveRun: s.withdraw(out), Err: ctx.Err()}
	}
}

// Speak implements Wire.
func (s *Stream) Speak(string) {}

// Listen implements Wire.
func (s *Stream) Listen(context.Context) error { return nil }

func (s *Stream) enqueue(out *outgoing) {
	s.mu.Lock()
	first := s.queue.next == &s.queue
	out.prev, out.next = s.queue.prev, &s.queue
	out.prev.next, s.queue.prev = out, out
	s.mu.Unlock()
	if first {
		signal(s.work)
	}
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (out *outgoing) unlink() {
	out.prev.next, out.next.prev = out.next, out.prev
	out.prev, out.next = nil, nil
}

// withdraw takes a line out of the queue, and reports whether the server may have it.
func (s *Stream) withdraw(out *outgoing) (sent bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if out.next != nil {
		out.unlink()
		return false
	}
	return out.end-1 <= s.written // a server may act on a line without its line break
}

func (s *Stream) takeBatch(batch []byte) (_ []byte, closing bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.queue.next != &s.queue && len(batch) < batchBytes {
		out := s.queue.next
		out.unlink()
		batch = append(batch, out.line...)
		out.end = s.taken + int64(len(batch))
		if out.took != nil {
			close(out.took)
		}
	}
	s.taken += int64(len(batch))
	s.written = s.taken
	return batch, s.closing
}

func (s *Stream) write() {
	defer close(s.writeDone)
	var batch []byte
	for closing := false; ; {
		select {
		case <-s.over:
			return
		default:
		}
		if batch, closing = s.takeBatch(batch[:0]); len(batch) == 0 {
			if closing {
				return
			}
			select {
			case <-s.work:
				runtime.Gosched() // callers that are ready to run join this batch
			case <-s.over:
			}
			continue
		}
		if n, err := s.conn.Write(batch); err != nil {
			s.mu.Lock()
			s.written -= int64(len(batch) - n)
			s.mu.Unlock()
			select {
			case <-s.over:
			case <-time.After(reasonGrace):
				s.fail(fmt.Errorf("the server stopped reading: %w", err))
			}
			return
		}
		signal(s.progress)
		if cap(batch) > maxPooled {
			batch = nil
		}
	}
}

func (s *Stream) read() {
	defer close(s.readDone)
	in := lines{src: s.conn, limit: s.cfg.MaxMessage, size: 32 << 10}
	for {
		line, err := in.next()
		if err == nil {
			if !s.calls.dispatch(line, s.cfg.Sink) && len(bytes.TrimSpace(line)) > 0 {
				s.cfg.Sink.Stray(line)
			}
			continue
		}
		if errors.Is(err, ErrTooLarge) {
			s.fail(tooLarge(in.limit))
			_, _ = io.Copy(io.Discard, s.conn) // a server stuck in its write would not see its input end
		} else if errors.Is(err, io.EOF) {
			s.fail(errors.New("the server closed the stream"))
		} else {
			s.fail(err)
		}
		return
	}
}

func (s *Stream) fail(err error) {
	s.failure.Do(func() {
		close(s.over)
		s.cfg.Sink.Lost(err)
		s.calls.close(err)
	})
}

// Close implements Wire. It first writes the cancellations that are still queued.
func (s *Stream) Close(ctx context.Context) {
	s.unhook()
	s.mu.Lock()
	s.closing = true
	s.mu.Unlock()
	signal(s.work)
	for flushing := true; flushing; {
		flushing = false
		select {
		case <-s.progress:
			flushing = true
		case <-s.writeDone:
		case <-s.over:
		case <-ctx.Done():
		case <-time.After(flushGrace):
		}
	}
	s.fail(errClosed)
	s.conn.Close()
	<-s.writeDone
	<-s.readDone
}
