package analysis

import (
	"time"

	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

// DrainsOnSigterm is a check of a server.
const DrainsOnSigterm journal.Check = "drains-on-sigterm"

var drainsOnSigtermCheck = ofServer(definition{
	name: string(DrainsOnSigterm),
	rule: "Over HTTP, the calls that the server has at SIGTERM finish.",
	harm: "Every deploy and scale-down fails the calls in flight, and their callers cannot know whether the tool ran.",
	fix: "On SIGTERM, go on serving for a few seconds, since a balancer still sends requests (on Kubernetes a preStop sleep does that). " +
		"Then stop accepting, let running calls reply, and exit.",
	warnsIf: always,
	unseen:  "no HTTP call had been running for 100 ms at a SIGTERM",
	sees: func(x *exchange) journal.Step {
		return trialIf(x.Op == journal.DoCall && x.plain() && x.Usual >= journal.SlowCall && x.signalled > x.began+x.Usual/10)
	},
	traffic: func(k *trail) check { return &drainsOnSigterm{trail: k, held: map[int64]time.Duration{}} },
}, func(k *trail) results.Check {
	trials := k.all(journal.Trial)
	for _, e := range trials {
		if e.Outcome != journal.OK {
			return k.accuse("a call that was running at SIGTERM did not finish", e)
		}
	}
	return pass("the calls that were running at SIGTERM finished")
})

// drainsOnSigterm finds the trials in traffic.
type drainsOnSigterm struct {
	*trail
	// held has the calls that the server had at a SIGTERM, and when that was.
	held map[int64]time.Duration
}

const (
	// arrived is how long after it was sent a request is surely in the server's hands.
	arrived = 100 * time.Millisecond
	// beforeKill is a little less than a fault waits between SIGTERM and SIGKILL.
	beforeKill = 2500 * time.Millisecond
)

func (k *drainsOnSigterm) observe(e *journal.Event, c *call) {
	if u := k.upstreams[e.Upstream]; e.Kind == journal.Terminating && !u.Stdio {
		for id, each := range k.calls {
			if each.upstream == u && each.onWire() > 0 && each.sent.At < e.At-arrived {
				k.held[id] = e.At
			}
		}
	}
	signalled, held := k.held[e.Call]
	if e.Kind != journal.Reply || !held || c == nil {
		return
	}
	delete(k.held, e.Call)
	cut := (e.Outcome == journal.Lost || e.Status >= 500) && e.At < signalled+beforeKill && k.faults.under(journal.Disrupts) <= 1
	if cut || e.Outcome == journal.OK {
		k.overhear(*e, c.sent.At, c.sent.Method+"; then SIGTERM, "+k.when(signalled)+" into the load")
	}
}

func (k *drainsOnSigterm) callClosed(c *call) { delete(k.held, c.id) }
