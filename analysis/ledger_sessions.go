package analysis

import (
	"time"

	"github.com/mcpquake/mcpquake/results/journal"
)

type sessionID struct {
	upstream int
	number   int64
}

// session is one MCP session, as the wire shows it.
type session struct {
	key    key
	opened journal.Event
	// multiplexed is true of stdio and HTTP+SSE, where the session is a stream and has no id to delete.
	multiplexed bool
	// lost is true once the upstream no longer holds it, and closed once the client has ended it.
	lost, closed     bool
	goneAt, closedAt time.Duration
	// faulted is true if a fault, not the process's own doing, ended it.
	faulted bool
	// retired is true if the host has, or may have, replaced its entry, so that it only drains.
	retired  bool
	lastUsed time.Duration
	// idleFor is how long it had been unused when the client closed it.
	idleFor time.Duration
	// calls counts the ledger's calls that were last sent on it.
	calls int
	// answered is true once its initialize has a result, and ready once the client has acknowledged that.
	answered, ready bool
	// agent is the one whose call came on it first. abandoned is true if that one left it open on purpose.
	agent     *agent
	abandoned bool
	// replaceable is true if the way that it went gives its agent cause for another.
	replaceable bool
}

func (s *session) gone() bool { return s.lost || s.closed }

func (l *ledger) sessionOf(e *journal.Event) *session {
	if e.Session == 0 {
		return nil
	}
	return l.sessions[sessionID{e.Upstream, e.Session}]
}

func (l *ledger) enterSession(u *upstream, e *journal.Event, c *call) {
	switch {
	case e.Kind == journal.SessionsLost:
		l.eachSession(e.Upstream, func(s *session) {
			if e.Replica == 0 || e.Replica == s.opened.Replica {
				s.faulted = s.faulted || !s.gone()
				l.lose(s)
			}
		})
	case retires(e):
		for i := range l.upstreams {
			if retiresAt(e, i) {
				l.retire(i, e.Kind != journal.FaultEnded)
			}
		}
	case e.Session == 0:
	case e.Kind == journal.Spawned || e.Kind == journal.SessionOpened:
		s := l.openSession(e)
		s.multiplexed, s.retired = true, s.retired || u.unseen > 0
		u.unseen = max(0, u.unseen-1)
	case e.Kind == journal.Reply && e.Method == initialize && e.Outcome == journal.OK:
		s := l.sessionOf(e)
		if s == nil || !s.multiplexed {
			s, u.issuesIDs = l.openSession(e), true
		}
		s.answered, s.lastUsed, u.stateful = true, e.At, true
	}
	if s := l.sessionOf(e); s != nil {
		l.useSession(u, s, e, c)
	}
}

// retires is true of the events that bracket a change which the host makes to its entries.
func retires(e *journal.Event) bool {
	return e.Kind == journal.Reconfigured || e.Kind == journal.ShutdownBegan ||
		e.Kind == journal.FaultEnded && e.Effects.Has(byHost) && e.Outcome != journal.Missed
}

// retiresAt reports whether such a change is to that upstream's entry.
func retiresAt(e *journal.Event, upstream int) bool {
	return e.Upstream == upstream || e.Kind == journal.ShutdownBegan || e.Effects.Has(journal.StopsClient)
}

// drain counts replaced entries. Until its calls have ended, each may renew its
// session beside the new entry's, and the wire cannot tell whose a handshake is.
type drain struct {
	entries, changing int
	// calls counts those still in flight that began before since.
	calls          int64
	since, lastEnd time.Duration
}

// draining returns the number of entries that may still be at work.
func (d *drain) draining(now time.Duration) int {
	if d.changing > 0 || d.calls > 0 || d.lastEnd > 0 && now < d.lastEnd+noticing {
		return d.entries
	}
	return 0
}

func (d *drain) callEnded(c *call) {
	if c.started <= d.since && d.calls > 0 {
		d.calls--
		d.lastEnd = c.ended
	}
}

// retire marks the upstream's sessions as draining. If it has none and calls are
// waiting, the old entry's next one is on its way, and is retired too.
func (l *ledger) retire(index int, beginning bool) {
	u, live := l.upstreams[index], false
	if beginning {
		u.drain.entries = u.drain.draining(l.now) + 1
		u.drain.changing++
	} else {
		u.drain.changing = max(0, u.drain.changing-1)
	}
	u.drain.calls, u.drain.since = u.inFlight, l.now
	l.eachSession(index, func(s *session) {
		live = live || inUse(s)
		s.retired = true
	})
	if beginning && !live && u.inFlight > u.onWire {
		u.unseen++
	}
}

func (l *ledger) openSession(e *journal.Event) *session {
	s := &session{key: l.keyOf(e), opened: *e, lastUsed: e.At}
	// Of a key's sessions, as many count as retired as there are replaced entries.
	if spare := l.upstreams[e.Upstream].drain.draining(e.At); spare > 0 {
		l.eachSession(e.Upstream, func(other *session) {
			if other.key == s.key && other.retired && !other.gone() {
				spare--
			}
		})
		s.retired = spare > 0
	}
	l.sessions[sessionID{e.Upstream, e.Session}] = s
	return s
}

func (l *ledger) useSession(u *upstream, s *session, e *journal.Event, c *call) {
	switch {
	case e.Kind == journal.Request && (e.Method == "DELETE" || e.Method == "EOF"),
		e.Kind == journal.SessionEnded && e.Outcome == journal.HungUp:
		l.close(s)
	case e.Kind == journal.SessionEnded:
		u.struck.addIf(!s.closed, e.At)
		l.lose(s)
	case e.Kind == journal.Reply && e.Outcome == journal.Stale:
		l.lose(s)
	case e.Kind == journal.Request || e.Kind == journal.Reply:
		s.lastUsed = e.At
		s.ready = s.ready || e.Method == initialized
		if e.Kind == journal.Reply && u.Stdio && u.startup == 0 {
			u.startup = e.At - s.opened.At
		}
	}
	if c != nil && e.Kind == journal.Request {
		if c.session != nil {
			c.session.calls--
		}
		c.session = s
		s.calls++
	}
}

func (l *ledger) eachSession(upstream int, do func(*session)) {
	for id, s := range l.sessions {
		if id.upstream == upstream {
			do(s)
		}
	}
}

func (l *ledger) lose(s *session) {
	wasGone := s.gone()
	s.lost = true
	if !wasGone {
		s.goneAt = l.now
		l.onSessionGone(s)
	}
}

func (l *ledger) close(s *session) {
	if s.gone() {
		return
	}
	s.closed, s.closedAt, s.goneAt, s.idleFor = true, l.now, l.now, l.now-s.lastUsed
	l.onSessionGone(s)
}
