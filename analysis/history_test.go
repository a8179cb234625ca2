package analysis

import (
	"strings"
	"testing"
	"time"

	"github.com/mcpquake/mcpquake/chaos"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

// history feeds a judge hand-made events, a millisecond apart.
type history struct {
	*Judge
	now                     time.Duration
	calls, sessions, faults int64
	// user and grant are whom the next events are about.
	user, grant int
}

func newHistory(adjust ...func(*Setup)) *history {
	setup := Setup{Upstreams: []Upstream{{BuiltIn: true, Identified: true}}, Policy: Shared, Users: 1,
		Timeout: 2 * time.Second, RecoverWithin: time.Second, IdleTTL: time.Minute}
	for _, change := range adjust {
		change(&setup)
	}
	return &history{Judge: NewJudge(setup)}
}

// underLoad returns a history in which session 1 has served a call.
func underLoad(adjust ...func(*Setup)) *history {
	h := newHistory(adjust...)
	h.add(journal.Event{Kind: journal.LoadBegan})
	h.call(h.handshake())
	return h
}

func (h *history) add(e journal.Event) {
	h.now += time.Millisecond
	e.At, e.User, e.Grant = h.now, h.user, h.grant
	h.Observe(e)
}

func (h *history) wait(d time.Duration) {
	for end := h.now + d; h.now < end; h.Advance(h.now) {
		h.now += tickEvery
	}
}

func (h *history) exchange(e journal.Event, outcome journal.Outcome) {
	e.Kind = journal.Request
	h.add(e)
	e.Kind, e.Outcome = journal.Reply, outcome
	h.add(e)
}

// initialize returns the session that it was given.
func (h *history) initialize() int64 {
	h.sessions++
	h.add(journal.Event{Kind: journal.Request, Method: initialize, Conn: h.sessions})
	h.add(journal.Event{Kind: journal.Reply, Method: initialize, Conn: h.sessions, Session: h.sessions, Outcome: journal.OK})
	return h.sessions
}

func (h *history) handshake() int64 {
	session := h.initialize()
	h.exchange(journal.Event{Method: initialized, Session: session}, journal.OK)
	return session
}

func (h *history) start() int64 {
	h.calls++
	h.add(journal.Event{Kind: journal.CallStarted, Call: h.calls})
	return h.calls
}

func (h *history) send(call, session int64, outcome journal.Outcome) {
	h.exchange(journal.Event{Method: "tools/call", Call: call, Session: session, RPC: uint32(call)}, outcome)
}

func (h *history) finish(call int64, outcome journal.Outcome) {
	h.add(journal.Event{Kind: journal.CallEnded, Call: call, Outcome: outcome, Echo: call})
}

func (h *history) call(session int64) {
	call := h.start()
	h.send(call, session, journal.OK)
	h.finish(call, journal.OK)
}

func (h *history) delete(session int64) {
	h.exchange(journal.Event{Method: "DELETE", Session: session}, journal.OK)
}

func (h *history) fault(kind string, outcome journal.Outcome, effects ...journal.Kind) {
	h.faults++
	does := chaos.Spec{Kind: kind}.Effects()
	h.add(journal.Event{Kind: journal.FaultBegan, Fault: kind, Effects: does, N: h.faults})
	for _, effect := range effects {
		h.add(journal.Event{Kind: effect})
	}
	h.add(journal.Event{Kind: journal.FaultEnded, Fault: kind, Effects: does, N: h.faults, Outcome: outcome})
}

func (h *history) restart() { h.fault("restart", journal.OK, journal.SessionsLost) }

func (h *history) end() {
	h.add(journal.Event{Kind: journal.LoadEnded})
	h.wait(time.Second)
	h.add(journal.Event{Kind: journal.ArmEnded, Outcome: journal.OK})
}

func (h *history) want(t *testing.T, name string, verdict results.Verdict, words string) {
	t.Helper()
	for _, check := range h.Report().Checks {
		if check.Name != name {
			continue
		}
		if check.Verdict != verdict || !strings.Contains(check.Summary, words) {
			t.Errorf("%s is %s, %q; want %s, with %q", name, check.Verdict, check.Summary, verdict, words)
		}
		return
	}
	t.Errorf("there is no check %s", name)
}
