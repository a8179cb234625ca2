//go:build linux

package defects

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/tidwall/gjson"
)

// session is the plain client's JSON-RPC, over HTTP or to a child.
type session struct {
	*entry
	life      context.Context
	end       context.CancelFunc
	closing   sync.Once
	lastID    atomic.Int64
	renewing  atomic.Bool
	listening sync.Once

	// child is nil over HTTP.
	child *child
	// header is what each HTTP request says of the session. The handshake alone writes it.
	header http.Header
	// unreachable is true from a broken request until a probe is answered. probing holds the one prober's turn.
	unreachable atomic.Bool
	probing     chan struct{}
}

func (e *entry) open(ctx context.Context, previous *session) (_ *session, err error) {
	s := &session{entry: e, header: http.Header{}, probing: make(chan struct{}, 1)}
	s.life, s.end = context.WithCancel(context.Background())
	if e.stdio() {
		if s.child, err = spawn(s); err != nil {
			return nil, err
		}
	}
	if leftOver := map[defect]string{staleSessionID: sessionHeader, staleRevision: revisionHeader}[e.defect]; leftOver != "" && previous != nil {
		s.header.Set(leftOver, previous.header.Get(leftOver))
	}
	const hello = `{"protocolVersion":"` + revision + `","capabilities":{},"clientInfo":{"name":"plain","version":"1"}}`
	if _, err = s.call(ctx, e.token, "initialize", hello); err == nil {
		err = s.notify(ctx, "notifications/initialized", "{}")
	}
	if err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (s *session) call(ctx context.Context, bearer *token, method, params string) ([]byte, error) {
	id := s.lastID.Add(1)
	if s.defect == reusesIDs {
		id %= 4
	}
	message := fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":%q,"params":%s}`, id, method, params)
	var reply []byte
	var err error
	if s.child != nil {
		reply, err = s.child.exchange(ctx, id, message)
	} else {
		reply, err = s.exchange(ctx, bearer, message)
	}
	if err != nil && ctx.Err() != nil && method != "initialize" && s.defect != silentCancel {
		_ = s.notify(context.WithoutCancel(ctx), "notifications/cancelled", fmt.Sprintf(`{"requestId":%d}`, id))
	}
	if err != nil {
		return nil, err
	}
	result := gjson.GetBytes(reply, "result")
	if !result.Exists() {
		return nil, errors.New("the reply has no result")
	}
	return []byte(result.Raw), nil
}

func (s *session) notify(ctx context.Context, method, params string) error {
	message := fmt.Sprintf(`{"jsonrpc":"2.0","method":%q,"params":%s}`, method, params)
	if s.child != nil {
		return s.child.send(message)
	}
	_, err := s.post(ctx, s.token, message)
	return err
}

func (s *session) close() {
	s.closing.Do(func() {
		s.end()
		if s.child != nil {
			s.child.stop()
		} else if s.header.Get(sessionHeader) != "" {
			s.delete()
		}
	})
}
