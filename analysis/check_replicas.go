package analysis

import (
	"fmt"
	"slices"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

var worksAcrossReplicasCheck = definition{
	name: "works-across-replicas",
	rule: "A call succeeds whichever replica the balancer gives it to.",
	note: "It fails if a replica refuses another's session; or if over three quarters of the calls fail that leave the replica which issued their session or " +
		"`requestState`, and under a quarter of those that return. Even without `--replicas`, a session that is refused as unknown makes mcpquake open another " +
		"and ping it 12 times.",
	judges: results.Server,
	harm:   "With more than one replica, clients fail at random.",
	fix: "Keep the state where every replica can read it; or go stateless; " +
		"or have the balancer stick by Mcp-Session-Id or by cookie, which --balance tries.",
	applies: func(s Setup) bool {
		return slices.ContainsFunc(s.Upstreams, func(u Upstream) bool { return u.Replicas > 1 })
	},
	new: func(l *ledger) check {
		return &worksAcrossReplicas{base: base{ledger: l}, asked: map[int64]int{}, used: map[[2]int]bool{}}
	},
}

type worksAcrossReplicas struct {
	base
	// asked holds, for each call that is between two rounds, the replica that asked for input.
	asked map[int64]int
	// used holds each upstream and replica that answered a call.
	used  map[[2]int]bool
	calls int64
	// sessions and rounds compare the calls that reached the replica that issued their state with those that did not.
	sessions, rounds crossings
}

type crossings struct {
	home, away struct{ calls, failed int64 }
	first      journal.Event
}

func (x *crossings) add(issuer int, reply *journal.Event) {
	side := &x.home
	if issuer != reply.Replica {
		side = &x.away
	}
	if side.calls++; reply.Outcome != journal.Errored {
		return
	}
	if side.failed++; side == &x.away && side.failed == 1 {
		x.first = *reply
	}
}

// tied is true if most calls fail away from the issuer and few do at it, so that the tool itself is not the cause.
func (x *crossings) tied() bool {
	return x.away.failed >= 3 && 4*x.away.failed > 3*x.away.calls && 4*x.home.failed < x.home.calls
}

func (k *worksAcrossReplicas) observe(e *journal.Event, c *call) {
	u := k.upstreams[e.Upstream]
	if e.Kind == journal.CallEnded {
		delete(k.asked, e.Call)
	}
	if e.Kind != journal.Reply || e.Replica == 0 {
		return
	}
	issuer, continued := k.asked[e.Call]
	if delete(k.asked, e.Call); e.Outcome == journal.InputRequired && c != nil {
		k.asked[e.Call] = e.Replica
	}
	s := k.sessionOf(e)
	// A fault sends the sessions of a replica that it takes to another, whatever the policy.
	if !u.calm() || s != nil && (s.faulted || s.opened.At <= u.healing.since) {
		return
	}
	if s != nil && s.opened.Replica != 0 && s.opened.Replica != e.Replica && e.Outcome == journal.Stale {
		k.flag(fmt.Sprintf("%s: replica %d opened a session, and replica %d answered it with HTTP %d", misrouted, s.opened.Replica, e.Replica, e.Status), s.opened, *e)
	}
	if c == nil {
		return
	}
	if e.Outcome == journal.OK {
		k.calls++
		k.used[[2]int{e.Upstream, e.Replica}] = true
	}
	if continued {
		k.rounds.add(issuer, e)
	} else if s != nil && s.opened.Replica != 0 {
		k.sessions.add(s.opened.Replica, e)
	}
}

const misrouted = "requests of one session reach different replicas"

func (k *worksAcrossReplicas) conclude() results.Check {
	for _, state := range []struct {
		*crossings
		what, fix string
	}{
		{&k.rounds, "a requestState that returns to another replica", "Put all that the next round needs in requestState, and give every replica the key that seals it."},
		{&k.sessions, "a call that reaches another replica than its session's", ""},
	} {
		if state.tied() {
			return results.Check{Verdict: results.Fail, Fix: state.fix, Evidence: []string{describe(state.first)},
				Summary: fmt.Sprintf("%s fails: %d of %d did, and %d of %d on the replica that issued it", state.what,
					state.away.failed, state.away.calls, state.home.failed, state.home.calls)}
		}
	}
	replicas, sticky := 0, false
	for _, u := range k.upstreams {
		if u.Replicas > 1 {
			replicas, sticky = replicas+u.Replicas, sticky || u.Balance != journal.RoundRobin
		}
	}
	summary := fmt.Sprintf("%s succeeded, on %d of %d replicas", text.Count(k.calls, "call"), len(k.used), replicas)
	switch away := k.sessions.away.calls + k.rounds.away.calls - k.sessions.away.failed - k.rounds.away.failed; {
	case k.calls == 0 || len(k.used) < 2 && !sticky:
		return inconclusive("with no fault near, %s", summary)
	case away > 0:
		return pass("%s; %s reached another replica than the one that issued their state", summary, text.Number(away))
	case sticky && len(k.used) < replicas:
		return pass("%s, as the balancer sticks; more --users would reach the others", summary)
	}
	return pass("%s", summary)
}

// Misrouted is works-across-replicas for a server that refuses a session as soon as it has opened
// it, so that no load can run. accepted and refused count the requests that followed an initialize.
func Misrouted(accepted, refused int, evidence []string) results.Check {
	d := worksAcrossReplicasCheck
	summary := fmt.Sprintf("%s: straight after initialize, %d of %d were told that the session is unknown", misrouted, refused, accepted+refused)
	if accepted == 0 {
		summary = fmt.Sprintf("straight after initialize, all %d requests were told that the session is unknown: either %s, or the server does not keep it", refused, misrouted)
	}
	return results.Check{Name: d.name, Rule: d.rule, Judges: d.judges, Harm: d.harm, Fix: d.fix, Verdict: results.Fail, Summary: summary, Evidence: evidence}
}
