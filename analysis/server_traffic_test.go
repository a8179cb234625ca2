package analysis

import (
	"testing"
	"time"

	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

func ofUser(s *Setup)  { s.Upstreams = []Upstream{{}} }
func onStdio(s *Setup) { s.Upstreams = []Upstream{{Stdio: true}} }

// begin leaves a call on the wire, on session 1.
func (h *history) begin() journal.Event {
	e := journal.Event{Kind: journal.Request, Method: "tools/call", Call: h.start(), Session: 1}
	e.RPC = uint32(e.Call)
	h.add(e)
	return e
}

// answer ends a call on the wire and at its caller alike.
func (h *history) answer(request journal.Event, outcome journal.Outcome, status int, echo int64) {
	request.Kind, request.Outcome, request.Status, request.Echo = journal.Reply, outcome, status, echo
	h.add(request)
	h.add(journal.Event{Kind: journal.CallEnded, Call: request.Call, Outcome: outcome, Echo: echo})
}

func (h *history) spawn() {
	h.add(journal.Event{Kind: journal.Spawned, PID: 7, Session: 1})
	h.exchange(journal.Event{Method: initialize, Session: 1}, journal.OK)
	h.add(journal.Event{Kind: journal.LoadBegan})
}

// untiedCall is a call whose request the wire does not name.
func untiedCall(method string, onWire, ended journal.Outcome) func(*history) {
	return func(h *history) {
		call := h.start()
		if ended == journal.TimedOut {
			h.wait(2 * time.Second)
		}
		h.exchange(journal.Event{Method: method, Session: 1, RPC: 99}, onWire)
		h.finish(call, ended)
	}
}

func TestChecksOfAServersTraffic(t *testing.T) {
	const passes, fails, warns, skips = results.Pass, results.Fail, results.Warn, results.Skipped
	exit := journal.Event{Kind: journal.ServerExited, PID: 7, Text: "exit status 2\nboom"}
	failing := func(n, status int) func(*history) {
		return func(h *history) {
			for range 99 {
				h.call(1)
			}
			for range n {
				h.answer(h.begin(), journal.Errored, status, 0)
			}
		}
	}
	lost := func(outcome journal.Outcome, status int, words string) func(*history) {
		return func(h *history) {
			h.restart()
			h.add(journal.Event{Kind: journal.Reply, Method: "ping", Session: 1, Outcome: outcome, Status: status, Text: words})
		}
	}
	signalled := func(running time.Duration, outcome journal.Outcome) func(*history) {
		return func(h *history) {
			request := h.begin()
			h.wait(running)
			h.add(journal.Event{Kind: journal.Terminating})
			h.answer(request, outcome, 200, 0)
		}
	}
	stubborn := func(h *history) {
		h.add(journal.Event{Kind: journal.Terminating})
		h.wait(3 * time.Second)
		h.add(journal.Event{Kind: journal.Terminated, Outcome: journal.TimedOut})
	}
	ending := func(took time.Duration) func(*history) {
		return func(h *history) {
			h.add(journal.Event{Kind: journal.Request, Method: "EOF", Session: 1})
			h.wait(took)
			h.add(journal.Event{Kind: journal.SessionEnded, Session: 1, Outcome: journal.Lost})
		}
	}
	cancelling := func(when time.Duration, replies bool) func(*history) {
		return func(h *history) {
			usual := h.begin()
			h.wait(time.Second)
			h.answer(usual, journal.OK, 0, 0)
			request := h.begin()
			h.wait(when)
			h.add(journal.Event{Kind: journal.CallCancelled, Call: request.Call})
			h.add(journal.Event{Kind: journal.Request, Method: cancelled, Session: 1, RPC: request.RPC})
			h.finish(request.Call, journal.Cancelled)
			if h.wait(time.Second - when); replies {
				request.Kind, request.Outcome = journal.Reply, journal.OK
				h.add(request)
			}
		}
	}
	timingOut := func(queued time.Duration) func(*history) {
		return func(h *history) {
			h.call(1)
			call := h.start()
			h.wait(queued)
			h.add(journal.Event{Kind: journal.Request, Method: "tools/call", Call: call, Session: 1, RPC: uint32(call)})
			h.wait(2*time.Second - queued)
			h.finish(call, journal.TimedOut)
		}
	}
	nothing := func(*history) {}
	// step is one call of an agent that began before what happens first.
	step := func(first func(*history), meant string, outcome journal.Outcome, ended int64) func(*history) {
		return func(h *history) {
			h.add(journal.Event{Kind: journal.AgentBegan, Agent: 1})
			first(h)
			h.calls++
			h.add(journal.Event{Kind: journal.CallStarted, Call: h.calls, Agent: 1, Text: meant})
			h.send(h.calls, 1, outcome)
			h.add(journal.Event{Kind: journal.CallEnded, Call: h.calls, Agent: 1, Outcome: outcome, N: ended})
		}
	}
	withAgents := func(s *Setup) { ofUser(s); s.Agents = true }
	expecting := func(percent float64) func(*Setup) {
		return func(s *Setup) { ofUser(s); s.ErrorsExpected = map[string]float64{"": percent} }
	}

	for _, c := range []struct {
		check, story string
		setup        func(*Setup)
		want         results.Verdict
		tell         func(*history)
	}{
		{"server-stays-up", "not ours", ofUser, skips, nothing},
		{"server-stays-up", "no exit", onStdio, passes, nothing},
		{"server-stays-up", "an exit", onStdio, fails, func(h *history) { h.add(exit) }},
		{"server-stays-up", "an exit before any answer", onStdio, passes, func(h *history) {
			h.add(journal.Event{Kind: journal.Spawned, PID: 7, Session: 2})
			h.add(exit)
		}},
		{"server-answers", "no call", onStdio, skips, nothing},
		{"server-answers", "1%", ofUser, passes, failing(1, 200)},
		{"server-answers", "2%", ofUser, fails, failing(2, 200)},
		{"server-answers", "a timeout", ofUser, fails, timingOut(0)},
		{"server-answers", "a timeout spent in the client", ofUser, results.Inconclusive, timingOut(1900 * time.Millisecond)},
		{"server-answers", "asserted", func(s *Setup) { ofUser(s); s.ErrorsAsserted = []string{""} }, skips, failing(9, 200)},
		{"server-answers", "fewer than another arm's assertion allows", expecting(9), passes, failing(9, 200)},
		{"server-answers", "more than it allows", expecting(5), fails, failing(9, 200)},
		{"server-answers", "a reply as expected", withAgents, passes, step(nothing, "", journal.OK, 0)},
		{"server-answers", "a reply not as expected", withAgents, fails, step(nothing, "", journal.OK, journal.StepFailed)},
		{"server-answers", "refused as meant", withAgents, passes, step(nothing, journal.ToBeRefused, journal.Errored, 0)},
		{"server-answers", "not refused", withAgents, fails, step(nothing, journal.ToBeRefused, journal.OK, journal.StepFailed)},
		{"server-answers", "its order went with a restart", withAgents, passes, step(func(h *history) {
			h.restart()
			h.call(1)
			h.wait(time.Minute)
			h.call(1)
		}, "", journal.Errored, journal.StepFailed)},
		{"server-answers", "429 at our load", func(s *Setup) { ofUser(s); s.ChosenLoad = true }, results.Inconclusive, failing(9, 429)},
		{"server-answers", "every token refused", onStdio, results.Inconclusive, func(h *history) {
			h.add(journal.Event{Kind: journal.Probed, Outcome: journal.Rejected, Status: 403, Probe: &journal.Probe{For: "server-answers", Step: journal.Called}})
		}},
		{"server-answers", "429 at the user's", ofUser, fails, failing(9, 429)},
		{"server-answers", "under a fault", ofUser, passes, func(h *history) {
			request := h.begin()
			h.restart()
			h.answer(request, journal.Lost, 0, 0)
		}},
		{"server-answers", "a prompt gets an error", ofUser, fails, untiedCall("prompts/get", journal.Errored, journal.Errored)},
		{"server-answers", "a handshake gets an error", ofUser, fails, untiedCall(initialize, journal.Errored, journal.Broken)},
		{"server-answers", "a list gets no answer", ofUser, fails, untiedCall("tools/list", journal.HungUp, journal.TimedOut)},
		{"server-answers", "the client drops a list", ofUser, passes, untiedCall("tools/list", journal.HungUp, journal.Broken)},
		{"server-answers", "only server/discover is refused", ofUser, results.Inconclusive, untiedCall(discover, journal.Errored, journal.Broken)},
		{"server-answers", "failed in the client", ofUser, passes, func(h *history) { h.finish(h.start(), journal.Broken) }},
		{"replies-stay-apart", "one at a time", ofUser, skips, nothing},
		{"replies-stay-apart", "each its own", ofUser, passes, func(h *history) {
			a, b := h.begin(), h.begin()
			h.answer(a, journal.OK, 200, a.Call)
			h.answer(b, journal.OK, 200, b.Call)
		}},
		{"replies-stay-apart", "crossed", ofUser, fails, func(h *history) {
			a, b := h.begin(), h.begin()
			h.answer(b, journal.OK, 200, b.Call)
			h.answer(a, journal.OK, 200, b.Call)
		}},
		{"replies-stay-apart", "a list of what others have stored", ofUser, passes, func(h *history) {
			create := h.begin()
			h.calls++
			list := journal.Event{Kind: journal.Request, Method: "tools/call", Call: h.calls, Session: 1, RPC: 77}
			h.add(journal.Event{Kind: journal.CallStarted, Call: list.Call, Method: "list"})
			h.add(list)
			h.answer(list, journal.OK, 200, create.Call)
			h.answer(create, journal.OK, 200, create.Call)
		}},
		{"replies-stay-apart", "quoting an earlier call", ofUser, skips, func(h *history) { h.answer(h.begin(), journal.OK, 200, 1) }},
		{"lost-session-gets-404", "none lost", ofUser, skips, nothing},
		{"lost-session-gets-404", "404", ofUser, passes, lost(journal.Stale, 404, "")},
		{"lost-session-gets-404", "400", ofUser, warns, lost(journal.Stale, 400, "")},
		{"lost-session-gets-404", "200", ofUser, warns, lost(journal.Errored, 200, "Session expired")},
		{"lost-session-gets-404", "our own 404", ofUser, skips, lost(journal.Stale, 404, journal.Injected)},
		{"lost-session-gets-404", "a tool's error", ofUser, skips, lost(journal.Errored, 200, "no such order")},
		{"clean-stdout", "HTTP", ofUser, skips, nothing},
		{"clean-stdout", "clean", onStdio, passes, nothing},
		{"clean-stdout", "a banner", onStdio, warns, func(h *history) { h.add(journal.Event{Kind: journal.Noise, Text: "hello"}) }},
		{"drains-on-sigterm", "finished", ofUser, passes, signalled(time.Second, journal.OK)},
		{"drains-on-sigterm", "cut", ofUser, warns, signalled(time.Second, journal.Lost)},
		{"drains-on-sigterm", "only just sent", ofUser, skips, signalled(0, journal.Lost)},
		{"exits-when-asked", "never asked", ofUser, skips, nothing},
		{"exits-when-asked", "at the end of stdin", onStdio, passes, ending(0)},
		{"exits-when-asked", "ended by our client before its time was up", onStdio, skips, ending(time.Second)},
		{"exits-when-asked", "not at SIGTERM", ofUser, warns, stubborn},
		{"exits-when-asked", "still at work", ofUser, skips, func(h *history) { h.begin(); stubborn(h) }},
		{"cancel-stops-work", "stopped", onStdio, passes, cancelling(100*time.Millisecond, false)},
		{"cancel-stops-work", "ran on", onStdio, warns, cancelling(100*time.Millisecond, true)},
		{"cancel-stops-work", "cancelled late", onStdio, skips, cancelling(800*time.Millisecond, true)},
		{"direct-endpoint", "stdio", onStdio, skips, nothing},
		{"direct-endpoint", "direct", ofUser, passes, func(h *history) { h.answer(h.begin(), journal.OK, 200, 0) }},
		{"direct-endpoint", "307", ofUser, warns, func(h *history) { h.answer(h.begin(), journal.Rejected, 307, 0) }},
	} {
		t.Run(c.check+"/"+c.story, func(t *testing.T) {
			h := newHistory(c.setup)
			if h.ledger.Upstreams[0].Stdio {
				h.spawn()
			} else {
				h = underLoad(c.setup)
			}
			c.tell(h)
			h.wait(3 * time.Second)
			h.end()
			h.want(t, c.check, c.want, "")
		})
	}
}
