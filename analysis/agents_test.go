package analysis

import (
	"testing"
	"time"

	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

// crowd is a history of journeys.
type crowd struct {
	*history
	agents int64
}

func newCrowd() *crowd {
	h := &crowd{history: newHistory(func(s *Setup) { s.Agents, s.Policy = true, PerClient })}
	h.add(journal.Event{Kind: journal.LoadBegan})
	return h
}

// arrive returns the agent, and its session.
func (h *crowd) arrive(vanishes int64) (agent, session int64) {
	h.agents++
	h.add(journal.Event{Kind: journal.AgentBegan, Agent: h.agents, N: vanishes})
	return h.agents, h.handshake()
}

func (h *crowd) step(agent, session, conn int64) {
	h.calls++
	h.add(journal.Event{Kind: journal.CallStarted, Call: h.calls, Agent: agent})
	h.exchange(journal.Event{Method: "tools/call", Call: h.calls, Session: session, Conn: conn}, journal.OK)
	h.finish(h.calls, journal.OK)
}

func (h *crowd) leave(agent int64, deletes ...int64) {
	for _, session := range deletes {
		h.delete(session)
	}
	h.add(journal.Event{Kind: journal.AgentLeft, Agent: agent})
}

func TestEachAgentShakesHandsOnce(t *testing.T) {
	renew := func(h *crowd, agent int64) int64 {
		session := h.handshake()
		h.step(agent, session, 0)
		return session
	}
	for name, c := range map[string]struct {
		then    func(h *crowd, agent, session int64)
		verdict results.Verdict
		words   string
	}{
		"renews":     {func(h *crowd, a, _ int64) { h.restart(); renew(h, a) }, results.Pass, "1 lost session renewed"},
		"leaves":     {func(h *crowd, _, _ int64) { h.restart() }, results.Skipped, "no agent went on"},
		"rotates":    {func(h *crowd, a, s int64) { renew(h, a); h.add(journal.Event{Kind: journal.Rotated}); h.delete(s) }, results.Skipped, "no restart"},
		"reconnects": {func(h *crowd, a, s int64) { h.delete(s); renew(h, a) }, results.Fail, "agent 1 used 2 sessions"},
		"loses the next before a call": {func(h *crowd, a, _ int64) {
			h.restart()
			next := h.handshake()
			h.restart()
			h.step(a, next, 0)
			renew(h, a)
		}, results.Pass, "2 lost sessions renewed"},
		"renews twice":  {func(h *crowd, a, _ int64) { h.restart(); renew(h, a); renew(h, a) }, results.Fail, "had cause for 2"},
		"stampedes too": {func(h *crowd, a, _ int64) { h.restart(); h.handshake(); renew(h, a) }, results.Fail, "1 handshake completed that no agent"},
	} {
		t.Run(name, func(t *testing.T) {
			h := newCrowd()
			agent, session := h.arrive(0)
			// This one loses its session too, and its cause must not pay for the other's handshakes.
			other, itsSession := h.arrive(0)
			h.step(agent, session, 0)
			h.step(other, itsSession, 0)
			c.then(h, agent, session)
			h.leave(agent)
			h.leave(other)
			h.end()
			h.want(t, "one-initialize-per-restart", c.verdict, c.words)
		})
	}
}

func TestOnlyASessionThatWasMeantToVanishMay(t *testing.T) {
	for _, deletes := range []bool{true, false} {
		h := newCrowd()
		vanisher, session := h.arrive(1)
		h.step(vanisher, session, 0)
		h.leave(vanisher)
		idler, _ := h.arrive(1)
		h.leave(idler)
		polite, session := h.arrive(0)
		if h.step(polite, session, 0); deletes {
			h.delete(session)
		}
		h.leave(polite)
		if h.end(); deletes {
			h.want(t, "no-session-leak", results.Pass, "a DELETE for 1 session, and left 1 open")
		} else {
			h.want(t, "no-session-leak", results.Fail, "session 3")
		}
	}
}

func TestAgentsKeepTheirConnections(t *testing.T) {
	for _, c := range []struct {
		dialsEachCall int64
		think         time.Duration
		verdict       results.Verdict
	}{{0, 0, results.Pass}, {1, 0, results.Fail}, {1, 5 * time.Second, results.Skipped}} {
		h, conn := newCrowd(), int64(1000)
		for range 20 {
			agent, session := h.arrive(0)
			conn++
			for range 3 {
				conn += c.dialsEachCall
				h.add(journal.Event{Kind: journal.ConnOpened, Conn: conn})
				h.step(agent, session, conn)
				h.wait(c.think)
			}
			h.leave(agent, session)
		}
		h.end()
		h.want(t, "connections-reused", c.verdict, "")
	}
}

func TestAGatewaysOwnHandshakeIsNoRecovery(t *testing.T) {
	h := newCrowd()
	agent, session := h.arrive(0)
	h.step(agent, session, 0)
	h.restart()
	h.add(journal.Event{Kind: journal.CallStarted, Call: 99, Agent: agent, Text: journal.Preliminary})
	h.finish(99, journal.OK)
	h.end()
	h.want(t, "recovers", results.Inconclusive, "no call had succeeded")
}
