package analysis

import (
	"fmt"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

// oneInitializeEach is oneInitialize where every agent has a session of its own. It holds each
// agent to the sessions that its calls used, and all together to the handshakes that no call followed.
type oneInitializeEach struct {
	base
	began, renewals int64
	// handshakes counts those that were completed under load, used the ones whose session
	// a call was sent on, and excused how many of the others have a cause.
	handshakes, used, excused int64
}

func newOneInitializeEach(l *ledger) check {
	k := &oneInitializeEach{base: base{ledger: l}}
	l.agents.onSettled = k.settle
	return k
}

func (k *oneInitializeEach) observe(e *journal.Event, _ *call) {
	switch {
	case e.Kind == journal.AgentBegan:
		k.began++
	case e.Kind == journal.Reply && e.Method == initialized && e.Outcome == journal.OK && k.loading:
		k.handshakes++
	case e.Kind == journal.Catalogue:
		k.excused++ // The host listed the tools on a session of its own.
	case e.Kind == journal.ArmEnded && k.finished:
		if spare := k.handshakes - k.used - k.excused; spare > 0 {
			k.flag(fmt.Sprintf("%s completed that no agent or lost session accounts for", text.Count(spare, "handshake")))
		}
	}
	if e.Kind != journal.Rotated && !retires(e) {
		return
	}
	for _, a := range k.agents.byID {
		if retiresAt(e, a.began.Upstream) && (e.Kind != journal.Rotated || e.User == a.began.User) {
			a.causes++
		}
	}
}

func (k *oneInitializeEach) sessionGone(s *session) {
	// A stdio server that dies unasked behind a foreign program was killed by that program.
	lost := s.lost && (s.faulted || !k.Foreign || !k.upstreams[s.key.upstream].Stdio)
	// Its agent may be named only later, by a call that finds it gone.
	s.replaceable = lost || s.closed && s.idleFor >= k.IdleTTL && k.Foreign
	if s.agent == nil && (lost || s.retired || s.closed && k.tokensChanged()) {
		k.excused++
	}
}

func (k *oneInitializeEach) tokensChanged() bool {
	return k.faults.under(journal.ChangesTokens) > 0 || k.faults.hit.with(journal.ChangesTokens) > 0
}

func (k *oneInitializeEach) settle(a *agent) {
	n := len(a.sessions)
	for _, s := range a.sessions {
		if s.replaceable {
			a.causes++
		}
	}
	k.used, k.excused = k.used+int64(n), k.excused+int64(a.broken)
	switch {
	case n == 0:
		// Its server issues no ids, or none of its calls can be told on the wire.
		k.excused += int64(1 + a.causes)
	case n > 1+a.causes:
		k.flag(fmt.Sprintf("agent %d used %s, and had cause for %d", a.began.Agent, text.Count(n, "session"), 1+a.causes),
			a.began, a.sessions[n-2].opened, a.sessions[n-1].opened)
	}
	for i := 1; i < n; i++ {
		if a.sessions[i-1].lost {
			k.renewals++
		}
	}
}

func (k *oneInitializeEach) conclude() results.Check {
	verdict, unjudged := k.faults.unjudged("restart", journal.EndsSessions)
	counts := text.Count(k.wire.Initializes, "initialize") + " for " + text.Count(k.began, "agent")
	switch {
	case unjudged:
	case k.wire.Initializes == 0:
		verdict = skipped("no initialize: zero is right, as this revision has no handshake")
	case k.renewals == 0:
		verdict = skipped("no agent went on after losing a session; %s", counts)
	default:
		verdict = pass("%s renewed, each with one initialize; %s in all", text.Count(k.renewals, "lost session"), counts)
	}
	verdict.Rule = "An agent shakes hands once, and once more for each loss of its session."
	return verdict
}
