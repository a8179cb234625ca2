package analysis

import (
	"fmt"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

type noCrossedReply struct {
	base
	echoed, owned int64
}

var noCrossedReplyCheck = definition{
	name:   "no-crossed-reply",
	rule:   "A call gets its own reply, and travels with its own user's token and session.",
	note:   "Replies are told by their `{{id}}`. Your own tool may quote other calls, so its reply is wrong only if it is not the one that the tap saw.",
	harm:   "One user sees another's data, or acts with another's rights.",
	fix:    "Keep request ids unique in a session, and sessions apart by user.",
	judges: results.Client,
	new:    func(l *ledger) check { return &noCrossedReply{base: base{ledger: l}} },
}

func (k *noCrossedReply) observe(e *journal.Event, c *call) {
	if e.Kind != journal.Request || c == nil || k.Foreign || k.Users < 2 || !c.upstream.Identified || c.upstream.Stdio {
		return
	}
	k.owned++
	if e.User != c.userIndex {
		k.flag(fmt.Sprintf("call %d of user %d carried the token of user %d", c.id, c.userIndex, e.User), c.history...)
	} else if s := c.session; s != nil && s.opened.User != c.userIndex {
		k.flag(fmt.Sprintf("call %d of user %d went on the session of user %d", c.id, c.userIndex, s.opened.User), s.opened, *e)
	}
}

func (k *noCrossedReply) callClosed(c *call) {
	if c.outcome != journal.OK || c.echo == 0 {
		return
	}
	k.echoed++
	// A user's tool may rightly quote other calls, so there the test is what the upstream sent.
	if c.echo != c.id && (c.upstream.BuiltIn || c.reply.Outcome == journal.OK && c.reply.Echo != c.echo) {
		k.flag(fmt.Sprintf("call %d got the reply to call %d", c.id, c.echo), c.history...)
	}
}

func (k *noCrossedReply) conclude() results.Check {
	switch {
	case k.echoed > 0 && k.owned > 0:
		return pass("%s got their own reply, on their own user's session", text.Count(k.echoed, "call"))
	case k.echoed > 0:
		return pass("%s got their own reply", text.Count(k.echoed, "call"))
	case k.owned > 0:
		return pass("%s went on their own user's session; the tool echoes no id", text.Count(k.owned, "call"))
	}
	return skipped("no reply echoed its call; put {{id}} in an argument that the tool returns")
}
