package analysis

import (
	"fmt"
	"slices"
	"time"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

// recovers judges every fault, so it is also where a missed one keeps the run from passing.
type recovers struct {
	base
	// failures counts each user's failed calls since the upstream's last fault.
	failures map[*user]int
	// condemned holds, for each upstream, the end of the fault that it did not recover from.
	condemned map[*upstream]time.Duration
	// worked holds the upstreams that had served a call before their first fault.
	worked map[*upstream]bool
	// crashes counts stdio servers that ended with no fault and no word from the client.
	crashes int64
}

var recoversCheck = definition{
	name: "recovers",
	rule: "Calls succeed again within the bound after each fault ends.",
	note: "It also fails if the first success was held for longer than the bound, or an audited program exits unasked. Once other users succeed it takes three " +
		"failures, and a tool's own errors do not count.",
	harm:   "Calls go on failing after the server is back, until somebody restarts the client.",
	fix:    "Drop a session at a 404 or when its process ends, and open a new one.",
	judges: results.Client,
	new: func(l *ledger) check {
		return &recovers{base: base{ledger: l}, failures: map[*user]int{}, condemned: map[*upstream]time.Duration{}, worked: map[*upstream]bool{}}
	},
}

func (k *recovers) observe(e *journal.Event, c *call) {
	switch {
	case e.Kind == journal.SubjectExited:
		k.flag("the subject ended unasked: "+text.Line(e.Text, 300), *e)
	case e.Kind == journal.FaultEnded:
		clear(k.failures)
	case e.Kind == journal.CallEnded && c != nil && c.outcome == journal.OK:
		k.worked[c.upstream] = true
		k.succeeded(c)
	case e.Kind == journal.CallEnded && c != nil && c.failed():
		k.failed(c)
	}
}

// sessionGone leaves out a server that its client may have killed: a foreign
// client's, and one that the client is done with. The kill can overtake the EOF.
func (k *recovers) sessionGone(s *session) {
	if k.Foreign || k.loaded || s.retired {
		return
	}
	if u := k.upstreams[s.key.upstream]; u.Stdio && s.lost && s.ready && !s.faulted && u.healing.active == 0 {
		k.crashes++
	}
}

// succeeded catches a client that held a call, rather than failing it, for longer than the bound.
func (k *recovers) succeeded(c *call) {
	h := &c.upstream.healing
	if h.firstOK == c.ended && h.active == 0 && c.sent.At > max(c.started, h.since)+k.bound(c.upstream) {
		k.condemn(c, fmt.Sprintf("the first call after the fault was only sent after %s", text.Duration(c.sent.At-h.since)))
	}
}

func (k *recovers) failed(c *call) {
	h := &c.upstream.healing
	began, trying := h.trying[c.userIndex]
	if !trying || len(h.open) == 0 || h.active > 0 || c.started < h.since || !k.worked[c.upstream] {
		return
	}
	// Once others succeed, an error that the upstream itself gave is the tool's, not the fault's.
	if h.firstOK != 0 && c.reply.Outcome == journal.Errored {
		return
	}
	k.failures[c.user]++
	if c.ended > began+k.bound(c.upstream) && (k.failures[c.user] >= 3 || h.firstOK == 0 && c.reply.Outcome != journal.Errored) {
		k.condemn(c, fmt.Sprintf("%s after the %s ended, calls still fail with %s",
			text.Duration(c.ended-h.since), h.open[len(h.open)-1].began.Fault, quote(c)))
	}
}

func (k *recovers) condemn(c *call, what string) {
	if since := c.upstream.healing.since; k.condemned[c.upstream] != since {
		k.condemned[c.upstream] = since
		// The client cannot mend what is behind the server, which backend-recovers judges.
		if !slices.ContainsFunc(c.upstream.healing.open, func(f *fault) bool { return len(f.hurt) > 0 }) {
			k.flagSlow(since, c.ended, what, c.history...)
		}
	}
}

// waiting allows a little past the bound, for a call to fail in.
func (k *recovers) waiting() bool {
	for _, u := range k.upstreams {
		h := &u.healing
		if len(h.open) > 0 && k.worked[u] && k.condemned[u] != h.since && k.now < h.since+k.bound(u)+time.Second {
			return true
		}
	}
	return false
}

func (k *recovers) conclude() results.Check {
	if k.crashes > 0 {
		return inconclusive("the server ended unasked %s; the errors have its stderr", text.Count(k.crashes, "time"))
	}
	if miss := k.faults.firstMiss; miss.Kind != "" {
		if miss.At < k.loadBegan || k.loadBegan == 0 {
			return inconclusive("the %s was asked for, and not injected: %s", miss.Fault, text.Line(miss.Text, 200))
		}
		return inconclusive("the %s at %s missed: %s", miss.Fault, k.when(miss.At), text.Line(miss.Text, 200))
	}
	var judged int64
	var slowest float64
	for _, f := range k.faults.kept {
		switch {
		case f.began.Effects.Has(journal.FailsBackend):
		case f.recovery != nil:
			judged++
			slowest = max(slowest, *f.recovery)
		case f.ended.Kind != "" && !k.final(&f.began):
			return inconclusive("no call had succeeded after the %s at %s when the load ended", f.began.Fault, k.when(f.began.At))
		}
	}
	if judged == 0 {
		return skipped("no fault to recover from was scheduled")
	}
	return pass("%s; the slowest recovery took %s (bound %s)", text.Count(judged, "fault"), text.Millis(slowest), k.RecoverWithin)
}
