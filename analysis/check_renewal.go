package analysis

import (
	"fmt"
	"slices"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

var renewalCheck = gatewayCheck(definition{
	name: "renewal-loses-nothing",
	rule: "Calls that meet a lost session, or come while it is renewed, go on with the new one.",
	note: "The server forgets its sessions, and 50 calls follow. It only warns.",
	harm: "Each restart of the server fails calls that never ran.",
	fix:  "Have every caller wait for the one renewal, and then send again: a 404 means that the call did not run.",
	new: func(l *ledger) check {
		k := &renewal{}
		k.probed = probed{base: base{ledger: l}, names: []string{journal.ProbeRenewal}, judge: k.judgeRun}
		return k
	},
})

type renewal struct {
	probed
	calls, stale int
}

func (k *renewal) judgeRun(r *probeRun) {
	var lost []*probeCall
	for _, c := range r.calls {
		if slices.ContainsFunc(c.all(journal.Reply), func(e journal.Event) bool { return e.Outcome == journal.Stale }) {
			k.stale++
		}
		if k.calls++; !c.ok() {
			lost = append(lost, c)
		}
	}
	if len(lost) > 0 {
		k.warnOf(r, lost[0], fmt.Sprintf("%d of %d calls were lost to a session that had expired; the first %s", len(lost), len(r.calls), lost[0].failure()))
	}
}

func (k *renewal) conclude() results.Check {
	if k.stale == 0 {
		return k.nothingSeen("no call met a lost session")
	}
	return pass("all of %s succeeded, and %s of them had met the lost session", text.Count(k.calls, "call"), text.Number(k.stale))
}
