package analysis

import (
	"strings"
	"testing"

	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

func unpromised(s *Setup) {
	s.Foreign, s.InfersPolicy, s.Users, s.Upstreams[0].Identified = true, true, 2, false
}

func TestAPolicyIsInferredBeforeTheFirstFault(t *testing.T) {
	for policy, sessionOf := range map[Policy]func(call int) int{
		Shared: func(int) int { return 0 }, PerClient: func(call int) int { return call % 2 }, PerCall: func(call int) int { return call },
	} {
		h := newHistory(unpromised)
		h.add(journal.Event{Kind: journal.LoadBegan})
		sessions := map[int]int64{}
		for i := range 8 {
			h.user = i % 2
			call := h.start()
			if sessions[sessionOf(i)] == 0 {
				sessions[sessionOf(i)] = h.handshake()
			}
			h.send(call, sessions[sessionOf(i)], journal.OK)
			h.finish(call, journal.OK)
		}
		h.end()
		h.want(t, "one-initialize-per-restart", results.Skipped, "")
		if notes := strings.Join(h.Report().Notes, " "); !strings.Contains(notes, "--policy "+string(policy)) {
			t.Errorf("%s: the notes are %q", policy, notes)
		}
	}
}

func TestAStormAfterAFaultIsNoPolicy(t *testing.T) {
	h := underLoad(unpromised)
	h.restart()
	for range 8 {
		h.call(h.handshake())
	}
	h.end()
	h.want(t, "one-initialize-per-restart", results.Fail, "")
}

func TestMessagesMatchSchema(t *testing.T) {
	h := newHistory(func(s *Setup) { s.Upstreams[0].BuiltIn = false })
	h.want(t, "messages-match-schema", results.Skipped, "no message")
	for _, c := range []struct {
		outcome journal.Outcome
		want    results.Verdict
	}{{journal.OK, results.Pass}, {journal.Errored, results.Warn}, {journal.Rejected, results.Fail}} {
		h.add(journal.Event{Kind: journal.Inspected, Method: "for " + string(c.outcome), Outcome: c.outcome})
		h.want(t, "messages-match-schema", c.want, "for "+string(c.outcome))
	}
}
