package analysis

import (
	"fmt"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

func TestEveryDefinitionIsWhole(t *testing.T) {
	var names []string
	for _, entry := range table {
		if entry.name == "" || entry.rule == "" || entry.judges == "" || slices.Contains(names, entry.name) {
			t.Errorf("the check %q lacks a rule or a party, or comes twice", entry.name)
		}
		names = append(names, entry.name)
	}
}

// obedient finds whatever a Noise event's Method tells it to, about the two seconds before.
type obedient struct{ base }

func (k *obedient) observe(e *journal.Event, _ *call) {
	switch what := e.Method + " " + k.probe; e.Method {
	case "flag":
		k.flag(what, *e)
	case "warn":
		k.warn(what, *e)
	case "flagSlow":
		k.flagSlow(e.At-2*time.Second, e.At, what, *e)
	case "warnSlow":
		k.warnSlow(e.At-2*time.Second, e.At, what, *e)
	}
}

func (*obedient) conclude() results.Check { return pass("nothing") }

// obey plays steps, each a second long, to the obedient check.
func obey(entry definition, steps ...string) []results.Check {
	entry.name, entry.fix, entry.new = "obedient", "mend it", func(l *ledger) check { return &obedient{base{ledger: l}} }
	h := &history{Judge: newJudge(Setup{Upstreams: []Upstream{{}}}, []definition{entry}), now: time.Minute}
	for _, step := range steps {
		h.wait(time.Second)
		switch step {
		case "stall":
			h.add(journal.Event{Kind: journal.Stalled, N: int64(2 * time.Second)})
		case "probe":
			h.add(journal.Event{Kind: journal.ProbeBegan, Text: "in a probe"})
		case "end probe":
			h.add(journal.Event{Kind: journal.ProbeEnded})
		default:
			h.add(journal.Event{Kind: journal.Noise, Method: step})
		}
	}
	return h.Report().Checks
}

func TestHowFindingsBecomeAVerdict(t *testing.T) {
	plain, lenient, probing := definition{}, definition{warnsIf: func(Setup) bool { return true }}, definition{probes: true}
	const tooBusy = "this machine was too busy to tell whose fault it is: "
	for _, c := range []struct {
		entry   definition
		steps   []string
		verdict results.Verdict
		summary string
	}{
		{plain, []string{"warn"}, results.Warn, "warn "},
		{plain, []string{"warn", "flag"}, results.Fail, "flag "},
		{plain, []string{"flagSlow", "flag", "flagSlow"}, results.Fail, "flagSlow  (and 2 more)"},
		{plain, []string{"flag", "stall"}, results.Fail, "flag "},
		{plain, []string{"stall", "flagSlow"}, results.Inconclusive, tooBusy + "flagSlow "},
		{plain, []string{"flagSlow", "stall"}, results.Inconclusive, tooBusy + "flagSlow "},
		{plain, []string{"flagSlow", "", "stall"}, results.Fail, "flagSlow "},
		{plain, []string{"flagSlow", "stall", "", "", "flagSlow"}, results.Fail, "flagSlow "},
		{plain, []string{"warn", "flagSlow", "stall"}, results.Inconclusive, tooBusy + "flagSlow "},
		{plain, []string{"warnSlow", "stall"}, results.Skipped, tooBusy + "warnSlow "},
		{lenient, []string{"flag"}, results.Warn, "flag "},
		{lenient, []string{"flagSlow", "stall"}, results.Skipped, tooBusy + "flagSlow "},
		{plain, []string{"probe", "flag", "end probe", "warn"}, results.Warn, "warn "},
		{probing, []string{"probe", "flag", "end probe"}, results.Fail, "flag in a probe"},
		{probing, []string{"probe", "flagSlow", "stall"}, results.Inconclusive, tooBusy + "flagSlow in a probe"},
	} {
		got := obey(c.entry, c.steps...)[0]
		found := got.Verdict == results.Fail || got.Verdict == results.Warn
		if got.Verdict != c.verdict || got.Summary != c.summary || found != (got.Fix == "mend it") || found != (len(got.Evidence) > 0) {
			t.Errorf("%q gave %+v; want %s, %q", c.steps, got, c.verdict, c.summary)
		}
	}
}

func TestSlowViolationsBeyondThoseKeptStillCount(t *testing.T) {
	got := obey(definition{}, slices.Repeat([]string{"flagSlow"}, 2*slowKept)...)[0]
	if want := fmt.Sprintf("flagSlow  (and %d more)", 2*slowKept-1); got.Summary != want {
		t.Errorf("got %q, want %q", got.Summary, want)
	}
}

func TestACheckThatDoesNotApplyIsLeftOut(t *testing.T) {
	if got := obey(definition{applies: func(s Setup) bool { return s.Audit == ServerAudit }}, "flag"); len(got) > 0 {
		t.Errorf("got %+v", got)
	}
}

// A live judge is advanced at each poll, and one that replays a journal only by its events.
func TestAdvancingChangesNoVerdict(t *testing.T) {
	report := func(polled bool) Report {
		h := underLoad(func(s *Setup) { s.Subscribers = 1 })
		h.add(journal.Event{Kind: journal.Updated, N: 1})
		h.restart()
		h.call(h.handshake())
		for range 100 {
			if h.now += 37 * time.Millisecond; polled {
				h.Advance(h.now)
			}
		}
		h.end()
		h.want(t, "subscriptions-survive", results.Fail, "had no update in the 1.0")
		return h.Report()
	}
	if live, replayed := report(true), report(false); !reflect.DeepEqual(live, replayed) {
		t.Errorf("live: %+v\nreplayed: %+v", live, replayed)
	}
}
