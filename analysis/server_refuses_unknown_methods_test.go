package analysis

import (
	"testing"
	"time"

	"github.com/mcpquake/mcpquake/results/journal"
)

func TestARequestWithNoHandshakeMayWaitItsTurn(t *testing.T) {
	s := &tale{}
	s.ok(journal.DoOpen, "a")
	end := s.begin(journal.DoCall, "a")
	s.ok(journal.DoOpen, "b", in(journal.Early))
	s.begin(journal.DoList, "b", in(journal.Early))(journal.TimedOut, 0, 0)
	end(journal.OK, 200, 1)
	s.add(journal.Event{Kind: journal.HistoryEnded, Outcome: journal.OK, Probe: &journal.Probe{}})
	if found := Findings(Setup{Upstreams: []Upstream{{}}, Probes: true, Audit: ServerAudit, Timeout: time.Second}, s.events); len(found) > 0 {
		t.Errorf("got %+v", found)
	}
}
