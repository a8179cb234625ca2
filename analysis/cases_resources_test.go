package analysis

import (
	"testing"
	"time"

	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

func TestCasesOfNoGoroutineLeak(t *testing.T) {
	runClientCases(t, "no-goroutine-leak", []clientCase{
		{"none", results.Pass, "found none", func(p *player) { p.note(journal.Goroutines) }},
		{"two", results.Fail, "found 2 goroutines", func(p *player) { p.add(journal.Event{Kind: journal.Goroutines, N: 2, Text: "main.listen"}) }},
		{"a foreign program", results.Skipped, "cannot be seen", func(p *player) { p.given(foreignClient) }},
		{"interrupted", results.Inconclusive, "after the client closes", (*player).interrupt},
	})
}

func TestCasesOfNoProcessLeak(t *testing.T) {
	scan := func(p *player, trees int64) { p.add(journal.Event{Kind: journal.ProcessesScanned, N: trees}) }
	overlap := func(p *player, d time.Duration) {
		p.givenStdio()
		p.spawn()
		p.wait(d)
		p.add(journal.Event{Kind: journal.SessionEnded, Session: 1, Outcome: journal.HungUp})
		scan(p, 2)
	}
	runClientCases(t, "no-process-leak", []clientCase{
		{"none is left", results.Pass, "1 process started", func(p *player) { scan(p, 1) }},
		{"one server starts as the last ends", results.Pass, "2 processes started", func(p *player) { overlap(p, 500*time.Millisecond) }},
		{"one is left", results.Fail, "process 7 was left behind: sleep", func(p *player) {
			p.add(journal.Event{Kind: journal.ProcessLeft, PID: 7, Text: "sleep"})
			scan(p, 1)
		}},
		{"two servers for one key", results.Fail, "2 servers were running at once", func(p *player) { overlap(p, 2*time.Second) }},
		{"no process", results.Skipped, "no process was watched", func(p *player) { scan(p, 0) }},
		{"interrupted", results.Inconclusive, "after the client closes", (*player).interrupt},
	})
}

func TestCasesOfNoFDLeak(t *testing.T) {
	count := func(p *player, moment string, counts ...int64) {
		for _, n := range counts {
			p.add(journal.Event{Kind: journal.Descriptors, Text: moment, N: n})
		}
	}
	outages := func(counts ...int64) func(*player) {
		return func(p *player) {
			p.given(foreignClient, func(s *Setup) { s.LoadSockets = 64 })
			count(p, journal.InOutage, counts...)
		}
	}
	runClientCases(t, "no-fd-leak", []clientCase{
		{"back at the baseline", results.Pass, "7 after close", func(p *player) { count(p, journal.Baseline, 7); count(p, journal.AfterClose, 7) }},
		{"counts that follow the load", results.Pass, "over 5 outages", outages(100, 160, 110, 170, 100)},
		{"above the baseline", results.Fail, "8 descriptors open after close", func(p *player) { count(p, journal.Baseline, 7); count(p, journal.AfterClose, 8) }},
		{"a slope", results.Fail, "grew by 80 over 3 outages", outages(100, 140, 180)},
		{"a staircase", results.Fail, "grew by 140 over 4 outages", outages(100, 170, 170, 240, 240, 310, 310, 380)},
		{"a saw that climbs", results.Fail, "grew by 85", outages(100, 150, 135, 185)},
		{"one outage", results.Skipped, "there were not two", outages(100)},
		{"interrupted", results.Inconclusive, "after the client closes", (*player).interrupt},
	})
}

func TestCasesOfNoSessionLeak(t *testing.T) {
	const leaked = "session 1, last used at"
	abandon := func(p *player) { p.grant = 1; p.note(journal.Rotated); p.call(p.handshake()) }
	runClientCases(t, "no-session-leak", []clientCase{
		{"it is deleted", results.Pass, "a DELETE for each session that it still held: 1", func(p *player) { p.delete(1) }},
		{"it is open at the close", results.Fail, leaked, (*player).nothing},
		{"it is abandoned for another", results.Fail, leaked, func(p *player) { abandon(p); p.delete(2) }},
		{"stalls take most of the run, after it was abandoned", results.Fail, leaked, func(p *player) {
			abandon(p)
			p.wait(12 * time.Second)
			p.stall(9 * time.Second)
			p.delete(2)
		}},
		{"a stall takes the close", results.Inconclusive, "this machine was too busy", func(p *player) {
			p.note(journal.LoadEnded)
			p.wait(5 * time.Second)
			p.stall(4 * time.Second)
			p.add(journal.Event{Kind: journal.ArmEnded, Outcome: journal.OK})
			p.ended = true
		}},
		{"a restart took it", results.Skipped, "none was left to delete", (*player).restart},
		{"no session id", results.Skipped, "issued no session id", func(p *player) { p.givenNoCall(); p.call(0) }},
	})
}

func TestCasesOfConnectionsReused(t *testing.T) {
	// calls makes calls that each open a connection, and end with the event.
	calls := func(p *player, after journal.Event) {
		p.repeat(30, func() { p.note(journal.ConnOpened); p.call(1); p.add(after) })
		p.wait(time.Second)
	}
	nothing := journal.Event{Kind: journal.Updated}
	runClientCases(t, "connections-reused", []clientCase{
		{"one connection", results.Pass, "1 new connection for 31 calls", func(p *player) {
			p.note(journal.ConnOpened)
			p.repeat(30, func() { p.call(1) })
		}},
		{"a connection for each call", results.Fail, "30 new connections for 31 calls", func(p *player) { calls(p, nothing) }},
		{"the client hangs up before a stream can end", results.Fail, "30 new connections", func(p *player) {
			calls(p, journal.Event{Kind: journal.LeftOpen, Outcome: journal.HungUp})
		}},
		{"the server never ends a stream", results.Skipped, "the server left the stream", func(p *player) { calls(p, journal.Event{Kind: journal.LeftOpen}) }},
		{"the tap tells of open streams only later", results.Skipped, "the server left the stream", func(p *player) {
			p.repeat(15, func() { p.note(journal.ConnOpened); p.call(1) })
			p.wait(100 * time.Millisecond)
			p.repeat(15, func() { p.note(journal.LeftOpen) })
			p.wait(time.Second)
		}},
		{"the tap has had no time to tell", results.Inconclusive, "just as the run ended", func(p *player) {
			p.repeat(15, func() { p.note(journal.ConnOpened); p.call(1) })
			p.ended = true
		}},
		{"the server closes each connection", results.Skipped, "closes most connections", func(p *player) {
			calls(p, journal.Event{Kind: journal.ConnDropped, Outcome: journal.OK})
			p.wait(tickEvery)
		}},
		{"a per-call client", results.Skipped, "promises no reuse", func(p *player) { p.given(perCallClient); calls(p, nothing) }},
		{"stdio", results.Skipped, "stdio has no connections", func(p *player) { p.givenStdio() }},
		{"too few calls", results.Inconclusive, "no quiet stretch", (*player).nothing},
	})
}

func TestCasesOfBoundedRetries(t *testing.T) {
	outage := func(attempts int, adjust ...func(*Setup)) func(*player) {
		return func(p *player) {
			p.given(adjust...)
			p.note(journal.OutageBegan)
			p.repeat(10, func() { p.finish(p.start(), journal.Broken) })
			p.repeat(attempts, func() { p.note(journal.ConnRefused) })
			p.wait(500 * time.Millisecond)
			p.note(journal.OutageEnded)
		}
	}
	runClientCases(t, "bounded-retries", []clientCase{
		{"a trickle", results.Pass, "at worst 10 attempts", outage(10)},
		{"a foreign client tries a few times for each call", results.Pass, "at worst 50 attempts", outage(50, foreignClient)},
		{"the pool tries for each call", results.Fail, "50 attempts to connect", outage(50)},
		{"a foreign client spins", results.Fail, "500 attempts to connect", outage(500, foreignClient)},
		{"nobody meets the outage", results.Skipped, "met no outage", outage(0)},
	})
}
