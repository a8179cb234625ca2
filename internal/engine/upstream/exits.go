package upstream

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/mcpquake/mcpquake/internal/base/oserr"
	"github.com/mcpquake/mcpquake/pool"
	"github.com/mcpquake/mcpquake/results/journal"
	"github.com/mcpquake/mcpquake/targets"
)

// Exit is the end of one of a server's processes.
type Exit struct {
	Server *Server
	pool.Exit
}

func (e Exit) String() string {
	return fmt.Sprintf("%s ended unasked (%s)%s", e.Server.Title, e.Status, stderrSuffix(e.Stderr))
}

// Event is the journal's account of an exit that nobody asked for.
func (e Exit) Event() journal.Event {
	return journal.Event{Kind: journal.ServerExited, Upstream: e.Server.Index, PID: e.PID, Text: e.Status + "\n" + e.Stderr}
}

// children tells which of a stdio server's processes are meant to be running.
type children struct {
	mu sync.Mutex
	// wanted is nil without a tap, when all are. Behind one, a process that the tap turned away never was.
	wanted map[int]bool
}

// Spawned says that the tap has let a stdio server's process start.
func (s *Server) Spawned(pid int) {
	s.children.mu.Lock()
	defer s.children.mu.Unlock()
	if s.children.wanted == nil {
		s.children.wanted = map[int]bool{}
	}
	s.children.wanted[pid] = true
}

// Dismiss says that a fault is about to end these processes of a stdio server.
func (s *Server) Dismiss(pids ...int) {
	s.children.mu.Lock()
	defer s.children.mu.Unlock()
	for _, pid := range pids {
		delete(s.children.wanted, pid)
	}
}

// Ended takes a client's word that a stdio server's process has ended. The answer knows of faults too.
func (s *Server) Ended(told pool.Exit) Exit {
	s.children.mu.Lock()
	told.Asked = told.Asked || s.children.wanted != nil && !s.children.wanted[told.PID]
	delete(s.children.wanted, told.PID)
	s.children.mu.Unlock()
	return Exit{s, s.set.KeepStderr(s.Title, told)}
}

// Crash returns, once, the end of a process that no fault touched.
func (r *Replica) Crash() (Exit, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.process == nil || r.process.Exit() == "" || time.Since(r.foundListening) < time.Second {
		return Exit{}, false
	}
	// A launcher may exit and leave the real server listening.
	if err := dial(context.Background(), r.Address, time.Second); !oserr.Refused(err) && !oserr.Reset(err) {
		r.foundListening = time.Now()
		return Exit{}, false
	}
	exit := Exit{r.server, r.server.set.KeepStderr(r.server.Title, ExitOf(r.process, false))}
	r.process, r.unlogged = nil, nil
	return exit, true
}

// ExitOf describes a process that has ended.
func ExitOf(process *targets.Process, asked bool) pool.Exit {
	return pool.Exit{PID: process.PID(), Status: process.Exit(), Stderr: process.Stderr(), Asked: asked}
}
