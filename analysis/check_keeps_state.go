package analysis

import (
	"slices"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

var keepsStateCheck = gatewayCheck(definition{
	name: "keeps-session-state",
	rule: "The calls of a client that has a session at the front stay on one session behind.",
	note: "A client makes four calls in turn. It only warns, and not with `--policy per-call`.",
	harm: "What a server keeps in a session, such as a login, an open page or a cursor, is gone by the client's next call.",
	fix:  "Keep the server's session for as long as the client's. If your servers keep nothing in theirs, say so with --policy per-call.",
	new: func(l *ledger) check {
		k := &keepsState{}
		k.probed = probed{base: base{ledger: l}, names: []string{journal.ProbeState}, judge: k.judgeRun}
		return k
	},
})

type keepsState struct {
	probed
	kept int
}

func (k *keepsState) judgeRun(r *probeRun) {
	var requests []journal.Event
	for _, c := range r.calls {
		sent := c.all(journal.Request)
		if !c.ok() || len(sent) != 1 || sent[0].Session == 0 {
			return
		}
		requests = append(requests, sent[0])
	}
	switch sessions := len(slices.CompactFunc(slices.Clone(requests), func(a, b journal.Event) bool { return a.Session == b.Session })); {
	case k.Policy == PerCall && !k.InfersPolicy:
		k.unrun = "the subject promises a session for each call"
	case sessions > 1:
		k.warn(text.Count(len(requests), "call")+" in turn, on one session at the front, changed sessions behind it, so the server's state is lost between calls", requests...)
	default:
		k.kept = len(requests)
	}
}

func (k *keepsState) conclude() results.Check {
	if k.kept == 0 {
		return k.nothingSeen("the server behind it had no session")
	}
	return pass("%s in turn went on one session", text.Count(k.kept, "call"))
}
