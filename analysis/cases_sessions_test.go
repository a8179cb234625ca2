package analysis

import (
	"testing"
	"time"

	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

// What gives a credit back has tables of its own, in check_initialize_test.go.
func TestCasesOfOneInitializePerRestart(t *testing.T) {
	renews := func(p *player) { p.call(p.handshake()) }
	runClientCases(t, oneInitializeName, []clientCase{
		{"one for a restart", results.Pass, "1 restart, 1 initialize,", func(p *player) { p.restart(); renews(p) }},
		{"one for an expiry", results.Pass, "1 lost session, 1 initialize,", func(p *player) {
			p.fault("expire-session", journal.OK, journal.SessionsLost)
			renews(p)
		}},
		{"a flap counts twice", results.Pass, "2 restarts", func(p *player) { p.fault("flap", journal.OK, journal.SessionsLost); renews(p) }},
		{"a restart after a shutdown, in which the next client connected", results.Pass, "1 restart, 1 initialize,", func(p *player) {
			p.add(journal.Event{Kind: journal.FaultBegan, Effects: journal.StopsClient, N: 99})
			p.note(journal.ShutdownBegan)
			renews(p)
			p.delete(1)
			p.add(journal.Event{Kind: journal.FaultEnded, Effects: journal.StopsClient, N: 99, Outcome: journal.OK})
			p.wait(time.Second)
			p.restart()
			renews(p)
		}},
		{"two for a restart", results.Fail, unaccounted, func(p *player) { p.restart(); p.repeat(2, func() { renews(p) }) }},
		{"none for a restart", results.Fail, "no initialize came", func(p *player) {
			p.restart()
			p.repeat(3, func() { p.attempt(journal.Stale, journal.Broken); p.wait(400 * time.Millisecond) })
		}},
		{"the session outlives the restart", results.Skipped, "calls went on without one", func(p *player) { p.restart(); p.call(1) }},
		{"no call follows", results.Inconclusive, "no call or handshake followed", (*player).restart},
		{"no restart", results.Skipped, "no restart was scheduled", (*player).nothing},
	})
}

func TestCasesOfRecovers(t *testing.T) {
	failsFor := func(p *player, d time.Duration) {
		p.restart()
		p.attempt(journal.Stale, journal.Broken)
		p.wait(d)
		p.attempt(journal.Stale, journal.Broken)
	}
	runClientCases(t, "recovers", []clientCase{
		{"within the bound", results.Pass, "1 fault; the slowest recovery took", func(p *player) {
			failsFor(p, 500*time.Millisecond)
			p.call(p.handshake())
		}},
		{"calls still fail past the bound", results.Fail, "after the restart ended, calls still fail", func(p *player) { failsFor(p, 2*time.Second) }},
		{"one user is left behind", results.Fail, "calls still fail", func(p *player) {
			p.given(func(s *Setup) { s.Users = 2 })
			p.restart()
			p.user = 1
			p.attempt(journal.Stale, journal.Broken)
			p.user = 0
			p.call(p.handshake())
			p.user = 1
			p.repeat(2, func() { p.wait(time.Second); p.finish(p.start(), journal.Broken) })
		}},
		{"a call is held past the bound", results.Fail, "was only sent after", func(p *player) {
			p.restart()
			call := p.start()
			p.wait(1500 * time.Millisecond)
			p.send(call, p.handshake(), journal.OK)
			p.finish(call, journal.OK)
		}},
		{"the subject exits", results.Fail, "ended unasked: exit status 1", func(p *player) {
			p.add(journal.Event{Kind: journal.SubjectExited, Text: "exit status 1"})
		}},
		{"everything was frozen, which is known only afterwards", results.Inconclusive, "this machine was too busy", func(p *player) {
			failsFor(p, 4*time.Second)
			p.wait(100 * time.Millisecond)
			p.stall(4 * time.Second)
			p.call(p.handshake())
		}},
		{"a fault could not be injected", results.Inconclusive, "the rotate-token was asked for, and not injected", func(p *player) {
			p.history = newHistory(foreignClient)
			p.fault("rotate-token", journal.Missed)
			p.note(journal.LoadBegan)
			p.call(p.handshake())
		}},
		{"the load ends first", results.Inconclusive, "no call had succeeded after the restart", (*player).restart},
		{"no fault", results.Skipped, "no fault to recover from", (*player).nothing},
	})
}

func TestCasesOfCleanHandshake(t *testing.T) {
	ask := func(p *player, method string, session int64, revision string) {
		p.add(journal.Event{Kind: journal.Request, Method: method, Session: session, Text: revision})
	}
	spawned := func(p *player) { p.givenStdio(); p.add(journal.Event{Kind: journal.Spawned, Session: 2}) }
	runClientCases(t, "clean-handshake", []clientCase{
		{"in order", results.Pass, "1 handshake, each clean", (*player).nothing},
		{"a ping comes early", results.Pass, "2 handshakes", func(p *player) { ask(p, "ping", p.initialize(), "") }},
		{"a foreign client sends a revision header", results.Pass, "2 handshakes", func(p *player) {
			p.given(foreignClient)
			ask(p, initialize, 0, "2025-11-25")
		}},
		{"an old session id", results.Fail, "an old session's id", func(p *player) { ask(p, initialize, 1, "") }},
		{"an old revision header", results.Fail, "revision header", func(p *player) { ask(p, initialize, 0, "2025-11-25") }},
		{"a request with no session", results.Fail, "sent with no session", func(p *player) { ask(p, "tools/list", 0, "") }},
		{"a request before initialized", results.Fail, "before notifications/initialized", func(p *player) { ask(p, "tools/list", p.initialize(), "") }},
		{"a request before initialize", results.Fail, "tools/list was sent before initialize", func(p *player) {
			spawned(p)
			ask(p, "tools/list", 2, "")
			ask(p, initialize, 2, "")
		}},
		{"a request before the answer", results.Fail, "before initialize was answered", func(p *player) {
			spawned(p)
			ask(p, initialize, 2, "")
			ask(p, "tools/list", 2, "")
		}},
		{"no handshake", results.Skipped, "there was no handshake", func(p *player) { p.givenNoCall(); p.call(0) }},
	})
}

func TestCasesOfNoStaleToken(t *testing.T) {
	rotate := func(p *player) { p.grant = 1; p.fault("rotate-token", journal.OK, journal.Rotated) }
	runClientCases(t, "no-stale-token", []clientCase{
		{"the new token is used", results.Pass, "1 call after a rotation carried the new token", func(p *player) { rotate(p); p.call(p.handshake()) }},
		{"one refresh", results.Pass, "1 refresh for 1 expired token", func(p *player) {
			p.fault("expire-token", journal.OK, journal.Expired, journal.Refreshed)
		}},
		{"the old token is used", results.Fail, "carried the old token", func(p *player) { rotate(p); p.grant = 0; p.call(1) }},
		{"two refreshes", results.Fail, "refreshed more than once", func(p *player) {
			p.fault("expire-token", journal.OK, journal.Expired, journal.Refreshed, journal.Refreshed)
		}},
		{"only a call from before the rotation", results.Inconclusive, "no call followed a rotation", func(p *player) {
			call := p.start()
			rotate(p)
			p.grant = 0
			p.send(call, 1, journal.OK)
		}},
		{"stdio", results.Skipped, "stdio carries no token", func(p *player) { p.givenStdio(); rotate(p) }},
		{"no rotation", results.Skipped, "no rotation or expiry was scheduled", (*player).nothing},
	})
}

func TestCasesOfSubscriptionsSurvive(t *testing.T) {
	oneSubscriber := func(s *Setup) { s.Subscribers = 1 }
	update := func(p *player) { p.add(journal.Event{Kind: journal.Updated, N: 1}) }
	recovered := func(p *player) { p.given(oneSubscriber); update(p); p.restart(); p.call(p.handshake()) }
	runClientCases(t, "subscriptions-survive", []clientCase{
		{"updates flow again", results.Pass, "updates flowed again 1 time", func(p *player) { recovered(p); update(p) }},
		{"a stall puts the deadline off", results.Pass, "updates flowed again", func(p *player) {
			recovered(p)
			p.wait(800 * time.Millisecond)
			p.stall(700 * time.Millisecond)
			p.wait(700 * time.Millisecond)
			update(p)
		}},
		{"no update comes", results.Fail, "subscriber 1 had no update", func(p *player) { recovered(p); p.wait(2 * time.Second) }},
		{"two sessions at once", results.Fail, "used two sessions at once", func(p *player) {
			p.given(oneSubscriber)
			p.exchange(journal.Event{Method: "resources/subscribe", Session: p.handshake()}, journal.OK)
			p.call(1)
		}},
		{"the load ends first", results.Inconclusive, "before updates were due again", recovered},
		{"never any update", results.Inconclusive, "never got an update", func(p *player) { p.given(oneSubscriber) }},
		{"no subscription", results.Skipped, "no subscription", (*player).restart},
	})
}

func TestCasesOfFreshCatalogue(t *testing.T) {
	upgrade := func(p *player, listed ...string) {
		p.fault("upgrade", journal.OK)
		p.add(journal.Event{Kind: journal.Upgraded, Text: "new"})
		for _, tools := range listed {
			p.add(journal.Event{Kind: journal.Catalogue, Text: tools})
		}
	}
	runClientCases(t, "fresh-catalogue", []clientCase{
		{"the new tool is listed", results.Pass, "after 1 upgrade", func(p *player) { upgrade(p, "echo new") }},
		{"the old list", results.Fail, "the tool list lacks new", func(p *player) { upgrade(p, "echo newer") }},
		{"no list", results.Inconclusive, "could not be listed", func(p *player) { upgrade(p) }},
		{"no upgrade", results.Skipped, "no upgrade was scheduled", (*player).restart},
	})
}
