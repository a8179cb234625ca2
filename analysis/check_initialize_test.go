package analysis

import (
	"testing"
	"time"

	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

const (
	oneInitializeName = "one-initialize-per-restart"
	unaccounted       = "no lost session to account for it"
)

// Each cause pays for one handshake, and not for two.
func TestWhatGivesACreditBack(t *testing.T) {
	for name, c := range map[string]struct {
		setup func(*Setup)
		cause func(*history)
	}{
		"a restart":        {cause: (*history).restart},
		"two restarts":     {cause: func(h *history) { h.restart(); h.restart() }},
		"a 404":            {cause: func(h *history) { h.exchange(journal.Event{Method: "ping", Session: 1}, journal.Stale) }},
		"a reconfiguring":  {cause: func(h *history) { h.fault("reconfigure", journal.OK, journal.Reconfigured) }},
		"a shutdown":       {cause: func(h *history) { h.fault("shutdown", journal.OK, journal.ShutdownBegan) }},
		"an idle TTL":      {cause: func(h *history) { h.wait(time.Minute); h.delete(1) }},
		"the entry bound":  {setup: func(s *Setup) { s.Crowded = true }, cause: func(h *history) { h.delete(1) }},
		"another user":     {setup: func(s *Setup) { s.Users = 2 }, cause: func(h *history) { h.user = 1 }},
		"another client":   {setup: func(s *Setup) { s.Users, s.Policy = 2, PerClient }, cause: func(*history) {}},
		"a call, per call": {setup: func(s *Setup) { s.Policy = PerCall }, cause: func(*history) {}},
		"a rotation":       {cause: func(h *history) { h.grant = 1; h.add(journal.Event{Kind: journal.Rotated}) }},
		"a refused initialize": {cause: func(h *history) {
			h.restart()
			h.exchange(journal.Event{Method: initialize}, journal.Rejected)
		}},
		"a refused initialized": {cause: func(h *history) {
			h.restart()
			h.exchange(journal.Event{Method: initialized, Session: h.initialize()}, journal.Rejected)
		}},
		"a lost stream": {cause: func(h *history) { h.add(journal.Event{Kind: journal.SessionEnded, Session: 1, Outcome: journal.Lost}) }},
	} {
		t.Run(name, func(t *testing.T) {
			if c.setup == nil {
				c.setup = func(*Setup) {}
			}
			h := underLoad(c.setup)
			c.cause(h)
			session := h.handshake()
			h.exchange(journal.Event{Method: "ping", Session: session}, journal.OK)
			if h.wait(time.Second); h.Violations() > 0 {
				t.Fatalf("the first handshake was refused: %+v", h.Report().Checks)
			}
			h.handshake()
			h.end()
			h.want(t, oneInitializeName, results.Fail, unaccounted)
		})
	}
}

func TestWhatGivesNoCreditBack(t *testing.T) {
	for name, event := range map[string]func(*history){
		"nothing":                 func(*history) {},
		"closing a busy session":  func(h *history) { h.delete(1) },
		"a refresh":               func(h *history) { h.fault("expire-token", journal.OK, journal.Expired, journal.Refreshed) },
		"a reset":                 func(h *history) { h.fault("reset", journal.OK, journal.ConnDropped) },
		"a restart that missed":   func(h *history) { h.fault("restart", journal.Missed) },
		"a 503":                   func(h *history) { h.exchange(journal.Event{Method: "ping", Session: 1}, journal.Rejected) },
		"another user's rotation": func(h *history) { h.user = 1; h.add(journal.Event{Kind: journal.Rotated}); h.user = 0 },
		"a late 404 for an older session": func(h *history) {
			h.restart()
			h.call(h.handshake())
			h.exchange(journal.Event{Method: "ping", Session: 1}, journal.Stale)
		},
	} {
		t.Run(name, func(t *testing.T) {
			h := underLoad()
			event(h)
			h.handshake()
			h.end()
			h.want(t, oneInitializeName, results.Fail, unaccounted)
		})
	}
}

// A retired entry's server may reach the tap only after the next entry has begun to connect too.
func TestAConnectUnderWayAtAReconfigurationIsPaidFor(t *testing.T) {
	for servers, accused := range map[int]bool{2: false, 3: true} {
		h := newHistory(func(s *Setup) { s.Upstreams[0].Stdio = true })
		spawn := func() {
			h.add(journal.Event{Kind: journal.Spawned, Session: h.sessions + 1})
			h.sessions++
			h.exchange(journal.Event{Method: initialize, Session: h.sessions}, journal.OK)
		}
		h.add(journal.Event{Kind: journal.LoadBegan})
		spawn()
		h.fault("reconfigure", journal.OK, journal.Reconfigured)
		h.start()
		h.fault("reconfigure", journal.OK, journal.Reconfigured)
		for range servers {
			spawn()
		}
		h.wait(2 * time.Second)
		if accused {
			h.want(t, oneInitializeName, results.Fail, unaccounted)
			h.want(t, "no-process-leak", results.Fail, "running at once")
		} else if h.Violations() > 0 {
			t.Errorf("a sound client is accused: %+v", h.Report().Checks)
		}
	}
}

func TestAPassNeedsARaceIfTheLoadCouldHaveOne(t *testing.T) {
	for _, c := range []struct {
		canRace bool
		waiting int
		verdict results.Verdict
		words   string
	}{
		{true, 3, results.Pass, "1 restart, 1 initialize, 3 calls raced"},
		{true, 1, results.Inconclusive, "no two calls ever waited"},
		{false, 1, results.Pass, "no calls raced"},
	} {
		h := underLoad(func(s *Setup) { s.CanRace = c.canRace })
		h.restart()
		var calls []int64
		for range c.waiting {
			calls = append(calls, h.start())
			h.send(h.calls, 1, journal.Stale)
		}
		session := h.handshake()
		for _, call := range calls {
			h.send(call, session, journal.OK)
			h.finish(call, journal.OK)
		}
		h.end()
		h.want(t, oneInitializeName, c.verdict, c.words)
	}
}

func TestAKeyThatKeepsFailingMustShakeHands(t *testing.T) {
	h := underLoad()
	h.restart()
	for range 10 {
		h.send(h.start(), 1, journal.Stale)
		h.finish(h.calls, journal.Broken)
		h.wait(100 * time.Millisecond)
	}
	h.end()
	h.want(t, oneInitializeName, results.Fail, "no initialize came")
}

func TestZeroIsRightButIsNoPass(t *testing.T) {
	for words, handshake := range map[string]bool{"this revision has no handshake": false, "this server issues no sessions": true} {
		h := newHistory()
		h.add(journal.Event{Kind: journal.LoadBegan})
		if handshake {
			h.exchange(journal.Event{Method: initialize}, journal.OK)
		}
		h.call(0)
		h.restart()
		h.call(0)
		h.end()
		h.want(t, oneInitializeName, results.Skipped, words)
	}
}
