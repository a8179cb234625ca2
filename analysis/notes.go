package analysis

import (
	"fmt"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/results/journal"
)

// notes gathers what a user should know of the server, though it is no verdict on the client.
type notes struct {
	staleAs400, noise, disowned int64
	firstNoise                  string
	lastDisowned                *session
}

func (n *notes) observe(l *ledger, e *journal.Event) {
	switch {
	case e.Kind == journal.Noise:
		if n.noise++; n.noise == 1 {
			n.firstNoise = e.Text
		}
	case e.Kind == journal.Reply && e.Outcome == journal.Stale:
		if e.Status == 400 {
			n.staleAs400++
		}
		if s := l.sessionOf(e); s != nil && s.goneAt == e.At && !s.faulted && s != n.lastDisowned && l.upstreams[e.Upstream].calm() {
			n.disowned++
			n.lastDisowned = s
		}
	}
}

func (n *notes) lines() []string {
	var lines []string
	if n.staleAs400 > 0 {
		lines = append(lines, "The server answers a session that it has forgotten with 400. The spec requires 404, "+
			"which is what tells a client to initialize again.")
	}
	if n.noise > 0 {
		lines = append(lines, fmt.Sprintf("The server wrote %s on stdout that the spec forbids, as it is not JSON-RPC. The first: %s",
			text.Count(n.noise, "line"), text.Line(n.firstNoise, 120)))
	}
	if n.disowned > 1 {
		lines = append(lines, fmt.Sprintf("With no fault in progress, the server disowned %s that it had issued. "+
			"If it has replicas, check that routing keeps a session on one of them.", text.Count(n.disowned, "session")))
	}
	return lines
}
