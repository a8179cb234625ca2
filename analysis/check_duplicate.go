package analysis

import (
	"fmt"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

// noDuplicateEffect counts deliveries at the tap, so it needs no help from the server.
type noDuplicateEffect struct {
	base
	cut, reissued int64
}

var noDuplicateEffectCheck = definition{
	name: "no-duplicate-effect",
	rule: "A call that may have run is not sent again.",
	note: "A request that was refused unrun (a 4xx, a 503 or a redirect) or got `input_required` does not count. An `idempotent` call may be repeated, and so may " +
		"an audited program's on 2026-07-28.",
	harm:   "One call orders, pays or posts twice.",
	fix:    "Send again only what was refused unrun.",
	judges: results.Client,
	new:    func(l *ledger) check { return &noDuplicateEffect{base: base{ledger: l}} },
}

func (k *noDuplicateEffect) callClosed(c *call) {
	runs := c.requests - c.unrun
	switch {
	case c.idempotent && runs > 1, runs > 1 && k.Foreign && (c.sent.Text == modern || c.upstream.handshakes == 0):
		k.reissued++
	case runs > 1:
		k.flag(fmt.Sprintf("call %d reached the server %d times", c.id, runs), firstAndLastRun(c)...)
	case c.reply.Outcome == journal.Lost && !c.idempotent && c.reply.Text != journal.Resumable:
		k.cut++
	}
}

// firstAndLastRun leaves out the tries that were refused, which can crowd the retry out of a call's history.
func firstAndLastRun(c *call) []journal.Event {
	events := []journal.Event{c.history[0]}
	for i, e := range c.history {
		if e.Kind == journal.Request && (i+1 == len(c.history) || c.history[i+1].Kind != journal.Reply || !neverRan(&c.history[i+1])) {
			events = append(events, c.history[i:min(i+3, len(c.history))]...)
			break
		}
	}
	return append(events, c.sent, c.reply)
}

func (k *noDuplicateEffect) conclude() results.Check {
	switch {
	case k.reissued > 0 && k.cut == 0:
		return skipped("%s sent again, as an idempotent call or revision %s allows", text.Count(k.reissued, "call"), modern)
	case k.reissued > 0:
		return pass("%s cut off and not sent again; %s repeated where that is allowed", text.Count(k.cut, "call"), text.Number(k.reissued))
	case k.cut > 0:
		return pass("%s cut off, and none was sent again", text.Count(k.cut, "call"))
	}
	return k.noCallCut()
}
