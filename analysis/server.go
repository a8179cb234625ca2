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

// usersServer picks the setups in which our own client, or a probe, calls a server of the user's.
func usersServer(s Setup) bool {
	return !s.Foreign && slices.ContainsFunc(s.Upstreams, func(u Upstream) bool { return !u.BuiltIn })
}

// unaudited picks the setups in which a breach of the spec that our pool works around is only a warning.
func unaudited(s Setup) bool { return s.Audit != ServerAudit }

func always(Setup) bool { return true }

// ofServer completes the entry of a check of a user's server. verdict judges the steps of its
// probes. With a fold of its own in new, it also judges the traffic of arms that have no probes.
func ofServer(d definition, verdict func(*trail) results.Check) definition {
	traffic := d.new
	d.judges, d.probes = results.Server, true
	d.applies = func(s Setup) bool { return usersServer(s) && (s.Probes || traffic != nil) }
	d.new = func(l *ledger) check {
		if traffic != nil && (!l.Probes || verdict == nil) {
			return traffic(l)
		}
		return &trail{base: base{ledger: l}, name: d.name, verdict: verdict}
	}
	return d
}

// trail is the fold of a check that has a few steps of probes to go by.
type trail struct {
	base
	name    string
	verdict func(*trail) results.Check
	steps   []journal.Event
	// untried is the first reason for which a probe was not made, and voided says that the server did not outlive one.
	untried, voided *journal.Event
}

// stepsKept is far more than any probe records.
const stepsKept = 10_000

func (k *trail) observe(e *journal.Event, _ *call) {
	switch {
	case e.Probe == nil || e.Probe.For != k.name:
	case e.Kind == journal.Untried && e.Outcome == journal.Lost:
		k.voided = new(*e)
	case e.Kind == journal.Untried:
		k.untried = cmp.Or(k.untried, new(*e))
	case e.Kind == journal.Probed && len(k.steps) < stepsKept:
		k.steps = append(k.steps, *e)
	}
}

func (k *trail) conclude() results.Check {
	switch {
	case k.voided != nil:
		return skipped("%s", k.voided.Text)
	case len(k.steps) > 0:
		return k.verdict(k)
	}
	return whyUntried(k.untried)
}

func whyUntried(e *journal.Event) results.Check {
	if e == nil {
		return skipped("its probe was not made")
	}
	return results.Check{Verdict: results.Skipped, Summary: text.Line(e.Text, 200), Fix: e.Probe.Sent}
}

// all lists the steps of one kind.
func (k *trail) all(step journal.Step) []journal.Event {
	return slices.DeleteFunc(slices.Clone(k.steps), func(e journal.Event) bool { return e.Probe.Step != step })
}

// last is the latest step of a kind, or a blank one.
func (k *trail) last(step journal.Step) journal.Event {
	all := append([]journal.Event{{Probe: &journal.Probe{}}}, k.all(step)...)
	return all[len(all)-1]
}

// accuse is a finding with the steps that show it. If one of them rests on time, and we
// were stalled for much of that, it is no finding.
func (k *trail) accuse(what string, steps ...journal.Event) results.Check {
	for _, e := range steps {
		timed := e.Outcome == journal.TimedOut || e.Outcome == journal.OK && e.Probe.Took > 100*time.Millisecond
		if timed && k.stalls.within(e.At-e.Probe.Took, e.At) > e.Probe.Took/2 {
			return skipped("this machine was too busy to tell whose fault it is: %s", what)
		}
	}
	return results.Check{Verdict: results.Fail, Summary: what, Evidence: exchanges(steps...)}
}

// exchanges words what was sent and what came back.
func exchanges(steps ...journal.Event) (lines []string) {
	for _, e := range steps {
		lines = append(lines, "sent  "+text.Line(e.Probe.Sent, 300), "got   "+got(e))
	}
	return lines
}

func got(e journal.Event) string {
	var words string
	switch took := text.Duration(e.Probe.Took); {
	case e.Probe.Step == journal.Stray:
		return e.Text
	case e.Outcome == journal.TimedOut:
		return "nothing in " + took
	case e.Outcome == journal.OK && e.Echo != 0 && e.Echo != e.Call:
		words = fmt.Sprintf("a result that holds the marker of call %d, and not its own", e.Echo)
	case e.Outcome == journal.OK:
		words = "a result, after " + took
	case e.Outcome == journal.Broken:
		words = "a broken connection, after " + took
	case e.Outcome == journal.Lost:
		words = fmt.Sprintf("HTTP %d, without what was asked for", e.Status)
	case e.Status != 0:
		words = fmt.Sprint("HTTP ", e.Status)
	default:
		words = "an error"
	}
	if e.Probe.Code != 0 {
		words += fmt.Sprintf(", code %d", e.Probe.Code)
	}
	if e.Text != "" {
		words += ": " + text.Line(e.Text, 200)
	}
	return words
}

// turnedAway is true of a refusal that is about who asks, or how often, or that a proxy gives in the server's place.
func turnedAway(e journal.Event) bool {
	switch e.Status {
	case 401, 403, 429, 502, 503, 504:
		return true
	}
	return e.Outcome != journal.OK && journal.Refusal(e.Status, e.Text) == journal.Throttled
}

// unanswered is true if the server gave no word at all.
func unanswered(e journal.Event) bool {
	return e.Outcome == journal.TimedOut || e.Outcome == journal.Broken || e.Outcome == journal.Lost
}

func (k *trail) unclear(e journal.Event) results.Check { return skipped("the probe got %s", got(e)) }
