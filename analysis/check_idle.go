package analysis

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

var survivesIdleCutCheck = definition{
	name: "survives-idle-cut",
	rule: "A balancer that drops quiet connections costs no call and no subscription.",
	note: "A listening stream must be opened again within `--recover-within`; with no subscriber that only warns, as does the use of a dropped idle connection. " +
		"It is skipped if nothing stayed open that long.",
	judges:  results.Server,
	harm:    "Behind a cloud balancer, subscribers stop hearing and slow calls hang, with no error on either side.",
	fix:     "Write a comment line to each open event stream, and progress for a slow call, more often than the balancer's idle limit.",
	applies: func(s Setup) bool { return s.Planned.Has(journal.CutsIdle) && !s.Foreign },
	new: func(l *ledger) check {
		return &survivesIdleCut{base: base{ledger: l}, deaf: map[key]journal.Event{}, conns: map[[2]int64]bool{}, open: map[[2]int64]time.Duration{}}
	},
}

type survivesIdleCut struct {
	base
	// deaf holds the silenced listening streams that have not been opened again.
	deaf map[key]journal.Event
	// conns holds each upstream's connections that were silenced between requests.
	conns map[[2]int64]bool
	// open holds when each connection's listening stream began.
	open  map[[2]int64]time.Duration
	began time.Duration
	// spanned counts the streams and calls that were open all through a cut.
	reopened, spanned int64
}

func (k *survivesIdleCut) observe(e *journal.Event, _ *call) {
	conn := [2]int64{int64(e.Upstream), e.Conn}
	switch {
	case e.Kind == journal.Silenced:
		if listens(e) {
			k.deaf[k.keyOf(e)] = *e
		} else if e.Method == "" {
			k.conns[conn] = true
		}
	case e.Kind == journal.FaultBegan && e.Effects.Has(journal.CutsIdle):
		k.began = e.At
	case e.Kind == journal.FaultEnded && e.Effects.Has(journal.CutsIdle):
		for _, since := range k.open {
			if since < k.began {
				k.spanned++
			}
		}
		for _, c := range k.calls {
			if c.sent.At < k.began {
				k.spanned += c.onWire()
			}
		}
	case e.Kind == journal.Reply && listens(e):
		delete(k.open, conn)
	case e.Kind == journal.StreamOpened && listens(e):
		k.open[conn] = e.At
		if _, was := k.deaf[k.keyOf(e)]; was {
			delete(k.deaf, k.keyOf(e))
			k.reopened++
		}
	case e.Kind == journal.ConnDropped && k.conns[conn]:
		delete(k.conns, conn)
		k.warn("the client needed a keep-alive, or a shorter idle limit: it used a connection that had been dropped while idle", *e)
	}
}

func (k *survivesIdleCut) callClosed(c *call) {
	if c.failed() && slices.ContainsFunc(c.history, func(e journal.Event) bool { return e.Kind == journal.Silenced }) {
		k.flag(fmt.Sprintf("the server needed a keep-alive: it sent nothing while it worked on call %d, and the reply never came", c.id), c.history...)
	}
}

func (k *survivesIdleCut) sessionGone(s *session) {
	if s.closed {
		delete(k.deaf, s.key)
	}
}

func (k *survivesIdleCut) tick() {
	for _, cut := range slices.SortedFunc(maps.Values(k.deaf), func(a, b journal.Event) int { return int(a.At - b.At) }) {
		bound := k.bound(k.upstreams[cut.Upstream])
		if !k.overdue(cut.At, bound) {
			return
		}
		delete(k.deaf, k.keyOf(&cut))
		report := k.warn
		if k.Subscribers > 0 {
			report = k.flag
		}
		report(fmt.Sprintf("the server needed a keep-alive: its quiet stream was dropped, and %s later the client was still listening to it", text.Duration(bound)), cut)
	}
}

func (k *survivesIdleCut) waiting() bool { return len(k.deaf) > 0 }

func (k *survivesIdleCut) conclude() results.Check {
	if verdict, ok := k.faults.unjudged("idle-cut", journal.CutsIdle); ok {
		return verdict
	}
	switch {
	case k.waiting():
		return inconclusive("the load ended before a dropped stream was due back")
	case k.reopened > 0:
		return pass("%s dropped, and opened again in time", text.Count(k.reopened, "quiet stream"))
	case k.spanned > 0:
		return pass("streams and calls that stayed open all through, and were never quiet: %s", text.Number(k.spanned))
	}
	return skipped("no stream or call stayed open for that long; add --subscribe, or call a slower tool")
}
