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

// ofServer completes the entry of a check of a user's server. verdict judges the steps that were picked from one
// history, from the measurements or from the traffic. A check with a fold of its own, in new, needs none.
func ofServer(d definition, verdict func(*trail) results.Check) definition {
	fold := d.new
	d.judges, d.probes, d.anyTraffic = results.Server, true, fold != nil || d.traffic != nil
	d.applies = func(s Setup) bool { return usersServer(s) && (s.Probes || d.anyTraffic) }
	d.new = func(l *ledger) check {
		steps := &trail{base: base{ledger: l}, name: d.name, verdict: verdict}
		var k check = steps
		switch {
		case fold != nil && (!l.Probes || verdict == nil):
			k = fold(l)
		case !l.Probes:
			steps.untried, steps.kinds = &journal.Event{Text: d.unseen, Probe: &journal.Probe{}}, map[answerKind]int{}
			k = d.traffic(steps)
		}
		if !l.Probes {
			return k
		}
		return &modelled{check: k, ledger: l, entry: d, histories: map[int]*followed{}}
	}
	return d
}

// trail is the fold of a check that has a few steps to go by.
type trail struct {
	base
	name    string
	verdict func(*trail) results.Check
	// steps are those that are being judged. A history's come together, so they are gathered at its end.
	steps, gathered []journal.Event
	// worst is the gravest verdict of the histories so far.
	worst results.Check
	// untried is the first reason for which a probe was not made, and voided says that the server did not outlive a measurement.
	untried, voided *journal.Event
	// kinds counts the steps that were found in traffic.
	kinds map[answerKind]int
}

type answerKind struct {
	outcome journal.Outcome
	status  int
}

// stepsKept is far more than any probe records.
const stepsKept = 10_000

func (k *trail) observe(e *journal.Event, _ *call) {
	switch {
	case e.Kind == journal.HistoryEnded:
		k.worst, k.gathered = k.graver(k.gathered), nil
	case e.Probe == nil || e.Probe.For != k.name:
	case e.Kind == journal.Untried && e.Outcome == journal.Lost:
		k.voided = new(*e)
	case e.Kind == journal.Untried:
		k.untried = cmp.Or(k.untried, new(*e))
	case e.Kind == journal.Probed && e.Probe.History != 0:
		k.gathered = append(k.gathered, *e)
	case e.Kind == journal.Probed && len(k.steps) < stepsKept:
		k.steps = append(k.steps, *e)
	}
}

// overhear takes a trial from traffic: the answer to what was sent at that time. The first hundred of a kind are enough.
func (k *trail) overhear(answer journal.Event, at time.Duration, sent string) {
	kind := answerKind{answer.Outcome, answer.Status}
	k.kinds[kind]++
	if k.kinds[kind] > 100 {
		return
	}
	answer.Kind, answer.Probe = journal.Probed, &journal.Probe{Step: journal.Trial, Sent: sent, Took: answer.At - at}
	if answer.Outcome == journal.OK {
		answer.Text = ""
	}
	k.steps = append(k.steps, answer)
	if k.kinds[kind] == 1 && k.conclude().Verdict == results.Fail {
		k.ledger.violations++
	}
}

// graver returns the verdict on the steps, unless an earlier one is as grave.
func (k *trail) graver(steps []journal.Event) results.Check {
	if len(steps) == 0 {
		return k.worst
	}
	judged := *k
	judged.steps = steps
	verdict := k.verdict(&judged)
	if k.worst.Verdict == "" || k.worst.Summary == notMade {
		return verdict
	}
	// Of two that are level, the one that names a tool tells more.
	if len(verdict.Tools) > len(k.worst.Tools) {
		return results.Worse(verdict, k.worst)
	}
	return results.Worse(k.worst, verdict)
}

func (k *trail) conclude() results.Check {
	verdict := k.graver(k.steps)
	switch {
	case k.voided != nil:
		return skipped("%s", k.voided.Text)
	case verdict.Verdict == "" || verdict.Summary == notMade:
		return whyUntried(k.untried)
	}
	return verdict
}

const notMade = "its probe was not made"

func whyUntried(e *journal.Event) results.Check {
	if e == nil {
		return skipped(notMade)
	}
	verdict := results.Check{Verdict: results.Skipped, Summary: text.Line(e.Text, 200), Fix: e.Probe.Sent}
	if e.Status == 401 {
		verdict.Verdict = results.Inconclusive
	}
	return verdict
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
// were stalled for much of that, nobody can tell.
func (k *trail) accuse(what string, steps ...journal.Event) results.Check {
	if slices.ContainsFunc(steps, k.explainedByStalls) {
		return inconclusive(tooBusy, what)
	}
	return results.Check{Verdict: results.Fail, Summary: what, Evidence: exchanges(steps...)}
}

func (l *ledger) explainedByStalls(e journal.Event) bool {
	timed := e.Outcome == journal.TimedOut || e.Outcome == journal.OK && e.Probe.Took > 100*time.Millisecond
	return timed && l.starved(e.At-e.Probe.Took, e.At)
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
	case e.Probe.Step == journal.Stray || e.Probe.Step == journal.Sibling:
		return e.Text
	case e.Outcome == journal.TimedOut:
		return "nothing in " + took
	case e.Outcome == journal.OK && e.Echo != 0 && e.Echo != e.Call:
		words = fmt.Sprintf("a result that holds the marker of call %d, and not its own", e.Echo)
	case e.Outcome == journal.OK:
		words = "a result, after " + took
	case e.Outcome == journal.Broken:
		words = "a broken connection, after " + took
	case e.Outcome == journal.Cancelled:
		words = "nothing in the " + took + " that we listened"
	case e.Outcome == journal.Lost && e.Status == 0:
		words = "the end of the stream, after " + took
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

// crashed is true of an HTTP 500 that no JSON-RPC error explains.
func crashed(e journal.Event) bool { return e.Status == 500 && e.Probe.Code == 0 }

// unclear is the verdict on an answer that shows nothing. One for want of a token rules out a pass.
func (k *trail) unclear(e journal.Event) results.Check {
	if e.Status == 401 {
		return inconclusive("the probe got %s", got(e))
	}
	return skipped("the probe got %s", got(e))
}
