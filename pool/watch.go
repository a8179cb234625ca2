package pool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/tidwall/gjson"

	"github.com/mcpquake/mcpquake/pool/internal/retry"
	"github.com/mcpquake/mcpquake/pool/internal/rpc"
	"github.com/mcpquake/mcpquake/pool/internal/wire"
)

const maxUnsubscribes = 10

// watch is one session's subscription to one URI. On stdio the topics of
// several users share it.
type watch struct {
	uri    string
	topics map[*topic]struct{} // session.mu guards it and users
	users  int                 // topics, and those still leaving

	turn   sync.Mutex // orders subscribing and unsubscribing, and guards the rest
	active bool       // the server has it
	owed   bool       // the server may have it
	listen *listen
}

// listen is a subscriptions/listen request of 2026-07-28.
type listen struct {
	watch    *watch
	cancel   context.CancelFunc
	accepted chan bool
	done     chan struct{}
	err      error
}

// follow feeds t from this session, and calls ready once it does. It returns
// when t ends or must move on.
func (s *session) follow(t *topic, ready func()) error {
	s.mu.Lock()
	w := s.watches[t.uri]
	if w == nil {
		if s.watches == nil {
			s.watches, s.listens = map[string]*watch{}, map[int64]*listen{}
		}
		w = &watch{uri: t.uri, topics: map[*topic]struct{}{}}
		s.watches[t.uri] = w
	}
	w.topics[t] = struct{}{}
	w.users++
	s.mu.Unlock()
	defer s.leave(w, t)

	broken, err := s.subscribe(t.life, w)
	if err != nil {
		return err
	}
	ready()
	select {
	case <-t.life.Done():
	case <-s.life.Done():
	case <-s.entry.inService.Done():
	case <-broken:
	}
	return nil
}

// subscribe asks the server unless it has w already. On 2026-07-28 the channel
// is closed when the subscription breaks.
func (s *session) subscribe(ctx context.Context, w *watch) (broken <-chan struct{}, err error) {
	w.turn.Lock()
	defer w.turn.Unlock()
	ctx, cancel := context.WithTimeout(ctx, s.entry.pool.opts.HandshakeTimeout)
	defer cancel()
	if s.modern {
		return s.startListen(ctx, w)
	}
	if w.active {
		return nil, nil
	}
	if err := s.listen(ctx); err != nil {
		return nil, err
	}
	_, err = s.call(ctx, wire.Call{Method: "resources/subscribe", Params: encode(object{"uri": w.uri})}, nil)
	failure, failed := errors.AsType[*wire.Failure](err)
	w.active = err == nil
	w.owed = w.owed || w.active || failed && failure.MayHaveRun
	return nil, err
}

func (s *session) startListen(ctx context.Context, w *watch) (<-chan struct{}, error) {
	if l := w.listen; l != nil {
		select {
		case <-l.done:
		default:
			return l.done, nil
		}
	}
	id := rpc.NextID()
	life, cancel := context.WithCancel(s.life)
	l := &listen{watch: w, cancel: cancel, accepted: make(chan bool, 1), done: make(chan struct{})}
	w.listen = l
	s.mu.Lock()
	s.listens[id] = l
	s.mu.Unlock()
	s.workers.Go(func() {
		defer close(l.done)
		defer cancel()
		params := encode(object{"notifications": object{"resourceSubscriptions": []string{w.uri}}})
		_, l.err = s.call(life, wire.Call{ID: id, Method: "subscriptions/listen", Params: params}, nil)
		s.mu.Lock()
		delete(s.listens, id)
		s.mu.Unlock()
	})
	err := fmt.Errorf("pool: the server declines a subscription to %q", w.uri)
	select {
	case accepted := <-l.accepted:
		if accepted {
			return l.done, nil
		}
	case <-l.done:
		err = cmp.Or(l.err, err)
	case <-ctx.Done():
		err = &wire.Failure{Err: ctx.Err()}
	}
	l.stop()
	return nil, err
}

func (l *listen) stop() {
	l.cancel()
	<-l.done
}

// leave detaches t. The last to leave unsubscribes, unless the session is ending anyway.
func (s *session) leave(w *watch, t *topic) {
	s.mu.Lock()
	delete(w.topics, t)
	s.mu.Unlock()
	var backoff retry.Backoff
	for tries := 1; !s.unsubscribe(w) && tries < maxUnsubscribes; tries++ {
		ctx, cancel := s.whileCurrent()
		_ = retry.Sleep(ctx, backoff.Next()) // unsubscribe sees the end
		cancel()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if w.users--; w.users == 0 {
		delete(s.watches, w.uri)
	}
}

// unsubscribe reports whether nothing is left to do.
func (s *session) unsubscribe(w *watch) bool {
	w.turn.Lock()
	defer w.turn.Unlock()
	s.mu.Lock()
	wanted := len(w.topics) > 0
	s.mu.Unlock()
	if wanted {
		return true
	}
	if w.listen != nil {
		w.listen.stop()
	}
	ctx, cancel := s.whileCurrent()
	defer cancel()
	if w.active = false; !w.owed || s.life.Err() != nil || s.entry.isRetired() {
		return true
	}
	_, err := s.call(ctx, wire.Call{Method: "resources/unsubscribe", Params: encode(object{"uri": w.uri})}, nil)
	w.owed = err != nil && codeOf(err) != rpc.CodeMethodNotFound
	return !w.owed
}

// whileCurrent bounds a step that is pointless once the session is lost or its entry retired.
func (s *session) whileCurrent() (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithTimeout(s.life, s.entry.pool.opts.HandshakeTimeout)
	unhook := context.AfterFunc(s.entry.inService, cancel)
	return ctx, func() { unhook(); cancel() }
}

func subscriptionID(params string) int64 {
	return gjson.Get(params, "_meta."+gjson.Escape(metaPrefix+"subscriptionId")).Int()
}

func (s *session) acknowledge(params string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if l := s.listens[subscriptionID(params)]; l != nil {
		granted := gjson.Get(params, "notifications.resourceSubscriptions").Array()
		select {
		case l.accepted <- slices.ContainsFunc(granted, func(uri gjson.Result) bool { return uri.Str == l.watch.uri }):
		default:
		}
	}
}

// publish hands an update to the topics of its resource or, since a server may
// name a part of what was subscribed to, of the nearest resource above it.
func (s *session) publish(params string) {
	uri := strings.Clone(gjson.Get(params, "uri").Str)
	s.mu.Lock()
	defer s.mu.Unlock()
	w := s.watches[uri]
	if l := s.listens[subscriptionID(params)]; l != nil {
		w = l.watch
	}
	for above := uri; w == nil && strings.Contains(above, "/"); {
		slash := strings.LastIndexByte(above, '/')
		w, above = cmp.Or(s.watches[above[:slash+1]], s.watches[above[:slash]]), above[:slash]
	}
	if w != nil {
		for t := range w.topics {
			t.publish(uri)
		}
	}
}
