package analysis

import (
	"testing"
	"time"

	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

func deploying(s *Setup) { s.Planned = journal.Deploys | journal.CutsIdle }

// within runs the steps inside a fault with those effects.
func (h *history) within(effects journal.Effects, steps func()) {
	h.faults++
	n := h.faults
	h.add(journal.Event{Kind: journal.FaultBegan, Fault: "fault", Effects: effects | journal.Disrupts, N: n})
	steps()
	h.add(journal.Event{Kind: journal.FaultEnded, Fault: "fault", Effects: effects | journal.Disrupts, N: n, Outcome: journal.OK})
}

// answered makes a call that gets the reply, and ends as that says.
func (h *history) answered(reply journal.Event) {
	reply.Call, reply.Method = h.start(), "tools/call"
	h.exchange(reply, reply.Outcome)
	if reply.Outcome == journal.Lost {
		reply.Outcome = journal.Broken
	}
	h.finish(reply.Call, reply.Outcome)
}

func TestDeployLosesNothing(t *testing.T) {
	cut := journal.Event{Session: 1, Outcome: journal.Lost}
	toolError := journal.Event{Session: 1, Outcome: journal.Errored, Status: 200}
	deploy := func(h *history, replies ...journal.Event) {
		h.within(journal.Deploys, func() {
			for _, reply := range replies {
				h.answered(reply)
			}
		})
		h.call(1)
	}
	for name, c := range map[string]struct {
		story   func(*history)
		verdict results.Verdict
		words   string
	}{
		"none":         {func(*history) {}, results.Skipped, "no deploy"},
		"drained":      {func(h *history) { deploy(h) }, results.Pass, "none lost"},
		"cut off":      {func(h *history) { deploy(h, cut) }, results.Fail, "call 2 was lost"},
		"bad gateway":  {func(h *history) { deploy(h, journal.Event{Outcome: journal.Errored, Status: 502}) }, results.Fail, "was lost"},
		"a new error":  {func(h *history) { deploy(h, toolError) }, results.Fail, "was lost"},
		"an old error": {func(h *history) { h.answered(toolError); deploy(h, toolError) }, results.Pass, "1 failed for other causes"},
		"an old break": {func(h *history) { h.answered(cut); deploy(h, cut) }, results.Fail, "was lost"},
		"an old pod stops late": {func(h *history) {
			deploy(h)
			h.wait(10 * time.Second)
			h.answered(cut)
		}, results.Fail, "was lost"},
		"another fault": {func(h *history) {
			h.within(journal.Deploys, func() { h.call(1); h.within(journal.CutsCalls, func() { h.answered(cut) }) })
		}, results.Pass, "other causes"},
		"no call": {func(h *history) { h.within(journal.Deploys, func() {}) }, results.Inconclusive, "too few"},
		"a session is renewed": {func(h *history) {
			h.within(journal.Deploys, func() {
				call := h.start()
				h.send(call, 1, journal.Stale)
				h.send(call, h.handshake(), journal.OK)
				h.finish(call, journal.OK)
			})
		}, results.Pass, "1 session lost"},
	} {
		t.Run(name, func(t *testing.T) {
			h := underLoad(deploying)
			c.story(h)
			h.end()
			h.want(t, "deploy-loses-nothing", c.verdict, c.words)
		})
	}
}

func TestADeploySaysHowCallsEndedOnTheNewBuild(t *testing.T) {
	h := underLoad(deploying)
	h.within(journal.Deploys, func() {
		h.answered(journal.Event{Session: 1, Replica: 1, Outcome: journal.Lost})
		h.add(journal.Event{Kind: journal.SessionsLost, Replica: 1})
		session := h.handshake()
		h.answered(journal.Event{Session: session, Replica: 1, Outcome: journal.Errored, Status: 200})
		hung := h.start()
		h.add(journal.Event{Kind: journal.Request, Call: hung, Session: session, Method: "tools/call"})
		h.finish(hung, journal.TimedOut)
		h.call(session)
	})
	h.end()
	h.want(t, "deploy-loses-nothing", results.Fail, "new process, 1 succeeded, 1 failed cleanly, 1 hung; on an old or unknown one, 1 cut off, 0 hung")
}

func TestAFaultsCostRunsFromItsStart(t *testing.T) {
	h := underLoad()
	h.within(journal.EndsSessions, func() {
		h.answered(journal.Event{Session: 1, Outcome: journal.Lost})
		h.wait(1400 * time.Millisecond)
	})
	for range 2 {
		h.answered(journal.Event{Session: 1, Outcome: journal.Stale})
	}
	session := h.handshake()
	h.call(session)
	h.wait(5 * time.Second)
	h.answered(journal.Event{Session: session, Outcome: journal.Lost})
	h.call(session)
	h.end()
	if f := h.Report().Faults[0]; f.OutageMS != 1421 || *f.RecoveryMS != 16 || f.LostCalls != 3 || f.LostSessions != 1 {
		t.Errorf("got %+v, recovered in %v", f, *f.RecoveryMS)
	}
}

func TestACallThatHangsIsLostToTheFaultThatCutItOff(t *testing.T) {
	h := underLoad()
	call := h.start()
	h.within(journal.Disrupts, func() { h.send(call, 1, journal.Lost) })
	for range 2 {
		h.call(1)
		h.within(journal.Disrupts, func() {})
	}
	h.finish(call, journal.TimedOut)
	h.end()
	if f := h.Report().Faults; f[0].LostCalls != 1 || f[1].LostCalls+f[2].LostCalls != 0 {
		t.Errorf("got %+v", f)
	}
}

func TestWorksAcrossReplicas(t *testing.T) {
	on := func(replica int, outcome journal.Outcome) journal.Event {
		return journal.Event{Session: 1, Replica: replica, Outcome: outcome, Status: map[journal.Outcome]int{journal.Stale: 404}[outcome]}
	}
	calls := func(home, away journal.Outcome) func(*history) {
		return func(h *history) {
			for range 3 {
				h.answered(on(1, home))
				h.answered(on(2, away))
			}
		}
	}
	rounds := func(home, away journal.Outcome) func(*history) {
		return func(h *history) {
			for i := range 6 {
				call, last := h.start(), []journal.Outcome{home, away}[i%2]
				h.exchange(journal.Event{Call: call, Replica: 1}, journal.InputRequired)
				h.exchange(journal.Event{Call: call, Replica: 1 + i%2}, last)
				h.finish(call, last)
			}
		}
	}
	for name, c := range map[string]struct {
		balance string
		story   func(*history)
		verdict results.Verdict
		words   string
	}{
		"shared sessions":     {journal.RoundRobin, calls(journal.OK, journal.OK), results.Pass, "3 reached another replica"},
		"own sessions":        {journal.RoundRobin, calls(journal.OK, journal.Stale), results.Fail, "replica 1 opened a session, and replica 2"},
		"own state":           {journal.RoundRobin, calls(journal.OK, journal.Errored), results.Fail, "3 of 3 did, and 0 of 3"},
		"a tool that fails":   {journal.RoundRobin, calls(journal.Errored, journal.Errored), results.Inconclusive, "0 calls"},
		"shared requestState": {journal.RoundRobin, rounds(journal.OK, journal.OK), results.Pass, "3 reached another replica"},
		"own requestState":    {journal.RoundRobin, rounds(journal.OK, journal.Errored), results.Fail, "requestState"},
		"sticky":              {journal.BySession, func(h *history) { h.answered(on(1, journal.OK)) }, results.Pass, "on 1 of 2 replicas"},
		"one replica reached": {journal.RoundRobin, func(h *history) { h.answered(on(1, journal.OK)) }, results.Inconclusive, "on 1 of 2"},
		"its replica was taken": {journal.BySession, func(h *history) {
			h.answered(on(1, journal.OK))
			h.within(journal.Deploys, func() {})
			h.call(h.handshake())
			h.answered(on(2, journal.Stale))
		}, results.Pass, "1 call"},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHistory(func(s *Setup) { s.Upstreams[0].Replicas, s.Upstreams[0].Balance = 2, c.balance })
			h.add(journal.Event{Kind: journal.LoadBegan})
			h.sessions++
			h.exchange(journal.Event{Method: initialize, Session: 1, Replica: 1}, journal.OK)
			c.story(h)
			h.end()
			h.want(t, "works-across-replicas", c.verdict, c.words)
		})
	}
}

