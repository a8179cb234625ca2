package driver

import (
	"cmp"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/mcpquake/mcpquake/internal/base/oserr"
	"github.com/mcpquake/mcpquake/loadgen"
	"github.com/mcpquake/mcpquake/pool"
)

// Trouble is what a driver has met beside its calls' figures.
type Trouble struct {
	// Exits are those of stdio servers since the last poll.
	Exits []Exit
	// Shortage is what this machine has run out of since the last poll, if anything.
	Shortage Shortage
	// Reset is true if a call has failed by a reset since the last poll.
	Reset bool
	// FirstError is that of the first call to fail. Repeats counts the failures while all are alike, and is then -1.
	FirstError string
	Repeats    int64
}

// Exit is the end of one of an upstream's processes.
type Exit struct {
	Upstream int
	pool.Exit
}

// Shortage is a limit of this machine that made calls fail.
type Shortage int

// The zero Shortage is none.
const (
	OutOfDescriptors Shortage = iota + 1
	OutOfPorts
	// ServerOutOfDescriptors is the limit that a server inherited from us. The runner sees it.
	ServerOutOfDescriptors
	// OutOfBacklog is the system's limit on connections that wait to be accepted. The runner infers it.
	OutOfBacklog
)

// troubles gathers Trouble between polls.
type troubles struct {
	mu sync.Mutex
	Trouble
	// redirect describes the last temporary redirect that a pool has followed.
	redirect atomic.Pointer[string]
}

// watch makes the pools of a server report here.
func (t *troubles) watch(upstream int, server *pool.Server) {
	server.OnDialError = t.noteShortage
	server.OnExit = func(exit pool.Exit) {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.Exits = append(t.Exits, Exit{upstream, exit})
	}
}

func (t *troubles) noteEvent(e pool.Event) {
	if e.Kind == pool.EventRedirected && strings.HasPrefix(e.Detail, "HTTP 307") {
		t.redirect.Store(new(e.Detail))
	}
}

func shortageIn(err error) Shortage {
	switch {
	case oserr.OutOfFiles(err):
		return OutOfDescriptors
	case oserr.OutOfPorts(err):
		return OutOfPorts
	}
	return 0
}

func (t *troubles) noteShortage(err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.Shortage = cmp.Or(shortageIn(err), t.Shortage)
}

// failed takes in a call's error, whose secrets are hidden, and returns it.
func (t *troubles) failed(err error) error {
	t.noteShortage(err)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.Reset = t.Reset || oserr.Reset(err)
	switch {
	case t.Repeats == 0:
		t.FirstError, t.Repeats = err.Error(), 1
	case t.Repeats > 0 && loadgen.SameError(err.Error(), t.FirstError):
		t.Repeats++
	default:
		t.Repeats = -1
	}
	return err
}

func (t *troubles) drain() Trouble {
	t.mu.Lock()
	defer t.mu.Unlock()
	met := t.Trouble
	t.Exits, t.Shortage, t.Reset = nil, 0, false
	return met
}
