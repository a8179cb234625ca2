package wire

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/mcpquake/mcpquake/pool/internal/retry"
	"github.com/mcpquake/mcpquake/pool/internal/rpc"
)

// maxReopenDelay is where the backoff ends for a server that opens the stream only to end it.
const maxReopenDelay = 30 * time.Second

// listener is the state of a session's GET stream.
type listener struct {
	running sync.WaitGroup

	mu      sync.Mutex
	cancel  context.CancelFunc // nil until it starts
	stopped bool
	open    bool
	err     error         // of the last attempt
	changed chan struct{} // closed, and replaced, after each attempt
}

func (l *listener) stop() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.stopped = true; l.cancel != nil {
		l.cancel()
	}
}

func (l *listener) report(open bool, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.open, l.err = open, err
	if open || err != nil {
		close(l.changed)
		l.changed = make(chan struct{})
	}
}

// Listen implements Wire.
func (w *Streamable) Listen(ctx context.Context) error {
	l := &w.listener
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case w.NoStream:
		return &Failure{Err: fmt.Errorf("%w that this client would open", ErrNoStream)}
	case l.stopped:
		return &Failure{Stale: true, Err: errClosed}
	case l.open:
		return nil
	case errors.Is(l.err, ErrNoStream):
		return l.err
	case l.cancel == nil:
		var life context.Context
		life, l.cancel = context.WithCancel(context.Background())
		l.changed = make(chan struct{})
		l.running.Go(func() { w.listen(life) })
	}
	changed := l.changed
	l.mu.Unlock()
	select {
	case <-changed:
		l.mu.Lock()
		return l.err
	case <-ctx.Done():
		l.mu.Lock()
		return &Failure{Err: ctx.Err()}
	}
}

// listen keeps the GET stream open for as long as the session lasts.
func (w *Streamable) listen(ctx context.Context) {
	x := new(exchange) // a used one could bring large buffers, and this one lasts
	var backoff retry.Backoff
	for offered := false; ; {
		resp, f := w.openStream(ctx, x)
		backoff.Limit = 0
		if f == nil {
			offered = true
			w.listener.report(true, nil)
			w.Sink.StreamOpened()
			opened := time.Now()
			heard := false
			for x.events.open(resp, w.MaxMessage); x.events.next() == nil; heard = true {
				if x.events.isMessage() {
					unasked := answer{found: true}
					unasked.take(x.events.data, w.Sink)
				}
			}
			resp.Abort()
			w.listener.report(false, nil)
			w.Sink.StreamEnded()
			if time.Since(opened) >= retry.Settled {
				backoff.Reset()
			} else if !heard && x.events.retry == 0 {
				backoff.Limit = maxReopenDelay
			}
		} else if w.listener.report(false, w.explain(ctx, x, f, offered)); errors.Is(f, ErrNoStream) {
			return
		}
		if retry.Sleep(ctx, max(x.events.retry, backoff.Next())) != nil {
			w.listener.report(false, &Failure{Stale: true, Err: errClosed})
			return
		}
	}
}

// explain decides what a refused GET means, and amends f to say so.
func (w *Streamable) explain(ctx context.Context, x *exchange, f *Failure, offered bool) *Failure {
	f.MayHaveRun = false
	switch {
	case f.Temporary(), f.Status == http.StatusUnauthorized, f.Status == http.StatusConflict:
	case offered:
		w.checkSession(ctx, w.auth, f)
		x.events.lastID = x.events.lastID[:0] // in case that was what the server refused
	case f.Status == http.StatusNotFound || f.mentionsSession():
		// A router with no route for GET says 404 too. A ping tells that from a lost session.
		_, err := w.Call(ctx, Call{ID: rpc.NextID(), Method: "ping"}, nil)
		if failed, ok := errors.AsType[*Failure](err); ok {
			return &Failure{Status: failed.Status, Stale: failed.Stale, Err: failed.Err}
		}
		fallthrough
	case f.Status < http.StatusInternalServerError:
		if !errors.Is(f, ErrNoStream) {
			f.Err = fmt.Errorf("%w (%w)", ErrNoStream, f.Err)
		}
	}
	return f
}