func TestSurvivesIdleCut(t *testing.T) {
	listener := journal.Event{Kind: journal.Silenced, Method: "GET", Conn: 7}
	for name, c := range map[string]struct {
		subscribers int
		story       func(*history)
		verdict     results.Verdict
		words       string
	}{
		"kept alive":          {1, func(*history) {}, results.Pass, "never quiet: 1"},
		"nothing stayed open": {0, func(h *history) { h.add(journal.Event{Kind: journal.Reply, Method: "GET", Conn: 7}) }, results.Skipped, "--subscribe"},
		"a deaf subscriber":   {1, func(h *history) { h.add(listener) }, results.Fail, "the server needed a keep-alive"},
		"a deaf listener":     {0, func(h *history) { h.add(listener) }, results.Warn, "the server needed a keep-alive"},
		"back in time": {1, func(h *history) {
			h.add(listener)
			h.add(journal.Event{Kind: journal.StreamOpened, Method: "GET"})
		}, results.Pass, "opened again"},
		"a slow call": {0, func(h *history) {
			call := h.start()
			h.add(journal.Event{Kind: journal.Silenced, Method: "tools/call", Call: call})
			h.finish(call, journal.TimedOut)
		}, results.Fail, "worked on call 2"},
		"an idle connection is used": {0, func(h *history) {
			h.add(journal.Event{Kind: journal.Silenced, Conn: 7})
			h.add(journal.Event{Kind: journal.ConnDropped, Conn: 7})
		}, results.Warn, "the client needed a keep-alive"},
	} {
		t.Run(name, func(t *testing.T) {
			h := underLoad(deploying, func(s *Setup) { s.Subscribers = c.subscribers })
			h.add(journal.Event{Kind: journal.StreamOpened, Method: "GET", Conn: 7})
			h.add(journal.Event{Kind: journal.Updated, N: 1})
			h.within(journal.CutsIdle, func() { c.story(h) })
			h.call(1)
			h.wait(2 * time.Second)
			h.end()
			h.want(t, "survives-idle-cut", c.verdict, c.words)
			if name == "a deaf subscriber" {
				h.want(t, "subscriptions-survive", results.Skipped, "survives-idle-cut")
			}
		})
	}
}
