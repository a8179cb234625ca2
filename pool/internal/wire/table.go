package wire

import (
	"context"
	"sync"

	"github.com/mcpquake/mcpquake/pool/internal/rpc"
)

// table matches replies to calls, where all replies come on one stream.
// Whoever removes a waiter from it must wake that waiter.
type table struct {
	spare sync.Pool // of waiters; not global, since a channel cannot leave a host's synctest bubble

	mu      sync.Mutex
	waiters map[int64]*waiter
	err     error // why no more are taken
}

type waiter struct {
	wake    chan struct{}
	opening bool
	buf     []byte
	reply   error // the server's error
	ended   error // set instead of a reply
	out     outgoing
}

func (t *table) newWaiter(buf []byte, opening bool) *waiter {
	w, ok := t.spare.Get().(*waiter)
	if !ok {
		w = &waiter{wake: make(chan struct{}, 1)}
	}
	w.buf, w.opening = buf, opening
	return w
}

func (t *table) free(w *waiter) {
	w.buf, w.reply, w.ended = nil, nil, nil
	if cap(w.out.line) <= maxPooled {
		t.spare.Put(w)
	}
}

func (t *table) add(id int64, w *waiter) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.err != nil {
		return t.err
	}
	if t.waiters == nil {
		t.waiters = map[int64]*waiter{}
	}
	t.waiters[id] = w
	return nil
}

func (t *table) remove(id int64) *waiter {
	t.mu.Lock()
	defer t.mu.Unlock()
	w := t.waiters[id]
	delete(t.waiters, id)
	return w
}

// await returns when w has its reply, or with w.ended set.
func (t *table) await(ctx context.Context, id int64, w *waiter) {
	select {
	case <-w.wake:
	case <-ctx.Done():
		t.giveUp(id, w, ctx.Err())
	}
}

// giveUp ends w with err, unless its reply is already being delivered.
func (t *table) giveUp(id int64, w *waiter, err error) {
	if t.remove(id) == nil {
		<-w.wake
	} else {
		w.ended = err
	}
}

// dispatch routes the messages in data. A reply that nobody waits for is dropped.
// It reports whether data was JSON-RPC.
func (t *table) dispatch(data []byte, sink Sink) bool {
	return rpc.Each(data, func(m rpc.Message) {
		if m.Method != "" {
			sink.Receive(m)
		} else if w := t.remove(m.Number()); w != nil {
			w.buf, w.reply = m.Outcome(w.buf)
			w.wake <- struct{}{}
		}
	})
}

// abort ends every call but those of the handshake.
func (t *table) abort(err error) { t.end(err, false) }

// close ends every call, and refuses new ones.
func (t *table) close(err error) { t.end(err, true) }

func (t *table) end(err error, forGood bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if forGood && t.err == nil {
		t.err = err
	}
	for id, w := range t.waiters {
		if forGood || !w.opening {
			delete(t.waiters, id)
			w.ended = err
			w.wake <- struct{}{}
		}
	}
}
