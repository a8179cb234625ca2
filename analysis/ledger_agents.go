package analysis

import (
	"slices"
	"time"

	"github.com/mcpquake/mcpquake/results/journal"
)

type agentID struct {
	upstream int
	number   int64
}

// agent is one journey's client of one upstream. The wire does not name it: a session is
// its own from the first of its calls that is sent on it.
type agent struct {
	began journal.Event
	// left is 0 while it is there. lastEnd is when its latest step ended.
	left, lastEnd time.Duration
	inFlight      int
	// sessions are in the order of their first calls.
	sessions []*session
	// causes counts its reasons to open a session again, and broken its calls that did not succeed.
	causes, broken int
}

func (a *agent) vanishes() bool { return a.began.N == 1 }

// roster holds the agents. One that has left stays a while, for what the tap sees late.
type roster struct {
	byID    map[agentID]*agent
	leaving []*agent
	// vanished counts the sessions that were meant to be left open. unnamed is how
	// many more there may be, which no call was sent on.
	vanished, unnamed int64
	// onSettled is told when nothing more will be heard of an agent.
	onSettled func(*agent)
}

// apart is true if each agent is promised a session of its own.
func (l *ledger) apart() bool { return l.Agents && l.Policy == PerClient }

// agentOf returns nil for a call that is no journey's.
func (l *ledger) agentOf(c *call) *agent {
	if c == nil || !l.Agents {
		return nil
	}
	return l.agents.byID[agentID{c.history[0].Upstream, c.history[0].Agent}]
}

// preliminary is true of a call that a gateway may answer with its upstream down.
func (c *call) preliminary() bool { return c.history[0].Text == journal.Preliminary && c.requests == 0 }

func (l *ledger) enterAgent(e *journal.Event, c *call) {
	r, id := &l.agents, agentID{e.Upstream, e.Agent}
	switch a := l.agentOf(c); {
	case e.Kind == journal.AgentBegan:
		if r.byID == nil {
			r.byID = map[agentID]*agent{}
		}
		r.byID[id] = &agent{began: *e}
	case e.Kind == journal.AgentLeft && r.byID[id] != nil:
		l.seeOff(r.byID[id])
	case a == nil:
	case e.Kind == journal.CallStarted:
		a.inFlight++
	case e.Kind == journal.CallEnded:
		if a.inFlight--; e.Outcome != journal.OK {
			a.broken++
		}
		if e.Method != initialize {
			a.lastEnd = e.At
		}
	case e.Kind == journal.Request && c.session != nil && c.session.agent == nil && l.Policy != Shared:
		c.session.agent, a.sessions = a, append(a.sessions, c.session)
	}
}

// seeOff ends the sessions that an agent was meant to leave open: they are now the server's to expire.
func (l *ledger) seeOff(a *agent) {
	r := &l.agents
	a.left, r.leaving = l.now, append(r.leaving, a)
	if !a.vanishes() || l.Policy == Shared {
		return
	}
	if r.unnamed += int64(a.broken); !slices.ContainsFunc(a.sessions, inUse) {
		r.unnamed++
	}
	for _, s := range a.sessions {
		if !s.gone() && !s.multiplexed {
			r.vanished++
		}
		s.abandoned = !s.gone()
		l.close(s)
	}
}

// sweep lets go of the agents that left before the given time.
func (r *roster) sweep(before time.Duration) {
	for ; len(r.leaving) > 0 && r.leaving[0].left < before; r.leaving = r.leaving[1:] {
		a := r.leaving[0]
		if r.onSettled != nil {
			r.onSettled(a)
		}
		delete(r.byID, agentID{a.began.Upstream, a.began.Agent})
	}
}

// present counts the agents that have not left.
func (r *roster) present() int64 { return int64(len(r.byID) - len(r.leaving)) }

// soon is within the time for which the usual servers keep an idle connection.
const soon = 3 * time.Second

// followsOn is true of an agent's call that could have used the connection of its last.
func (l *ledger) followsOn(c *call) bool {
	a := l.agentOf(c)
	return a != nil && a.inFlight == 1 && a.lastEnd > 0 && c.started < a.lastEnd+soon
}
