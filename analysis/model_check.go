package analysis

import (
	"cmp"
	"slices"

	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

// modelled gives a check of a server the steps that it picks from each history, as Probed events, once that history is over.
type modelled struct {
	check
	ledger *ledger
	entry  definition
	// histories are those under way.
	histories map[int]*followed
	// once is the first finding that did not show again.
	once *results.Check
	// played is true once a history has ended in good order.
	played bool
}

type followed struct {
	*model
	picked []journal.Event
	// evictions are those of them that count only if the finding shows again on a fresh server.
	evictions []journal.Event
	confirmed bool
	// exited is true if the server did, which explains whatever else went wrong.
	exited bool
	// unrepeated is the summary of the check's finding in it, if that did not show again.
	unrepeated string
}

func (k *modelled) observe(e *journal.Event, c *call) {
	if e.Probe == nil || e.Probe.History == 0 && e.Kind != journal.Redirected {
		k.check.observe(e, c)
		return
	}
	if k.histories[e.Probe.History] == nil {
		k.histories[e.Probe.History] = &followed{model: newModel(k.ledger.Only)}
	}
	h := k.histories[e.Probe.History]
	switch own := e.Probe.For == k.entry.name; {
	case e.Kind == journal.ServerExited:
		h.exited = true
		k.check.observe(e, c)
	case e.Kind == journal.HistoryEnded:
		delete(k.histories, e.Probe.History)
		k.played = k.played || e.Outcome == journal.OK && !h.exited
		k.end(h, e)
	case e.Kind == journal.Repeated:
		h.confirmed = h.confirmed || own && e.N > 0
		if own && e.N <= 0 && !k.entry.outright {
			h.unrepeated = "once, and not again: " + e.Text
			if e.N == journal.NotTried {
				h.unrepeated = "once, in a history too long to try again: " + e.Text
			}
		}
	case own:
		h.picked = append(h.picked, *e)
	case k.entry.sees != nil:
		k.pick(h, h.take(e))
	}
}

func (k *modelled) pick(h *followed, x *exchange) {
	if x == nil {
		return
	}
	step := k.entry.sees(x)
	if step == "" {
		return
	}
	e := x.Event
	e.Kind, e.Probe = journal.Probed, new(*e.Probe)
	e.Probe.For, e.Probe.Step, e.Probe.Sent = k.entry.name, step, x.words()
	if e.Probe.History == 0 {
		k.check.observe(&e, nil)
	} else {
		h.picked = append(h.picked, e)
	}
	if x.evicted {
		h.evictions = append(h.evictions, e)
	}
}

// words describe a step with what may have caused its answer.
func (x *exchange) words() string {
	switch {
	case x.provocation == "" || x.provocation == x.Probe.Sent || x.Op == journal.DoSignal || x.Op == journal.DoCloseStdin:
		return x.Probe.Sent
	case x.excused:
		return x.Probe.Sent + "; then " + x.provocation
	}
	return x.provocation + "; then " + x.Probe.Sent
}

func (k *modelled) end(h *followed, ended *journal.Event) {
	void := func(why string) {
		h.picked = []journal.Event{{Kind: journal.Untried, Text: why, Probe: &journal.Probe{For: k.entry.name, History: ended.Probe.History}}}
	}
	if len(h.evictions) > 0 && !h.confirmed && !k.ledger.Replay {
		h.picked, h.unrepeated = slices.DeleteFunc(h.picked, func(e journal.Event) bool { return slices.Contains(h.evictions, e) }), ""
	}
	switch {
	case len(h.picked) == 0:
		return
	case ended.Outcome == journal.Cancelled:
		void("interrupted")
	case h.exited && !k.entry.outright:
		void("the server exited under the probe")
	// Calls that count towards a rate are expected to fail only now and then.
	case h.unrepeated != "" && slices.ContainsFunc(h.picked, func(e journal.Event) bool { return e.Probe.Step != journal.Called }):
		odd := h.picked[max(0, slices.IndexFunc(h.picked, func(e journal.Event) bool { return e.Outcome != journal.OK }))]
		if !slices.ContainsFunc(h.picked, k.ledger.explainedByStalls) {
			k.once = cmp.Or(k.once, &results.Check{Verdict: results.Warn, Summary: h.unrepeated, Evidence: exchanges(odd)})
		}
		return
	}
	for _, e := range append(h.picked, *ended) {
		k.check.observe(&e, nil)
	}
}

func (k *modelled) conclude() results.Check {
	verdict := k.check.conclude()
	if k.once != nil && (verdict.Verdict == results.Pass || verdict.Verdict == results.Skipped) {
		return *k.once
	}
	if k.ledger.Replay && k.played && len(k.ledger.Only) > 0 && verdict.Verdict == results.Skipped && k.entry.name == k.ledger.Only[0] {
		return pass("the finding did not show again")
	}
	return verdict
}
