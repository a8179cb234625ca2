package pool

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpquake/mcpquake/pool/internal/wire"
)

// Event is something that happened to a server or a session.
type Event struct {
	Kind EventKind
	// Peer's User is empty for a shared child, and for an outage.
	Peer
	// Detail is a cause, a revision or a quotation, without secrets.
	Detail string
	// Took is how long a handshake lasted, or how long a session had lived.
	Took time.Duration
}

// EventKind names an Event, and is the message of its log record.
type EventKind string

// What happens to servers and sessions.
const (
	EventSessionOpened   EventKind = "session-opened"
	EventHandshakeFailed EventKind = "handshake-failed"
	EventSessionLost     EventKind = "session-lost"   // the server forgot it, or died
	EventSessionClosed   EventKind = "session-closed" // by the pool
	EventServerDown      EventKind = "server-down"
	EventServerUp        EventKind = "server-up"
	EventCallResent      EventKind = "call-resent"
	EventStreamOpened    EventKind = "stream-opened" // the GET stream
	EventStreamEnded     EventKind = "stream-ended"
	EventTokenFailed     EventKind = "token-failed"
	EventHandlerPanicked EventKind = "handler-panicked"
	EventToolRejected    EventKind = "tool-rejected" // left out of a list for its x-mcp-header
)

// What the pool works around, and another client may not.
const (
	EventWrongStatus  EventKind = "wrong-status"  // a lost session got 400, not 404
	EventRedirected   EventKind = "redirected"    // a request got 307 or 308
	EventStrayOutput  EventKind = "stray-output"  // a line on stdout is not JSON-RPC
	EventProbeIgnored EventKind = "probe-ignored" // a child ignored server/discover, or died of it
)

// Forgiven reports whether the pool worked around something that another client may not.
func (k EventKind) Forgiven() bool {
	return k == EventWrongStatus || k == EventRedirected || k == EventStrayOutput || k == EventProbeIgnored
}

// level spares the log: what is forgiven can come with every call, so only the first warns.
func (k EventKind) level(count int64) slog.Level {
	switch {
	case k == EventHandshakeFailed, k == EventSessionLost, k == EventServerDown, k == EventTokenFailed, k == EventHandlerPanicked,
		(k.Forgiven() || k == EventToolRejected) && count == 1:
		return slog.LevelWarn
	case k == EventSessionOpened, k == EventSessionClosed, k == EventServerUp:
		return slog.LevelInfo
	}
	return slog.LevelDebug
}

// ServerStats is a snapshot of one server. The counts last until RemoveServer.
type ServerStats struct {
	Calls    int64 // calls that have begun
	Failures int64 // of those, the ones that ended in a *TransportError
	InFlight int64 // calls now under way, or waiting under MaxCalls
	Entries  int64 // entries now in use
	Down     bool  // an outage has begun, and no request has been answered since
	Events   map[EventKind]int64
}

// figures is what is counted for a server, through changes of its settings.
type figures struct {
	calls, failures, inFlight atomic.Int64

	mu     sync.Mutex
	events map[EventKind]int64
}

func (f *figures) count(kind EventKind) int64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.events == nil {
		f.events = map[EventKind]int64{}
	}
	f.events[kind]++
	return f.events[kind]
}

// ServerStats returns the figures of each server, by its id.
func (p *Pool) ServerStats() map[string]ServerStats {
	p.sweepIfDue()
	p.mu.RLock()
	defer p.mu.RUnlock()
	entries := map[string]int64{}
	for key := range p.entries {
		entries[key.Server]++
	}
	all := map[string]ServerStats{}
	for id, up := range p.servers {
		f := up.figures
		f.mu.Lock()
		all[id] = ServerStats{
			Calls: f.calls.Load(), Failures: f.failures.Load(), InFlight: f.inFlight.Load(),
			Entries: entries[id], Down: up.down.Load(), Events: maps.Clone(f.events),
		}
		f.mu.Unlock()
	}
	return all
}

func (p *Pool) emit(f *figures, e Event) {
	level := e.Kind.level(f.count(e.Kind))
	if p.opts.OnEvent != nil {
		p.opts.OnEvent(e)
	}
	if log := p.opts.Logger; log != nil {
		attrs := []slog.Attr{slog.String("server", e.Server)}
		if e.User != "" {
			attrs = append(attrs, slog.String("user", e.User))
		}
		if e.Detail != "" {
			attrs = append(attrs, slog.String("detail", e.Detail))
		}
		if e.Took != 0 {
			attrs = append(attrs, slog.Duration("took", e.Took))
		}
		log.LogAttrs(context.Background(), level, string(e.Kind), attrs...)
	}
}

func (e *entry) emit(kind EventKind, detail string, took time.Duration) {
	e.pool.emit(e.upstream.figures, Event{Kind: kind, Peer: e.key, Detail: e.redact(detail), Took: took})
}

// outage is given the cause when one begins, and nil when it ends.
func (p *Pool) outage(id string, up *upstream, cause error) {
	event := Event{Kind: EventServerUp, Peer: Peer{Server: id}}
	if up.down.Store(cause != nil); cause != nil {
		event.Kind, event.Detail = EventServerDown, wire.Redact(cause.Error(), up.endpoint.Secrets())
	}
	p.emit(up.figures, event)
}

// ended reports, once, the end of a session that had opened. lost is nil if the pool ended it.
func (s *session) ended(lost error) {
	opened := s.openedAt.Swap(nil)
	if opened == nil {
		return
	}
	if lost == nil {
		s.entry.emit(EventSessionClosed, "", time.Since(*opened))
		return
	}
	if f, ok := errors.AsType[*wire.Failure](lost); ok && f.WrongStatus {
		s.entry.emit(EventWrongStatus, lost.Error(), 0)
	}
	s.entry.emit(EventSessionLost, lost.Error(), time.Since(*opened))
}

func (s *session) Redirected(status int, target string) {
	path, _, _ := strings.Cut(target, "?")
	s.entry.emit(EventRedirected, fmt.Sprintf("HTTP %d to %.200q", status, s.entry.redact(path)), 0)
}

func (s *session) Stray(line []byte) {
	s.entry.emit(EventStrayOutput, fmt.Sprintf("%.200q", s.entry.redact(string(line[:min(len(line), 4096)]))), 0)
}

func (s *session) StreamOpened() { s.entry.emit(EventStreamOpened, "", 0) }

func (s *session) StreamEnded() {
	if s.catalog.forget(); s.life.Err() == nil {
		s.entry.emit(EventStreamEnded, "", 0)
	}
}
