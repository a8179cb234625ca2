package analysis

import (
	"fmt"
	"time"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

var deployLosesNothingCheck = definition{
	name: "deploy-loses-nothing",
	rule: "No call fails because of a deploy.",
	note: "That includes the 30 s after it, while the load lasts. Calls that another fault touched, and errors that the server also gives with no fault near, are " +
		"left out. Lost sessions are only counted, though many clients do not renew them.",
	judges:  results.Server,
	harm:    "Whoever has a call under way at a release gets an error, and cannot tell whether the tool ran.",
	fix:     "Go on serving for a few seconds after SIGTERM, or sleep in preStop (--pre-stop). Then finish the calls in flight, end the listening streams, and exit. A new build must take the old one's calls.",
	applies: func(s Setup) bool { return s.Planned.Has(journal.Deploys) },
	new: func(l *ledger) check {
		return &deployLosesNothing{base: base{ledger: l}, replaced: map[[2]int]time.Duration{}}
	},
}

type deployLosesNothing struct {
	base
	// served counts the calls that succeeded during a deploy, and resent those of them that were cut off first.
	served, resent int64
	// excused counts those that failed for a cause that is not the deploy.
	excused int64
	// replaced is when each replica, by upstream and number, first got a new process.
	replaced map[[2]int]time.Duration
	// onNew counts the calls that a new process is known to have had, and elsewhere the rest.
	onNew, elsewhere fates
}

// fates counts calls by how they ended. One that was refused got an error in good time.
type fates struct{ served, refused, cut, hung int64 }

func (f *fates) add(c *call) {
	switch {
	case c.outcome == journal.OK:
		f.served++
	case c.outcome == journal.TimedOut:
		f.hung++
	case c.outcome == journal.Errored || c.reply.Status >= 400:
		f.refused++
	default:
		f.cut++
	}
}

// losses always says whether any hung, which is the worst way to fail.
func (f fates) losses() (words string) {
	if f.refused > 0 {
		words += text.Number(f.refused) + " failed cleanly, "
	}
	if f.cut > 0 {
		words += text.Number(f.cut) + " cut off, "
	}
	return words + text.Number(f.hung) + " hung"
}

func (k *deployLosesNothing) observe(e *journal.Event, _ *call) {
	replica := [2]int{e.Upstream, e.Replica}
	if e.Kind != journal.SessionsLost || e.Replica == 0 || k.replaced[replica] != 0 {
		return
	}
	for _, f := range k.faults.active {
		if f.began.Effects.Has(journal.Deploys) {
			k.replaced[replica] = e.At
		}
	}
}

// metNew goes by the replica that answered. With no answer it is sure only once all have been replaced.
func (k *deployLosesNothing) metNew(c *call) bool {
	isNew := func(replica int) bool {
		at := k.replaced[[2]int{c.sent.Upstream, replica}]
		return at != 0 && at <= c.sent.At
	}
	if c.reply.Replica != 0 && c.reply.At >= c.sent.At {
		return isNew(c.reply.Replica)
	}
	for replica := range max(k.Upstreams[c.sent.Upstream].Replicas, 1) {
		if !isNew(replica + 1) {
			return false
		}
	}
	return true
}

func (k *deployLosesNothing) count(c *call) {
	if k.metNew(c) {
		k.onNew.add(c)
	} else {
		k.elsewhere.add(c)
	}
}

func (k *deployLosesNothing) tally() string {
	if len(k.replaced) == 0 {
		return "in all, " + k.elsewhere.losses()
	}
	words := fmt.Sprintf("on a new process, %s succeeded, %s", text.Number(k.onNew.served), k.onNew.losses())
	if e := k.elsewhere; e.refused+e.cut+e.hung > 0 {
		words += "; on an old or unknown one, " + e.losses()
	}
	return words
}

// during reports whether a fault with any of the effects touched the call.
func (c *call) during(effects, but journal.Effects) bool {
	for _, f := range c.upstream.costs.recent {
		if f.began.Effects.Has(effects) && !f.began.Effects.Has(but) && f.began.At <= c.ended && f.touches(c) {
			return true
		}
	}
	return false
}

func (k *deployLosesNothing) callClosed(c *call) {
	const spoiling = journal.Disrupts | journal.StopsClient
	switch {
	case !c.during(journal.Deploys, 0) || c.outcome == journal.Cancelled:
	case c.outcome == journal.OK:
		k.served++
		k.count(c)
		if c.requests-c.unrun > 1 {
			k.resent++
		}
	case c.lostTo == nil || c.during(spoiling, journal.Deploys):
		k.excused++
	case c.outcome == journal.TimedOut:
		k.count(c)
		k.flagSlow(c.started, c.ended, fmt.Sprintf("call %d was never answered", c.id), c.history...)
	default:
		k.count(c)
		k.flag(fmt.Sprintf("call %d was lost: %s", c.id, quote(c)), c.history...)
	}
}

func (k *deployLosesNothing) conclude() results.Check {
	if verdict, ok := k.faults.unjudged("deploy", journal.Deploys); ok {
		return verdict
	}
	if k.served == 0 || k.excused > k.served {
		return inconclusive("too few calls could be judged: %s succeeded, and %s failed for other causes", text.Number(k.served), text.Number(k.excused))
	}
	var sessions int64
	for _, f := range k.faults.kept {
		if f.began.Effects.Has(journal.Deploys) {
			sessions += f.lostSessions
		}
	}
	summary := fmt.Sprintf("%s during and after %s, and none lost", text.Count(k.served, "call"), text.Count(k.faults.hit.with(journal.Deploys), "deploy"))
	if len(k.replaced) > 0 {
		summary += fmt.Sprintf("; a new process served %s of them", text.Number(k.onNew.served))
	}
	if sessions > 0 {
		summary += fmt.Sprintf("; %s lost, which many clients do not renew", text.Count(sessions, "session"))
	}
	if k.resent > 0 {
		summary += fmt.Sprintf("; %s succeeded only when sent again", text.Number(k.resent))
	}
	if k.excused > 0 {
		summary += fmt.Sprintf("; %s failed for other causes", text.Number(k.excused))
	}
	return pass("%s", summary)
}
