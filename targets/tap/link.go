package tap

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/mcpquake/mcpquake/internal/marker"
	"github.com/mcpquake/mcpquake/results/journal"
)

// link is one client connection, or one stdio process's pipes, with its upstream half.
type link struct {
	tap    *Tap
	number int64
	// pid is set on stdio.
	pid int
	// shut closes both halves; with reset, so that the client sees an RST.
	shut func(reset bool)
	// life ends with the link, and gone is its Done.
	life context.Context
	stop context.CancelFunc
	gone <-chan struct{}
	// held counts the replies that an ambush keeps; streams counts open event streams.
	held, streams atomic.Int32
	// spent is true once the upstream has announced that it closes after its replies.
	spent atomic.Bool
	// stirred is set by every read; silent is true once the link was dropped for being quiet.
	stirred, silent atomic.Bool

	mu    sync.Mutex // guards the fields below
	posts map[*post]struct{}
	// carried holds the sessions that die with the link: stdio, or HTTP+SSE.
	carried []*session
	ended   bool
}

// newLink returns nil, having shut the connection, if the tap is closed.
func (t *Tap) newLink(pid int, shut func(reset bool)) *link {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closed {
		shut(true)
		return nil
	}
	t.lastLink++
	l := &link{tap: t, number: t.lastLink, pid: pid, shut: shut, posts: map[*post]struct{}{}}
	l.life, l.stop = context.WithCancel(context.Background())
	l.gone = l.life.Done()
	t.links[l] = struct{}{}
	return l
}

func (t *Tap) openLinks() []*link {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Collect(maps.Keys(t.links))
}

// adopt reports false if the link has already ended.
func (l *link) adopt(p *post) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.ended {
		l.posts[p] = struct{}{}
	}
	return !l.ended
}

func (l *link) release(p *post) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.posts, p)
}

func (l *link) carry(s *session) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.carried = append(slices.DeleteFunc(l.carried, (*session).ended), s)
}

// end closes the link as its peer did: outcome is HungUp if that was the client, and Lost otherwise.
func (l *link) end(outcome journal.Outcome) { l.finish(outcome, false) }

// cut is a fault's way to end a link. It reports whether the link was still open.
func (l *link) cut() bool { return l.finish(journal.Lost, true) }

// finish records the losses before it closes anything, so that they precede the client's reaction.
func (l *link) finish(outcome journal.Outcome, reset bool) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ended {
		return false
	}
	l.ended = true
	if l.spent.Load() && len(l.posts) == 0 && !reset {
		l.tap.opts.Record(journal.Event{Kind: journal.ConnDropped, Conn: l.number, Outcome: journal.OK})
	} else if outcome == journal.Lost && l.pid == 0 {
		l.tap.dropped.Add(1)
		l.tap.opts.Record(journal.Event{Kind: journal.ConnDropped, Conn: l.number, N: int64(len(l.posts))})
	}
	for p := range l.posts {
		p.conclude(outcome, 0, "")
	}
	for _, s := range l.carried {
		l.tap.endSession(s, outcome)
	}
	l.stop()
	l.shut(reset)

	l.tap.mu.Lock()
	defer l.tap.mu.Unlock()
	delete(l.tap.links, l)
	return true
}

// Reset ends a share of the connections, and all that an ambush is holding. It returns their number.
func (t *Tap) Reset(share float64) int {
	return t.cutLinks(func(l *link) bool { return l.held.Load() > 0 || marker.Draw(l.number, 0) < share })
}

// DropStreams ends every connection that carries an open event stream, and returns their number.
func (t *Tap) DropStreams() int {
	return t.cutLinks(func(l *link) bool { return l.streams.Load() > 0 })
}

func (t *Tap) cutLinks(chosen func(*link) bool) int {
	n := 0
	for _, l := range t.openLinks() {
		if chosen(l) && l.cut() {
			n++
		}
	}
	return n
}
