package reference

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
)

const (
	ticksURI     = "quake://ticks"
	tickEvery    = 100 * time.Millisecond
	maxResources = 1000 // in one session
)

// A session is one client's state. Ending it cancels its calls.
type session struct {
	ctx             context.Context // carries the session, for mcp-go and the tools
	end             context.CancelFunc
	acknowledgement chan mcp.JSONRPCNotification // only for subscriptions/listen
	deaf            bool                         // to changes of the tool list
	changes         *changes
	told            int // the changes that the client has heard of, guarded by their lock
	lastAsked       atomic.Int64
	asked           sync.Map // by request id, a chan []byte for the client's response
	parked          sync.Map // by event id, a chan any for the reply

	mu         sync.Mutex
	revision   string
	declared   mcp.ClientCapabilities
	calls      map[string]*context.CancelFunc // by request id
	resources  map[string]server.ServerResource
	subscribed []string
	// ticker runs only while something is subscribed. A session's streams share
	// it, so each update travels on one of them.
	ticker *time.Ticker
}

var (
	_ server.SessionWithResources                = (*session)(nil)
	_ server.SessionWithResourceSubscriptionsErr = (*session)(nil)
)

func (c *core) newSession(parent context.Context) *session {
	s := &session{calls: map[string]*context.CancelFunc{}, ticker: time.NewTicker(time.Hour), changes: c.changes}
	c.changes.take(&s.told)
	s.ticker.Stop()
	s.ctx, s.end = context.WithCancel(c.mcp.WithContext(parent, s))
	return s
}

func sessionOf(ctx context.Context) *session { return server.ClientSessionFromContext(ctx).(*session) }

// begin makes a request cancellable by its id until finish is called.
func (s *session) begin(id string) (ctx context.Context, finish func()) {
	if id == "" {
		return s.ctx, func() {}
	}
	ctx, cancel := context.WithCancel(s.ctx)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.calls[id] = &cancel
	return ctx, func() {
		cancel()
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.calls[id] == &cancel { // a faulty client may have reused the id
			delete(s.calls, id)
		}
	}
}

func (s *session) cancel(id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if cancel := s.calls[id]; cancel != nil {
		(*cancel)()
	}
}

// publish sends an update of each subscribed resource at each tick, and word
// of each change to the tool list, until ctx or the session ends.
func (s *session) publish(ctx context.Context, meta map[string]any, send func(any)) {
	for {
		untold, changed := s.changes.take(&s.told)
		// On 2026-07-28 only a subscriptions/listen, which has a meta, hears of them.
		for ; untold > 0 && !s.deaf && (meta != nil || s.getRevision() != ""); untold-- {
			send(notification(mcp.MethodNotificationToolsListChanged, meta, nil))
		}
		select {
		case <-changed:
			continue
		case <-ctx.Done():
			return
		case <-s.ctx.Done():
			return
		case <-s.ticker.C:
		}
		for _, uri := range s.SubscribedResources() {
			send(notification(mcp.MethodNotificationResourceUpdated, meta, map[string]any{"uri": uri}))
		}
	}
}

// tickingResource reads as the number of ticks since 1970, so it keeps rising
// across restarts.
func tickingResource(uri, name string) server.ServerResource {
	return server.ServerResource{
		Resource: mcp.NewResource(uri, name, mcp.WithMIMEType("text/plain"),
			mcp.WithResourceDescription("A counter that rises every 100 ms.")),
		Handler: func(context.Context, mcp.ReadResourceRequest) ([]mcp.ResourceContents, error) {
			ticks := fmt.Sprint(time.Now().UnixNano() / int64(tickEvery))
			return []mcp.ResourceContents{mcp.TextResourceContents{URI: uri, MIMEType: "text/plain", Text: ticks}}, nil
		},
	}
}

// addResource reports false if the session is full.
func (s *session) addResource(r server.ServerResource) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, exists := s.resources[r.Resource.URI]; !exists && len(s.resources) >= maxResources {
		return false
	}
	if s.resources == nil {
		s.resources = map[string]server.ServerResource{}
	}
	s.resources[r.Resource.URI] = r
	return true
}

func (s *session) agree(revision string, declared mcp.ClientCapabilities) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.revision, s.declared = revision, declared
}

func (s *session) getRevision() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.revision
}

// The rest is what mcp-go asks of a session.

// SessionID is empty so that mcp-go keeps no state of its own under it.
func (s *session) SessionID() string { return "" }
func (s *session) Initialize()       {}
func (s *session) Initialized() bool { return true }

func (s *session) NotificationChannel() chan<- mcp.JSONRPCNotification { return s.acknowledgement }

func (s *session) GetSessionResources() map[string]server.ServerResource {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.resources)
}

func (s *session) SetSessionResources(resources map[string]server.ServerResource) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.resources = maps.Clone(resources)
}

func (s *session) SubscribeToResource(uri string) { _ = s.SubscribeToResourceErr(uri) }

func (s *session) SubscribeToResourceErr(uri string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, exists := s.resources[uri]; !exists && uri != ticksURI {
		return fmt.Errorf("%q: %w", uri, server.ErrResourceNotFound)
	}
	if len(s.subscribed) == 0 {
		s.ticker.Reset(tickEvery)
	}
	if !slices.Contains(s.subscribed, uri) {
		s.subscribed = append(s.subscribed, uri)
	}
	return nil
}

func (s *session) UnsubscribeFromResource(uri string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.subscribed = slices.DeleteFunc(s.subscribed, func(u string) bool { return u == uri }); len(s.subscribed) == 0 {
		s.ticker.Stop()
	}
}

func (s *session) SubscribedResources() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.subscribed)
}

func (s *session) IsSubscribedToResource(uri string) bool {
	return slices.Contains(s.SubscribedResources(), uri)
}
