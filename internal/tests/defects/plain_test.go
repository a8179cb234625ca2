//go:build linux

package defects

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"golang.org/x/oauth2"

	"github.com/mcpquake/mcpquake/pool"
)

const (
	revision = "2025-11-25"
	backoff  = 100 * time.Millisecond
)

var (
	errStale  = errors.New("404: the session is gone")
	errClosed = errors.New("the client is closed")
)

// plain is a small client of one upstream that shares no code with the pool.
// It is sound under the faults of the matrix, apart from its one defect.
type plain struct {
	defect defect
	server pool.Server
	http   *http.Client
	// chores holds everything that Close waits for.
	chores sync.WaitGroup

	mu      sync.Mutex // guards the fields below
	tokens  map[int]*token
	entries map[int]*entry
	// shelved holds entries that are out of use, and stay open until Close.
	shelved []*entry
	closed  bool
}

func newPlain(d defect, server pool.Server) *plain {
	transport := &http.Transport{MaxIdleConnsPerHost: 256, DisableKeepAlives: d == neverReuses}
	return &plain{defect: d, server: server, http: &http.Client{Transport: transport}, tokens: map[int]*token{}, entries: map[int]*entry{}}
}

func (c *plain) stdio() bool { return c.server.URL == "" }

func (c *plain) key(user int) int {
	if c.stdio() || c.defect == usersShareSession {
		return 0
	}
	return user
}

// with runs use on the user's session, and once more on a new one if that was stale.
func (c *plain) with(ctx context.Context, user int, use func(*session, *token) error) error {
	c.mu.Lock()
	if c.closed {
		c.mu.Unlock()
		return errClosed
	}
	e, bearer := c.entries[c.key(user)], c.tokens[user]
	if e == nil {
		e = &entry{plain: c, token: bearer}
		c.entries[c.key(user)] = e
	}
	e.calls.Add(1)
	c.mu.Unlock()
	defer e.calls.Done()

	s, err := e.session(ctx, nil)
	if err != nil {
		return err
	}
	err = use(s, bearer)
	if c.defect == cancelCloses && errors.Is(ctx.Err(), context.Canceled) {
		s.close()
	}
	if !errors.Is(err, errStale) || c.defect == keepsDeadSession || c.defect == siblingsFail && s.renewing.Swap(true) {
		return err
	}
	if s, err = e.session(ctx, s); err != nil {
		return err
	}
	return use(s, bearer)
}

func (c *plain) Do(ctx context.Context, _, user int, req pool.Request, buf []byte) ([]byte, error) {
	err := c.with(ctx, user, func(s *session, bearer *token) error {
		result, err := s.call(ctx, bearer, req.Method, string(req.Params))
		buf = append(buf, result...)
		return err
	})
	return buf, err
}

func (c *plain) Discover(ctx context.Context, upstream, user int, _ bool) (pool.Info, []mcp.Tool, error) {
	raw, err := c.Do(ctx, upstream, user, pool.Request{Method: "tools/list", Params: []byte("{}")}, nil)
	if err != nil {
		return pool.Info{}, nil, err
	}
	var list mcp.ListToolsResult
	err = json.Unmarshal(raw, &list)
	return pool.Info{Protocol: revision}, list.Tools, err
}

// Listen serves one subscriber for each user. It returns when its session ends, and the driver then subscribes again.
func (c *plain) Listen(ctx context.Context, _, user int, uri string, updated func()) error {
	var used *session
	if err := c.with(ctx, user, func(s *session, bearer *token) error {
		used = s
		s.listen(updated)
		_, err := s.call(ctx, bearer, "resources/subscribe", fmt.Sprintf(`{"uri":%q}`, uri))
		return err
	}); err != nil {
		return err
	}
	ended := used.life.Done()
	if c.defect == noReplay {
		ended = nil
	}
	select {
	case <-ended:
	case <-ctx.Done():
	}
	return errClosed
}

func (c *plain) SetCredential(_, user int, source func() oauth2.TokenSource) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.tokens[user] = &token{source: source(), storm: c.defect == refreshStorm}
	old := c.entries[c.key(user)]
	if old == nil || c.stdio() && c.defect != tokenInStdioKey {
		return
	}
	delete(c.entries, c.key(user))
	switch c.defect {
	case tokenInStdioKey:
		c.shelved = append(c.shelved, old)
	case abandonsOldEntry:
	default:
		c.chores.Go(old.retire)
	}
}

func (c *plain) Reconfigure(int, bool) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.retireAll()
	return nil
}

func (c *plain) retireAll() {
	for _, e := range c.entries {
		c.chores.Go(e.retire)
	}
	for _, e := range c.shelved {
		c.chores.Go(e.retire)
	}
	c.entries, c.shelved = map[int]*entry{}, nil
}

func (c *plain) Close(context.Context) error {
	c.mu.Lock()
	c.closed = true
	c.retireAll()
	c.mu.Unlock()
	c.chores.Wait()
	c.http.CloseIdleConnections()
	return nil
}

// entry holds one key's session.
type entry struct {
	*plain
	token *token
	calls sync.WaitGroup

	latestMu sync.Mutex
	latest   *handshake
}

type handshake struct {
	done    chan struct{}
	session *session
	err     error
}

func (h *handshake) finished() bool {
	select {
	case <-h.done:
		return true
	default:
		return false
	}
}

// session returns a session other than stale. Callers that need a new one share its handshake.
func (e *entry) session(ctx context.Context, stale *session) (*session, error) {
	e.latestMu.Lock()
	h := e.latest
	spent := h == nil || h.finished() && (h.err != nil || h.session == stale || h.session.life.Err() != nil)
	if spent || stale != nil && e.defect == everyCallerRenews {
		h = e.shake(ctx, h, stale)
		e.latest = h
	}
	e.latestMu.Unlock()
	select {
	case <-h.done:
		return h.session, h.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (e *entry) shake(ctx context.Context, previous *handshake, stale *session) *handshake {
	h := &handshake{done: make(chan struct{})}
	if e.defect != tiedHandshake {
		ctx = context.WithoutCancel(ctx)
	}
	failed := previous != nil && previous.finished() && previous.err != nil
	e.chores.Go(func() {
		defer close(h.done)
		if stale != nil {
			stale.end()
		}
		if failed {
			pause(ctx, backoff)
		}
		h.session, h.err = e.open(ctx, stale)
	})
	return h
}

// retire closes the entry once its calls and its handshake have finished.
func (e *entry) retire() {
	if h := e.last(); h != nil && !h.finished() && e.defect == closeDuringConnect {
		return
	}
	if e.defect != evictsUnderCall {
		e.calls.Wait()
	}
	if h := e.last(); h != nil {
		if <-h.done; h.err == nil {
			h.session.close()
		}
	}
}

func (e *entry) last() *handshake {
	e.latestMu.Lock()
	defer e.latestMu.Unlock()
	return e.latest
}

// token is one grant's access token.
type token struct {
	source oauth2.TokenSource
	storm  bool
	mu     sync.Mutex
	access string
}

// other returns a token other than the refused one.
func (t *token) other(refused string) (string, error) {
	if t.storm && refused != "" {
		// The way to a real token endpoint, during which other calls are refused too.
		pause(context.Background(), 100*time.Millisecond)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.access == "" || t.access == refused || t.storm && refused != "" {
		fresh, err := t.source.Token()
		if err != nil {
			return "", err
		}
		t.access = fresh.AccessToken
	}
	return t.access, nil
}

// pause reports whether ctx outlasted it.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
