package analysis

import (
	"fmt"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/results/journal"
)

// notes gathers what a user should know of the server, though it is no verdict on the client.
type notes struct {
	disowned     int64
	lastDisowned *session
}

func (n *notes) observe(l *ledger, e *journal.Event) {
	if e.Kind == journal.Reply && e.Outcome == journal.Stale {
		if s := l.sessionOf(e); s != nil && s.goneAt == e.At && !s.faulted && s != n.lastDisowned && l.upstreams[e.Upstream].calm() {
			n.disowned++
			n.lastDisowned = s
		}
	}
}

func (n *notes) lines() []string {
	var lines []string
	if n.disowned > 1 {
		lines = append(lines, fmt.Sprintf("With no fault in progress, the server disowned %s that it had issued. "+
			"If it has replicas, check that routing keeps a session on one of them.", text.Count(n.disowned, "session")))
	}
	return lines
}
