package results

import (
	"strings"
	"testing"
)

func serverRun(checks ...Check) *Result {
	return &Result{Verb: "run", Arms: []Arm{{Name: "pooled", Calls: Calls{Scheduled: 200, OK: 199, Failed: 1},
		Latency: Latency{P50: 1, P90: 2, P99: 7, Max: 9, Samples: 199}, Checks: checks}}}
}

func TestWarningsDecideOnlyWhenStrict(t *testing.T) {
	warns, fails := Check{Name: "noisy", Verdict: Warn, Judges: Server}, Check{Name: "lossy", Verdict: Fail, Judges: Server}
	doubt := Check{Name: "recovers", Verdict: Inconclusive, Judges: Client}
	for name, c := range map[string]struct {
		checks []Check
		strict bool
		allow  []string
		want   Verdict
	}{
		"a warning":                         {[]Check{warns}, false, nil, Pass},
		"a warning, strictly":               {[]Check{warns}, true, nil, Fail},
		"an allowed failure":                {[]Check{fails}, false, []string{"lossy"}, Pass},
		"allowed findings, strictly":        {[]Check{fails, warns}, true, []string{"lossy", "noisy"}, Pass},
		"another check is allowed":          {[]Check{fails}, false, []string{"noisy"}, Fail},
		"a doubt about our client":          {[]Check{warns, doubt}, false, nil, Pass},
		"a doubt about the client on trial": {[]Check{doubt}, false, nil, Inconclusive},
	} {
		r := serverRun(c.checks...)
		r.Strict, r.Allow = c.strict, c.allow
		for range 2 {
			if r.Decide(); r.Verdict != c.want {
				t.Errorf("%s: got %s (%s), want %s", name, r.Verdict, r.Reason, c.want)
			}
		}
	}
}

func TestEveryViewShowsAWarningWithItsAdvice(t *testing.T) {
	r := serverRun(
		Check{Name: "recovers", Verdict: Pass, Judges: Client, Summary: "folded away"},
		Check{Name: "calm", Verdict: Pass, Judges: Server, Summary: "all was well"},
		Check{Name: "noisy", Verdict: Warn, Judges: Server, Summary: "it printed a banner", Evidence: []string{"got hello"},
			Harm: "parsers choke", Clause: "Transports", Fix: "log to stderr", Repeat: "mcpquake audit --only noisy"})
	r.Decide()
	views := map[string]*strings.Builder{"terminal": {}, "markdown": {}, "html": {}, "junit": {}}
	for format, out := range views {
		render := func() error { return Render(out, r, format) }
		if format == "terminal" {
			render = func() error { return Screen(out, r, false) }
		}
		if err := render(); err != nil {
			t.Fatal(err)
		}
		for _, want := range []string{"it printed a banner", "got hello", "parsers choke", "Transports", "log to stderr", "--only noisy",
			"1 of 2 checks passed, 1 warning; errors 0.5%, p99 7.00 ms"} {
			if !strings.Contains(out.String(), want) {
				t.Errorf("%s lacks %q:\n%s", format, want, out)
			}
		}
	}
	if screen := views["terminal"].String(); strings.Contains(screen, "folded away") || strings.Index(screen, "noisy") > strings.Index(screen, "calm") {
		t.Errorf("want the finding first, and our client in one line:\n%s", screen)
	}
	if junit := views["junit"].String(); strings.Contains(junit, "<failure") || strings.Contains(junit, "<error") {
		t.Errorf("a warning fails the job:\n%s", junit)
	}
}

func TestAnAuditHasOneVerdictForEachCheck(t *testing.T) {
	r := serverRun(Check{Name: "a", Verdict: Pass, Summary: "load"}, Check{Name: "b", Verdict: Skipped}, Check{Name: "c", Verdict: Fail, Summary: "load"})
	r.Arms = append([]Arm{{Name: ProbesArm, Checks: []Check{{Name: "a", Verdict: Pass}, {Name: "b", Verdict: Warn, Summary: "probes"}, {Name: "c", Verdict: Pass}}}}, r.Arms...)
	r.Decide()
	var got []string
	for _, c := range r.checks() {
		got = append(got, c.Name+" "+c.Summary)
	}
	if want := "b probes, a load, c load"; strings.Join(got, ", ") != want {
		t.Errorf("got %q, want %s", got, want)
	}
}

func TestAPassUnderLoadDoesNotHideAProbeThatFailed(t *testing.T) {
	r := serverRun(Check{Name: "a", Verdict: Pass, Summary: "686 of 686 calls succeeded"})
	r.Arms = append([]Arm{{Name: ProbesArm, Checks: []Check{{Name: "a", Verdict: Pass, Summary: "5 of 6 calls succeeded" + SomeFailed + "1"}}}}, r.Arms...)
	r.Decide()
	r.Decide()
	want := "under load, 686 of 686 calls succeeded; in the probes, 5 of 6 calls succeeded; failed: 1"
	if got := r.checks(); len(got) != 1 || got[0].Summary != want {
		t.Errorf("got %+v", got)
	}
}
