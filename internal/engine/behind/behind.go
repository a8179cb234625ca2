// Package behind makes a server's backends fail, and records what the server then does. It judges nothing.
package behind

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/mcpquake/mcpquake/analysis"
	"github.com/mcpquake/mcpquake/internal/engine/bare"
	"github.com/mcpquake/mcpquake/results/journal"
	"github.com/mcpquake/mcpquake/targets/backend"
)

// The checks that Failures and Silence gather evidence for, and all of them.
var (
	OfFailures = []journal.Check{errorsReported, recovers, gentle, noDoubled}
	OfSilence  = []journal.Check{waitsEnd, recovers}
	Checks     = []journal.Check{waitsEnd, errorsReported, recovers, gentle, noDoubled}
)

const (
	errorsReported = analysis.BackendErrorsReported
	waitsEnd       = analysis.BackendWaitsEnd
	recovers       = analysis.BackendRecovers
	gentle         = analysis.GentleOnBackend
	noDoubled      = analysis.NoDoubledRequest
)

// HostsGiveUp is how long a host waits for a call, and how long a server may take to recover.
const HostsGiveUp = time.Minute

// Tool is one that is known to work.
type Tool struct {
	Name   string
	Writes bool
	// Shown is the call, for evidence.
	Shown string
	// Hosts are the backends that it calls, and Opaque those of them that get no HTTP.
	Hosts, Opaque []string
}

// Stage is a copy of the server that nothing else uses.
type Stage struct {
	Proxy *backend.Proxy
	Tools []Tool
	// Call makes one. When ctx ends it cancels the call as a host would. Its error says why the tool may not be called.
	Call func(ctx context.Context, tool string) (bare.Answer, error)
	// Ended says how the server's process ended, if it has.
	Ended  func() string
	Record func(journal.Event)
	// Rest watches what the server uses while it is left alone, after what the words say.
	Rest func(words string)
	// Scrub hides secrets.
	Scrub func(string) string
	// Wants reports whether any of the checks is asked for.
	Wants func(checks ...journal.Check) bool
	// Until is when no further trial should begin, and Patient is true if one may then still take HostsGiveUp.
	Until   time.Time
	Patient bool
}

// scene is a Stage in use.
type scene struct {
	Stage
	ctx context.Context
	// callers are the calls under way.
	callers sync.WaitGroup

	mu sync.Mutex // guards the fields below
	// watch gets the sightings that come now.
	watch *watch
	// held has, for each connection, the watch that saw its latest request.
	held map[int64]*watch
}

func (s Stage) play(ctx context.Context, act func(*scene)) {
	ctx, cancel := context.WithCancel(ctx)
	playing := &scene{Stage: s, ctx: ctx, held: map[int64]*watch{}}
	s.Proxy.Watch(playing.sight)
	act(playing)
	cancel()
	playing.callers.Wait()
	s.Proxy.Watch(nil)
}

// watch is the requests to one host, or to any, from a moment until the next watch begins.
type watch struct {
	began        time.Time
	host         string
	routes, keys []uint64
	requests     []journal.Asked
	count        int
	// adapted is true if a request came through an adapter for proxies.
	adapted bool
	// asked is closed at the first request, and left when the server first gives up on one.
	asked, left chan struct{}
}

// requestsKept shows a storm, and bounds the event.
const requestsKept = 64

func (s *scene) watchFor(host string) *watch {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.watch = &watch{began: time.Now(), host: host, asked: make(chan struct{}), left: make(chan struct{})}
	return s.watch
}

func (s *scene) sight(seen backend.Sighting) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if seen.Left {
		s.held[seen.Conn].leave(seen.Conn)
		return
	}
	w := s.watch
	if w == nil || w.host != "" && w.host != seen.Host {
		return
	}
	w.host, w.adapted = seen.Host, w.adapted || seen.Adapted
	w.count++
	if w.count == 1 {
		close(w.asked)
	}
	if len(w.requests) < requestsKept {
		s.held[seen.Conn] = w
		w.requests = append(w.requests, journal.Asked{After: time.Since(w.began), Conn: seen.Conn, Method: seen.Method,
			Route: number(&w.routes, seen.Route), Key: number(&w.keys, seen.Key), Writes: seen.Writes})
	}
}

func (w *watch) leave(conn int64) {
	if w == nil {
		return
	}
	if !isClosed(w.left) {
		close(w.left)
	}
	for i := range w.requests {
		w.requests[i].Left = w.requests[i].Left || w.requests[i].Conn == conn
	}
}

// number stands for a hash, from which a path could be guessed.
func number(known *[]uint64, hash uint64) int {
	if hash != 0 && !slices.Contains(*known, hash) {
		*known = append(*known, hash)
	}
	return slices.Index(*known, hash) + 1
}

func (s *scene) seen(w *watch, tool Tool, did journal.Conduct) *journal.Behind {
	s.mu.Lock()
	defer s.mu.Unlock()
	return &journal.Behind{Tool: tool.Name, Host: w.host, Did: did, Requests: slices.Clone(w.requests), Count: w.count}
}

// call is one that is under way. Its other fields may be read once done is closed.
type call struct {
	began  time.Time
	done   chan struct{}
	cancel context.CancelFunc
	answer bare.Answer
	// barred says why it was not made.
	barred error
}

func (s *scene) start(tool Tool) *call {
	ctx, cancel := context.WithCancel(s.ctx)
	c := &call{began: time.Now(), done: make(chan struct{}), cancel: cancel}
	s.callers.Go(func() {
		defer close(c.done)
		defer cancel()
		c.answer, c.barred = s.Call(ctx, tool.Name)
		c.answer.Took = time.Since(c.began)
	})
	return c
}

// sofar is the call's answer, or that none has come.
func (c *call) sofar() bare.Answer {
	if isClosed(c.done) {
		return c.answer
	}
	return bare.Answer{Outcome: journal.TimedOut, Took: time.Since(c.began)}
}

// plain makes a call, and gives up on it at the limit.
func (s *scene) plain(tool Tool, limit time.Duration) (bare.Answer, error) {
	c := s.start(tool)
	s.await(limit, c.done, nil)
	answer := c.sofar()
	c.cancel()
	<-c.done
	return answer, errors.Join(c.barred, s.ctx.Err())
}

// await returns at either signal, at the limit, or when the audit ends.
func (s *scene) await(limit time.Duration, one, other <-chan struct{}) {
	timer := time.NewTimer(limit)
	defer timer.Stop()
	select {
	case <-one:
	case <-other:
	case <-timer.C:
	case <-s.ctx.Done():
	}
}

func isClosed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}

func (s *scene) note(check journal.Check, step journal.Step, tool Tool, answer bare.Answer, behind *journal.Behind, n int) {
	// What an interruption cut short says nothing of the server.
	if s.ctx.Err() == nil {
		s.Record(journal.Event{Kind: journal.Probed, Outcome: answer.Outcome, Status: answer.Status, Text: answer.Text, N: int64(n),
			Probe: &journal.Probe{For: string(check), Step: step, Sent: tool.Shown, Took: answer.Took, Code: answer.Code, Behind: behind}})
	}
}

func (s *scene) untried(why, how string, checks ...journal.Check) {
	for _, check := range checks {
		s.Record(journal.Event{Kind: journal.Untried, Text: why, Probe: &journal.Probe{For: string(check), Sent: how}})
	}
}
