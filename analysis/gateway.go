package analysis

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

// gatewayCheck completes the entry of a check that probes of a gateway give its evidence.
func gatewayCheck(d definition) definition {
	d.judges, d.probes = results.Client, true
	d.applies = func(s Setup) bool { return s.Audit == GatewayAudit }
	return d
}

// probed gives a check each of its probes whole, once that has ended. Probes are short, so they can be kept.
type probed struct {
	base
	// names are the probes that it wants; nil means all.
	names []string
	judge func(*probeRun)

	// began is true once any probe has.
	began bool
	run   *probeRun
	// unrun is why the first of them that was skipped could not run.
	unrun string
}

// probeRun is all that happened in one probe.
type probeRun struct {
	name         string
	began, ended time.Duration
	events       []journal.Event
	// calls are in the order in which they began.
	calls []*probeCall
	byID  map[int64]*probeCall
}

// probeCall is a call with the events about it, at the front and behind.
type probeCall struct {
	started, ended journal.Event
	events         []journal.Event
}

func (k *probed) observe(e *journal.Event, _ *call) {
	switch {
	case e.Kind == journal.ProbeBegan || e.Kind == journal.ProbeEnded:
		if k.run != nil && e.Outcome != journal.Cancelled {
			k.run.ended = e.At
			k.judge(k.run)
		}
		k.run, k.began = nil, true
		if e.Kind == journal.ProbeBegan && e.Text != journal.ProbeInterval && (k.names == nil || slices.Contains(k.names, e.Text)) {
			k.run = &probeRun{name: e.Text, began: e.At, byID: map[int64]*probeCall{}}
		}
	case k.run == nil:
	case e.Kind == journal.ProbeSkipped:
		k.run, k.unrun = nil, cmp.Or(k.unrun, e.Text)
	default:
		k.run.add(*e)
	}
}

// nothingSeen is the verdict when the probes gave nothing to judge. because is for when they did run.
func (k *probed) nothingSeen(because string) results.Check {
	if !k.began {
		return skipped("no probe was run")
	}
	return skipped("%s", cmp.Or(k.unrun, because))
}

func (r *probeRun) add(e journal.Event) {
	r.events = append(r.events, e)
	if e.Kind == journal.CallStarted {
		r.byID[e.Call] = &probeCall{started: e}
		r.calls = append(r.calls, r.byID[e.Call])
	}
	if c := r.byID[e.Call]; c != nil {
		if c.events = append(c.events, e); e.Kind == journal.CallEnded {
			c.ended = e
		}
	}
}

// ofKind returns the events of a kind, and of that method unless it is "".
func ofKind(events []journal.Event, kind journal.Kind, method string) (found []journal.Event) {
	for _, e := range events {
		if e.Kind == kind && (method == "" || e.Method == method) {
			found = append(found, e)
		}
	}
	return found
}

// ends keeps a long list of evidence short.
func ends(events []journal.Event) []journal.Event {
	const kept = 5
	if len(events) <= 2*kept {
		return events
	}
	return slices.Concat(events[:kept], events[len(events)-kept:])
}

// story is the evidence about a call: its own events, and the subject's end if that came.
func (r *probeRun) story(c *probeCall) []journal.Event {
	return slices.Concat(ends(c.events), ofKind(r.events, journal.SubjectExited, ""))
}

func (c *probeCall) id() int64 { return c.started.Call }

func (c *probeCall) ok() bool { return c.ended.Outcome == journal.OK }

func (c *probeCall) all(kind journal.Kind) []journal.Event { return ofKind(c.events, kind, "") }

// failure words how a call that did not succeed ended.
func (c *probeCall) failure() string {
	if c.ended.Outcome == journal.TimedOut {
		return "had no answer in " + text.Duration(c.ended.At-c.started.At)
	}
	return fmt.Sprintf("failed with %q", text.Line(c.ended.Text, 160))
}

// warnOf warns of a call that failed. If it only ran out of time, this machine may be why.
func (k *probed) warnOf(r *probeRun, c *probeCall, what string) {
	if c.ended.Outcome == journal.TimedOut {
		k.warnSlow(c.started.At, c.ended.At, what, r.story(c)...)
	} else {
		k.warn(what, r.story(c)...)
	}
}
