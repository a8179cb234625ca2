package analysis

import (
	"fmt"
	"strings"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

var neighboursCheck = gatewayCheck(definition{
	name: "neighbours-unaffected",
	rule: "A healthy server's tools can be listed and called, by new clients too, while another is dead, frozen or slow.",
	note: "The broken server gets 24 calls in each state. A handshake or a list that only takes over `--timeout` warns.",
	harm: "One broken server takes the others down for every user.",
	fix:  "Keep locks, queues, breakers and health apart for each server.",
	new: func(l *ledger) check {
		k := &neighbours{}
		k.probed = probed{base: base{ledger: l}, names: []string{journal.ProbeDead, journal.ProbeFrozen, journal.ProbeSlow}, judge: k.judgeRun}
		return k
	},
})

// neighbours relies on every server having answered just before each probe.
type neighbours struct {
	probed
	served int
	states []string
}

func (k *neighbours) judgeRun(r *probeRun) {
	struck := ofKind(r.events, journal.Afflicted, "")
	if len(struck) == 0 {
		return
	}
	victim, before := struck[0].Upstream, k.served
	for _, c := range r.calls {
		if c.started.Upstream == victim {
			continue
		}
		what := fmt.Sprintf("a call to %s %s while %s was %s", k.upstreams[c.started.Upstream].Name, c.failure(), k.upstreams[victim].Name, r.name)
		switch story := append(r.story(c), struck[0]); {
		case c.ok():
			k.served++
		case c.ended.Outcome == journal.TimedOut:
			k.flagSlow(c.started.At, c.ended.At, what, story...)
		default:
			k.flag(what, story...)
		}
	}
	for _, e := range ofKind(r.events, journal.Probed, "") {
		k.judgeNewcomer(e, struck[0], r.name)
	}
	if k.served > before {
		k.states = append(k.states, r.name)
	}
}

// judgeNewcomer only warns of a wait, since the subject may give up on the server before a host would on it.
func (k *neighbours) judgeNewcomer(e, struck journal.Event, state string) {
	if e.Probe == nil || e.Outcome == journal.OK || e.Outcome == journal.Cancelled {
		return
	}
	what := fmt.Sprintf("%s got %s, while %s was %s", e.Probe.Sent, got(e), k.upstreams[struck.Upstream].Name, state)
	if e.Outcome == journal.TimedOut {
		k.warnSlow(e.At-e.Probe.Took, e.At, what, struck, e)
	} else {
		k.flag(what, struck, e)
	}
}

func (k *neighbours) conclude() results.Check {
	switch {
	case len(k.upstreams) < 2:
		verdict := skipped("there is one server behind the subject")
		verdict.Fix = "Give it several, as {upstream_url:a} and {upstream_url:b}."
		return verdict
	case k.served == 0:
		return k.nothingSeen("no server could be put out of action")
	}
	return pass("%s succeeded while another server was %s", text.Count(k.served, "call"), strings.Join(k.states, ", then "))
}
