package pool

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/mcpquake/mcpquake/pool/internal/retry"
	"github.com/mcpquake/mcpquake/pool/internal/wire"
)

// maxRefusals is how often in a row a new session may refuse a subscription,
// over a few seconds, before its subscribers are told.
const maxRefusals = 8

// Subscription is one subscriber's cursor over the updates of a resource.
type Subscription struct {
	topic  *topic
	cursor int64 // the number of the next update; topic.mu guards it
	closed chan struct{}
	once   sync.Once
}

type topicKey struct {
	who Peer
	uri string
}

// topic is one user's interest in one resource. It outlives sessions and
// entries: its goroutine attaches it to each in turn.
type topic struct {
	topicKey
	pool        *Pool
	life        context.Context
	end         context.CancelCauseFunc
	ready       chan struct{} // closed once it has first been subscribed
	subscribers int           // Pool.mu guards it

	mu      sync.Mutex
	history []string      // a ring of URIs; update n is at n % Options.History
	count   int64         // of updates so far
	news    chan struct{} // if set, closed by the next update
}

// Subscribe returns once the server has accepted the subscription; ctx bounds
// only that. The subscription then lasts until Close, through restarts,
// rotations and reconfigurations. Changes made while no session exists go
// unannounced.
func (c *Client) Subscribe(ctx context.Context, uri string) (*Subscription, error) {
	p, key := c.pool, topicKey{c.who, uri}
	p.mu.Lock()
	if p.closed.Load() {
		p.mu.Unlock()
		return nil, ErrClosed
	}
	t := p.topics[key]
	if t == nil || t.life.Err() != nil {
		t = &topic{topicKey: key, pool: p, ready: make(chan struct{})}
		t.life, t.end = context.WithCancelCause(context.Background())
		p.topics[key] = t
		p.running.Go(t.keep)
	}
	t.subscribers++
	t.mu.Lock()
	sub := &Subscription{topic: t, cursor: t.count, closed: make(chan struct{})}
	t.mu.Unlock()
	p.mu.Unlock()

	select {
	case <-t.ready:
		return sub, nil
	case <-t.life.Done():
		sub.Close()
		return nil, context.Cause(t.life)
	case <-ctx.Done():
		sub.Close()
		return nil, &TransportError{Err: ctx.Err()}
	}
}

// Next waits for an update. Once the subscription has ended it returns why:
// ErrClosed, ErrRevoked, ErrUnknownServer, or a new session's lasting refusal.
func (s *Subscription) Next(ctx context.Context) (Update, error) {
	for {
		select {
		case <-s.closed:
			return Update{}, ErrClosed
		default:
		}
		update, news := s.read()
		if news == nil {
			return update, nil
		}
		select {
		case <-news:
		case <-s.closed:
		case <-s.topic.life.Done():
			return Update{}, context.Cause(s.topic.life)
		case <-ctx.Done():
			return Update{}, ctx.Err()
		}
	}
}

// read returns the next update, or else a channel that announces it.
func (s *Subscription) read() (Update, <-chan struct{}) {
	t := s.topic
	t.mu.Lock()
	defer t.mu.Unlock()
	if s.cursor == t.count {
		if t.news == nil {
			t.news = make(chan struct{})
		}
		return Update{}, t.news
	}
	kept := int64(len(t.history))
	missed := max(0, t.count-kept-s.cursor)
	s.cursor += missed + 1
	return Update{URI: t.history[(s.cursor-1)%kept], Missed: int(missed)}, nil
}

// Close ends the subscription. The last one for a resource unsubscribes, in the background.
func (s *Subscription) Close() {
	s.once.Do(func() {
		close(s.closed)
		t, p := s.topic, s.topic.pool
		p.mu.Lock()
		defer p.mu.Unlock()
		if t.subscribers--; t.subscribers == 0 {
			t.end(ErrClosed)
			if p.topics[t.topicKey] == t {
				delete(p.topics, t.topicKey)
			}
		}
	})
}

func (p *Pool) endTopics(why error, match func(Peer) bool) {
	for key, t := range p.topics {
		if match(key.who) {
			t.end(why)
			delete(p.topics, key)
		}
	}
}

func (t *topic) publish(uri string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.history) < t.pool.opts.History {
		t.history = append(t.history, uri)
	} else {
		t.history[t.count%int64(len(t.history))] = uri
	}
	t.count++
	if t.news != nil {
		close(t.news)
		t.news = nil
	}
}

// keep holds the topic subscribed until it ends.
func (t *topic) keep() {
	var backoff retry.Backoff
	subscribed := false
	for first, refusals := (tries{}), 0; t.life.Err() == nil; {
		began := time.Now()
		e, err := t.pool.find(t.who, false)
		if err == nil {
			err = e.with(t.life, func(s *session) error {
				return s.follow(t, func() {
					if refusals = 0; !subscribed {
						subscribed = true
						close(t.ready)
					}
				})
			})
			e.release()
		}
		failure, failed := errors.AsType[*wire.Failure](err)
		if err != nil && !errors.Is(err, ErrFull) && (!failed || failure.Reply != nil && failure.Status < 500 || errors.Is(err, wire.ErrNoStream)) {
			refusals++
		}
		switch {
		case err == nil && (e.isRetired() || time.Since(began) >= retry.Settled):
			backoff.Reset()
		case err != nil && !subscribed && (!failed || !first.allow(failure, e)), refusals == maxRefusals:
			if e != nil {
				err = e.export(context.Background(), err)
			}
			t.end(err)
		default:
			_ = retry.Sleep(t.life, backoff.Next()) // the loop's condition sees the end
		}
	}
}
