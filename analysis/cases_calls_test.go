package analysis

import (
	"testing"
	"time"

	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

func TestCasesOfEveryCallEnds(t *testing.T) {
	const stopped, unscheduled = "the client asked the server for nothing", "no fault that cuts calls off was scheduled"
	timesOutAfter := func(p *player, reply journal.Event) {
		request := p.pending("")
		reply.Kind, reply.Method, reply.Call, reply.RPC = journal.Reply, request.Method, request.Call, request.RPC
		p.add(reply)
		p.wait(2 * time.Second)
		p.finish(request.Call, journal.TimedOut)
	}
	runClientCases(t, "every-call-ends", []clientCase{
		{"a cut call ends at once", results.Pass, "1 call cut off", func(p *player) { p.attempt(journal.Lost, journal.Broken) }},
		{"a cut call waits for its timeout", results.Fail, "after its reply was lost", func(p *player) {
			timesOutAfter(p, journal.Event{Outcome: journal.Lost})
		}},
		{"a call is forgotten while others succeed", results.Fail, "while later calls succeeded", func(p *player) {
			p.unanswered(func() { p.wait(1500 * time.Millisecond); p.call(1) })
		}},
		{"a call never returns", results.Fail, "never returned", func(p *player) { p.start(); p.wait(5 * time.Second) }},
		{"the client stops answering", results.Fail, stopped, func(p *player) { p.unanswered(p.nothing) }},
		{"the client only pings", results.Fail, stopped, func(p *player) {
			p.unanswered(func() { p.wait(time.Second); p.add(journal.Event{Kind: journal.Request, Method: "ping", RPC: 9}) })
		}},
		{"the client keeps a result", results.Fail, stopped, func(p *player) { timesOutAfter(p, journal.Event{Outcome: journal.OK}) }},
		{"the client hangs just after the last fault", results.Fail, stopped, func(p *player) {
			p.fault("reset", journal.OK, journal.ConnDropped)
			p.attempt(journal.Lost, journal.Broken)
			p.call(1)
			p.unanswered(p.nothing)
		}},
		{"the client hangs as soon as it has recovered, and the timeout is under the bound", results.Fail, stopped, func(p *player) {
			p.given(func(s *Setup) { s.RecoverWithin = 5 * time.Second })
			p.restart()
			p.call(p.handshake())
			p.unanswered(p.nothing)
		}},
		{"a call is overtaken in a client that keeps others waiting too", results.Skipped, unscheduled, func(p *player) {
			other := p.start()
			p.unanswered(func() {
				p.wait(1500 * time.Millisecond)
				p.call(1)
				p.send(other, 1, journal.OK)
				p.finish(other, journal.OK)
			})
		}},
		{"a call queues behind one that the server has", results.Skipped, unscheduled, func(p *player) {
			ahead := p.pending("")
			p.unanswered(p.nothing)
			p.reply(ahead, journal.OK)
			p.finish(ahead.Call, journal.OK)
		}},
		{"a call waits for a slow handshake", results.Skipped, unscheduled, func(p *player) {
			p.unanswered(func() { p.add(journal.Event{Kind: journal.Request, Method: initialize}) })
		}},
		{"a call waits out an outage", results.Skipped, unscheduled, func(p *player) {
			p.unanswered(func() { p.wait(time.Second); p.restart() })
		}},
		{"a call waits as a 429 asked", results.Skipped, unscheduled, func(p *player) {
			timesOutAfter(p, journal.Event{Outcome: journal.Errored, Status: 429})
		}},
		{"a call waits as its stream's retry asked", results.Skipped, unscheduled, func(p *player) {
			timesOutAfter(p, journal.Event{Outcome: journal.Lost, N: int64(3 * time.Second)})
		}},
		{"a call waits for its task", results.Skipped, unscheduled, func(p *player) { timesOutAfter(p, journal.Event{Outcome: journal.Deferred}) }},
		{"a kill cuts nothing", results.Inconclusive, "cut off no call", func(p *player) { p.fault("kill", journal.OK) }},
	})
}

func TestCasesOfNoNeedlessFailure(t *testing.T) {
	const hadCause = "1 failed with cause"
	cutWhile := func(p *player, fault string) {
		request := p.pending("")
		p.fault(fault, journal.OK)
		p.reply(request, journal.HungUp)
		p.finish(request.Call, journal.Broken)
	}
	runClientCases(t, "no-needless-failure", []clientCase{
		{"the tool's own error", results.Pass, hadCause, func(p *player) { p.attempt(journal.Errored, journal.Errored) }},
		{"a fault that disrupts", results.Pass, hadCause, func(p *player) { cutWhile(p, "reset") }},
		{"a timeout while the server has it", results.Pass, hadCause, func(p *player) { p.attempt(journal.HungUp, journal.TimedOut) }},
		{"a foreign client at an expiry", results.Pass, hadCause, func(p *player) { p.given(foreignClient); cutWhile(p, "expire-session") }},
		{"a stale session is renewed", results.Pass, "1 met a stale session and went on", func(p *player) {
			p.send(p.start(), 1, journal.Stale)
			p.send(p.calls, p.handshake(), journal.OK)
			p.finish(p.calls, journal.OK)
		}},
		{"a prompt gets an error", results.Pass, hadCause, func(p *player) { untiedCall("prompts/get", journal.Errored, journal.Errored)(p.history) }},
		{"a prompt is answered, and dropped", results.Fail, "never reached the server", func(p *player) {
			untiedCall("prompts/get", journal.OK, journal.Broken)(p.history)
		}},
		{"never sent", results.Fail, "never reached the server", func(p *player) { p.finish(p.start(), journal.Broken) }},
		{"left to its timeout", results.Fail, "never reached the server", func(p *player) { p.unanswered(p.nothing) }},
		{"given up under a gentle fault", results.Fail, "still working on it", func(p *player) { cutWhile(p, "latency") }},
		{"given up under a fault that declares nothing", results.Fail, "still working on it", func(p *player) { cutWhile(p, "new") }},
		{"its session is closed under it", results.Fail, "closed its session", func(p *player) {
			request := p.pending("")
			p.delete(1)
			p.reply(request, journal.Errored)
			p.finish(request.Call, journal.Errored)
		}},
		{"a stale session surfaces", results.Fail, "only met a stale session", func(p *player) { p.attempt(journal.Stale, journal.Broken) }},
		{"a 401 surfaces", results.Fail, "only needed refreshing", func(p *player) { p.attempt(journal.Unauthorized, journal.Broken) }},
		{"a result is dropped", results.Fail, "had answered it", func(p *player) { p.attempt(journal.OK, journal.Broken) }},
		{"no call", results.Inconclusive, "no call was made", func(p *player) { p.givenNoCall() }},
		{"this machine ran out of sockets", results.Inconclusive, "ulimit", func(p *player) {
			p.finish(p.start(), journal.Broken)
			p.add(journal.Event{Kind: journal.Hampered, Text: "run ulimit"})
		}},
	})
}

func TestCasesOfNoDuplicateEffect(t *testing.T) {
	const unscheduled = "no fault that cuts calls off was scheduled"
	twice := func(p *player, first journal.Outcome) {
		p.send(p.start(), 1, first)
		p.send(p.calls, 1, journal.OK)
		p.finish(p.calls, journal.OK)
	}
	runClientCases(t, "no-duplicate-effect", []clientCase{
		{"a cut call is not sent again", results.Pass, "none was sent again", func(p *player) { p.attempt(journal.Lost, journal.Broken) }},
		{"a cut call is sent again", results.Fail, "reached the server 2 times", func(p *player) { twice(p, journal.Lost) }},
		{"an error is retried", results.Fail, "reached the server 2 times", func(p *player) { twice(p, journal.Errored) }},
		{"a task is started twice", results.Fail, "reached the server 2 times", func(p *player) { twice(p, journal.Deferred) }},
		{"the last round is sent again", results.Fail, "reached the server 2 times", func(p *player) {
			p.send(p.start(), 1, journal.InputRequired)
			p.send(p.calls, 1, journal.Lost)
			p.send(p.calls, 1, journal.OK)
			p.finish(p.calls, journal.OK)
		}},
		{"a round of input_required", results.Skipped, unscheduled, func(p *player) { twice(p, journal.InputRequired) }},
		{"a refused request is sent again", results.Skipped, unscheduled, func(p *player) { twice(p, journal.Rejected) }},
		{"a stream is resumed", results.Skipped, unscheduled, func(p *player) {
			request := p.pending("")
			p.reply(request, journal.Lost)
			request.Kind = journal.Resumed
			p.add(request)
			p.reply(request, journal.OK)
			p.finish(request.Call, journal.OK)
		}},
		{"an idempotent call is sent again", results.Skipped, "as an idempotent call", func(p *player) {
			p.add(journal.Event{Kind: journal.CallStarted, Call: 9, N: 1})
			p.send(9, 1, journal.Lost)
			p.send(9, 1, journal.OK)
			p.finish(9, journal.OK)
		}},
	})
}

func TestCasesOfNoCrossedReply(t *testing.T) {
	twoUsers := func(s *Setup) { s.Users = 2 }
	quotes := func(p *player, onTheWire, atTheCaller int64) {
		request := p.pending("")
		request.Echo = onTheWire
		p.reply(request, journal.OK)
		p.add(journal.Event{Kind: journal.CallEnded, Call: request.Call, Outcome: journal.OK, Echo: atTheCaller})
	}
	usersTool := func(s *Setup) { s.Upstreams[0].BuiltIn = false }
	runClientCases(t, "no-crossed-reply", []clientCase{
		{"its own reply", results.Pass, "got their own reply", (*player).nothing},
		{"each user has a session", results.Pass, "own user's session", func(p *player) { p.given(twoUsers); p.user = 1; p.call(p.handshake()) }},
		{"a user's tool quotes another call", results.Pass, "", func(p *player) { p.given(usersTool); quotes(p, 1, 1) }},
		{"another call's reply", results.Fail, "call 2 got the reply to call 1", func(p *player) { quotes(p, 2, 1) }},
		{"not the reply that a user's tool sent", results.Fail, "call 2 got the reply to call 1", func(p *player) { p.given(usersTool); quotes(p, 2, 1) }},
		{"another user's token", results.Fail, "of user 1 carried the token of user 0", func(p *player) {
			p.given(twoUsers)
			p.user = 1
			call := p.start()
			p.user = 0
			p.send(call, 1, journal.OK)
		}},
		{"another user's session", results.Fail, "of user 1 went on the session of user 0", func(p *player) { p.given(twoUsers); p.user = 1; p.call(1) }},
		{"a tool that echoes nothing", results.Skipped, "no reply echoed", func(p *player) { p.givenNoCall(); quotes(p, 0, 0) }},
	})
}

func TestCasesOfCancelIsolated(t *testing.T) {
	const neverTold, tooFew = "the server was never told", "too few while the server had them"
	// cancelled has the caller give a call up, and the wire end it as given.
	cancel := func(p *player, revision string, notify bool, wire journal.Outcome) {
		request := p.pending(revision)
		p.add(journal.Event{Kind: journal.CallCancelled, Call: request.Call})
		p.finish(request.Call, journal.Cancelled)
		if notify {
			p.exchange(journal.Event{Method: cancelled, Session: request.Session, RPC: request.RPC, Text: revision}, journal.OK)
		}
		p.wait(700 * time.Millisecond)
		p.reply(request, wire)
		p.fault("cancel", journal.OK)
	}
	runClientCases(t, "cancel-isolated", []clientCase{
		{"a notice is sent", results.Pass, "the server heard of 1", func(p *player) { cancel(p, "", true, journal.OK) }},
		{"the stream is closed on 2026-07-28", results.Pass, "the server heard of 1", func(p *player) { cancel(p, modern, false, journal.HungUp) }},
		{"a foreign client misses one notice of two", results.Pass, "the server heard of 1", func(p *player) {
			p.given(foreignClient)
			cancel(p, "", true, journal.OK)
			cancel(p, "", false, journal.OK)
		}},
		{"no notice", results.Fail, neverTold, func(p *player) { cancel(p, "", false, journal.OK) }},
		{"the stream is closed in place of a notice", results.Fail, neverTold, func(p *player) { cancel(p, "2025-11-25", false, journal.HungUp) }},
		{"a notice in place of closing the stream", results.Fail, "only closing it cancels", func(p *player) { cancel(p, modern, true, journal.OK) }},
		{"a foreign client sends no notice", results.Fail, neverTold, func(p *player) {
			p.given(foreignClient)
			p.repeat(2, func() { cancel(p, "", false, journal.OK) })
		}},
		{"the call is slow to return", results.Fail, "after it was cancelled", func(p *player) {
			p.add(journal.Event{Kind: journal.CallCancelled, Call: p.start()})
			p.wait(3 * time.Second)
			p.finish(p.calls, journal.Cancelled)
		}},
		{"another call fails with it", results.Fail, "was not cancelled, but failed", func(p *player) {
			p.add(journal.Event{Kind: journal.CallCancelled, Call: p.start()})
			p.finish(p.calls, journal.Cancelled)
			p.finish(p.start(), journal.Broken)
		}},
		{"the shared handshake goes with it", results.Fail, "took the shared handshake down", func(p *player) {
			p.add(journal.Event{Kind: journal.CallCancelled, Call: p.start()})
			p.exchange(journal.Event{Method: initialize}, journal.HungUp)
		}},
		{"only a waiting call is cancelled", results.Inconclusive, tooFew, func(p *player) {
			p.add(journal.Event{Kind: journal.CallCancelled, Call: p.start()})
			p.finish(p.calls, journal.Cancelled)
			p.fault("cancel", journal.OK)
		}},
		{"no cancel", results.Skipped, "no cancel was scheduled", (*player).nothing},
	})
}

func TestCasesOfDrainsOnShutdown(t *testing.T) {
	shutDownUnder := func(p *player, wire, caller journal.Outcome) {
		request := p.pending("")
		p.fault("shutdown", journal.OK, journal.ShutdownBegan)
		p.reply(request, wire)
		p.finish(request.Call, caller)
	}
	runClientCases(t, "drains-on-shutdown", []clientCase{
		{"the call finishes", results.Pass, "1 call in flight at a shutdown finished", func(p *player) { shutDownUnder(p, journal.OK, journal.OK) }},
		{"the call is cut", results.Fail, "was in flight at the shutdown", func(p *player) { shutDownUnder(p, journal.HungUp, journal.Broken) }},
		{"its result is dropped", results.Fail, "was in flight at the shutdown", func(p *player) { shutDownUnder(p, journal.OK, journal.Broken) }},
		{"the tool fails it", results.Inconclusive, "no call was in flight", func(p *player) { shutDownUnder(p, journal.Errored, journal.Errored) }},
		{"no shutdown", results.Skipped, "no shutdown was scheduled", (*player).nothing},
	})
}
