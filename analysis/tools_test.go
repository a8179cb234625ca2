package analysis

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

// ofTool is a step of a tool's, which succeeded unless a change says otherwise.
func ofTool(tool string, step journal.Step, n int64, change func(*journal.Event)) journal.Event {
	e := journal.Event{Kind: journal.Probed, Outcome: journal.OK, N: n, Method: "error", Probe: &journal.Probe{Tool: tool, Step: step}}
	if change != nil {
		change(&e)
	}
	return e
}

func judgeTools(check journal.Check, steps []journal.Event) results.Check {
	judge := NewJudge(Setup{Probes: true, Audit: ServerAudit, Upstreams: []Upstream{{Stdio: true}}, Only: []string{string(check)}})
	judge.Observe(journal.Event{Kind: journal.ProbeBegan})
	for i, e := range steps {
		e.At, e.Probe = time.Duration(i+10)*time.Second, new(*e.Probe)
		e.Probe.For = string(check)
		judge.Observe(e)
	}
	return judge.Report().Checks[0]
}

func TestAFindingNamesTheGuiltyToolAndNoOther(t *testing.T) {
	type events = []journal.Event
	took := func(d time.Duration) func(*journal.Event) { return func(e *journal.Event) { e.Probe.Took = d } }
	hung := func(e *journal.Event) { e.Outcome = journal.TimedOut }
	limited := func(e *journal.Event) { e.Outcome, e.Text = journal.Errored, "rate limit exceeded" }
	wrote := func(step journal.Step, n, shown int64) journal.Event {
		return ofTool("a", step, n, func(e *journal.Event) { e.Probe.Shown = shown })
	}
	grew := func(tool string, step journal.Step, each int64) (readings events) {
		for n := int64(0); n <= 3000; n += 50 {
			readings = append(readings, ofTool(tool, step, n, func(e *journal.Event) { e.Probe.Bytes = 50e6 + n*each }))
		}
		return readings
	}
	blocked, wedged := ofTool("a", journal.Blocked, 0, took(300*time.Millisecond)), ofTool("a", journal.Provoked, 8, hung)
	queued, prompt := ofTool("a", journal.Queued, 0, took(time.Second)), ofTool("a", journal.Blocked, 0, took(time.Millisecond))
	held := wrote(journal.Control, 8, 8)
	for name, c := range map[string]struct {
		check journal.Check
		steps events
		want  results.Verdict
		says  string
	}{
		"blocks":              {StaysResponsive, events{blocked, blocked, ofTool("b", journal.Blocked, 0, nil)}, results.Warn, "a blocks everyone for 300 ms"},
		"one slow ping":       {StaysResponsive, events{blocked, prompt}, results.Pass, ""},
		"pings are all slow":  {StaysResponsive, events{blocked, ofTool("a", journal.Unblocked, 0, took(280*time.Millisecond)), blocked}, results.Pass, ""},
		"a small pool":        {StaysResponsive, events{prompt, queued, queued}, results.Warn, "keep a quick tool waiting"},
		"queued once":         {StaysResponsive, events{prompt, queued}, results.Pass, ""},
		"hangs":               {ServerAnswers, events{ofTool("b", journal.Called, 0, nil), ofTool("a", journal.Unserved, 0, hung)}, results.Warn, "a does not answer"},
		"huge":                {RepliesFit, events{ofTool("b", journal.Profiled, 100_000, nil), ofTool("a", journal.Profiled, 400_000, nil)}, results.Warn, "100,000 tokens"},
		"fits":                {RepliesFit, events{ofTool("a", journal.Profiled, 100_000, nil)}, results.Pass, ""},
		"wedges":              {RecoversFromErrors, events{ofTool("b", journal.Provoked, 99, nil), wedged, ofTool("a", journal.Unprovoked, 8, nil), wedged}, results.Fail, "a wedges the server after 8 errors"},
		"not again":           {RecoversFromErrors, events{wedged, ofTool("a", journal.Unprovoked, 8, nil), ofTool("a", journal.Provoked, 20, nil)}, results.Skipped, ""},
		"successes do it too": {RecoversFromErrors, events{wedged, ofTool("a", journal.Unprovoked, 8, hung), wedged}, results.Skipped, ""},
		"a rate limit":        {RecoversFromErrors, events{ofTool("a", journal.Provoked, 8, limited)}, results.Skipped, "limit"},
		"recovers":            {RecoversFromErrors, events{ofTool("a", journal.Provoked, 99, nil)}, results.Pass, "99"},
		"a cache":             {CallsAreFreed, slices.Concat(grew("b", journal.SameCalls, 0), grew("a", journal.SameCalls, 0), grew("a", journal.FreshCalls, 1e5)), results.Fail, "each call of a leaves 100 kB"},
		"a second look":       {CallsAreFreed, slices.Concat(grew("a", journal.SameCalls, 1e5), grew("a", journal.SameCalls, 0)), results.Pass, ""},
		"warm-up, perhaps":    {CallsAreFreed, slices.Concat(grew("a", journal.SameCalls, 0), grew("a", journal.FreshCalls, 2e4)), results.Skipped, "20 kB"},
		"races":               {WritesSurvive, events{held, wrote(journal.AtOnce, 8, 8), wrote(journal.AtOnce, 8, 1), held}, results.Fail, "a keeps 1 of 8"},
		"a list fills up":     {WritesSurvive, events{held, wrote(journal.AtOnce, 8, 2), wrote(journal.Control, 8, 0)}, results.Skipped, ""},
		"overwrites":          {WritesSurvive, events{wrote(journal.Control, 8, 1), wrote(journal.AtOnce, 8, 1), held}, results.Skipped, ""},
		"refuses some":        {WritesSurvive, events{held, wrote(journal.AtOnce, 3, 3)}, results.Pass, ""},
		"volatile":            {WritesSurvive, events{held, wrote(journal.AtOnce, 8, 8), held, wrote(journal.Killed, 8, 0), held}, results.Warn, "before a kill"},
	} {
		got := judgeTools(c.check, c.steps)
		var guilty []string
		if c.want == results.Fail || c.want == results.Warn {
			guilty = []string{"a"}
		}
		if got.Verdict != c.want || !strings.Contains(got.Summary, c.says) || !slices.Equal(got.Tools, guilty) {
			t.Errorf("%s: %s of %q: %s", name, got.Verdict, got.Tools, got.Summary)
		}
		if empty := judgeTools(c.check, nil); empty.Verdict != results.Skipped {
			t.Errorf("%s with no steps: %s", c.check, empty.Verdict)
		}
	}
}

func TestAFindingThatNamesAToolSpeaksBeforeOneThatDoesNot(t *testing.T) {
	named := results.Check{Verdict: results.Fail, Summary: "a blocks everyone", Tools: []string{"a"}}
	k := &trail{worst: results.Check{Verdict: results.Fail, Summary: "a ping waited"}, steps: make([]journal.Event, 1),
		verdict: func(*trail) results.Check { return named }}
	if got := k.conclude(); got.Summary != named.Summary {
		t.Errorf("got %+v", got)
	}
}
