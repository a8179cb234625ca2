package analysis

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

var requestsRoutedCheck = gatewayCheck(definition{
	name: "server-requests-routed",
	rule: "A question that the subject declared it can take reaches the user whose call raised it, and the answer goes back.",
	note: "It fails if an elicitation or a sampling request goes to another user, and warns if that or its answer is lost.",
	harm: "A tool waits for an answer that never comes, or one user answers for another.",
	fix:  "Route a server's request by the call on whose stream it came, or do not declare the capability.",
	new: func(l *ledger) check {
		k := &requestsRouted{}
		k.probed = probed{base: base{ledger: l}, names: []string{journal.ProbeQuestions}, judge: k.judgeRun}
		return k
	},
})

// requestsRouted sees only what the subject declared, since the server asks for nothing else.
type requestsRouted struct {
	probed
	answered int
	methods  []string
}

func (k *requestsRouted) judgeRun(r *probeRun) {
	for _, c := range r.calls {
		asked, got := c.all(journal.ServerSent), c.all(journal.FrontGot)
		if len(asked) == 0 {
			continue
		}
		method := asked[0].Method
		stranger := slices.IndexFunc(got, func(e journal.Event) bool { return e.User != c.started.User })
		switch {
		case stranger >= 0:
			k.flag(fmt.Sprintf("the %s for call %d of user %d went to user %d", method, c.id(), c.started.User, got[stranger].User), r.story(c)...)
		case len(got) == 0:
			k.warnOf(r, c, fmt.Sprintf("the %s for call %d never reached the front", method, c.id()))
		case !c.ok():
			k.warnOf(r, c, fmt.Sprintf("the %s for call %d was answered, but the call %s", method, c.id(), c.failure()))
		// The tool replies with the answer, which names the call that it was for.
		case c.ended.Echo != c.id():
			k.warn(fmt.Sprintf("call %d was given the answer that was meant for call %d", c.id(), c.ended.Echo), r.story(c)...)
		default:
			if k.answered++; !slices.Contains(k.methods, method) {
				k.methods = append(k.methods, method)
			}
		}
	}
}

func (k *requestsRouted) conclude() results.Check {
	if k.answered == 0 {
		return k.nothingSeen("the server asked nothing, as the subject declared neither elicitation nor sampling to it")
	}
	return pass("%s answered by their own user: %s", text.Count(k.answered, "request"), strings.Join(slices.Sorted(slices.Values(k.methods)), ", "))
}
