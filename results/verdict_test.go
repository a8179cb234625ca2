package results

import (
	"bytes"
	"strings"
	"testing"
)

func TestDecide(t *testing.T) {
	judged := func(verdicts ...Verdict) []Arm {
		arm := Arm{Name: "chaos", Calls: Calls{Scheduled: 1, OK: 1}}
		for _, v := range verdicts {
			arm.Checks = append(arm.Checks, Check{Name: "is-" + string(v), Verdict: v})
		}
		return []Arm{arm}
	}
	played := func(buyers ...Journey) (arms []Arm) {
		for _, j := range buyers {
			j.Name = "buyer"
			arm := judged(Pass)[0]
			arm.Journeys = &Journeys{Journey: Journey{Completed: 9}, ByName: []Journey{{Name: "browser", Completed: 9}, j}}
			arms = append(arms, arm)
		}
		return arms
	}
	contract := func(v Verdict) []Arm { return []Arm{{Name: "contract", Checks: []Check{{Name: "case", Verdict: v}}}} }
	for name, c := range map[string]struct {
		result Result
		exit   int
		reason string
	}{
		"passes and skips":         {Result{Arms: judged(Pass, Skipped)}, 0, ""},
		"a failure outranks all":   {Result{Arms: judged(Inconclusive, Fail), Partial: "interrupted"}, 1, "is-fail failed"},
		"an inconclusive check":    {Result{Arms: judged(Pass, Inconclusive)}, 3, "is-inconclusive"},
		"a check never judged":     {Result{Arms: judged("")}, 3, "is-"},
		"a nameless failure":       {Result{Arms: []Arm{{Checks: []Check{{Verdict: Fail}}}}}, 1, "failed"},
		"no arm":                   {Result{}, 3, "no arm"},
		"one arm without a call":   {Result{Arms: append(judged(Pass), Arm{Name: "per-call"})}, 3, "no successful call in arm per-call"},
		"a journey always fails":   {Result{Arms: played(Journey{Failed: 3}, Journey{Failed: 3})}, 3, "buyer, since a step failed"},
		"a journey never ends":     {Result{Arms: played(Journey{CutShort: 3})}, 3, "buyer in time; raise --duration"},
		"one arm completes it":     {Result{Arms: played(Journey{Completed: 1}, Journey{Failed: 1})}, 0, ""},
		"partial":                  {Result{Arms: judged(Pass), Partial: "interrupted"}, 3, "interrupted"},
		"a contract's cases":       {Result{Arms: contract(Pass)}, 0, ""},
		"a contract all skipped":   {Result{Arms: contract(Skipped)}, 3, "no contract case"},
		"could not run":            {Result{Arms: judged(Pass), Obstacle: "the server exited"}, 3, "the server exited"},
		"failed, then broke":       {Result{Arms: judged(Fail), Obstacle: "the disk is full"}, 1, "the disk is full"},
		"failures in doubt":        {Result{Arms: []Arm{{Name: "chaos", Calls: Calls{OK: 1}, Doubt: "9 calls failed"}}}, 3, "in arm chaos 9 calls failed"},
		"a failure with an excuse": {Result{Arms: judged(Fail), Excuse: "a worker was lost"}, 3, "is-fail"},
		"only what was skipped":    {Result{Arms: []Arm{{Calls: Calls{OK: 1}, Checks: []Check{{Name: "a", Verdict: Skipped, Judges: Server}, {Name: "b", Verdict: Fail, Judges: Server}}}}, Only: []string{"a"}}, 3, "--only"},
	} {
		t.Run(name, func(t *testing.T) {
			r := c.result
			for range 2 {
				r.Decide()
				if r.Verdict.ExitCode() != c.exit || !strings.Contains(r.Reason, c.reason) || (c.exit == 0) != (r.Reason == "") {
					t.Fatalf("got %s (%q), want exit %d with %q", r.Verdict, r.Reason, c.exit, c.reason)
				}
			}
		})
	}
}

func TestDecideAgainForgetsOnlyItsOwnReasons(t *testing.T) {
	r := typicalRun()
	r.Partial = "still running"
	r.Decide()
	r.Partial = ""
	if r.Decide(); r.Verdict != Pass {
		t.Fatalf("a checkpoint's verdict stuck: %s", r.Reason)
	}

	check := &r.arm("chaos").Checks[0]
	r.Obstacle, check.Verdict = "the driver died", Fail
	r.Decide()
	check.Verdict = Pass
	if r.Decide(); r.Verdict != Inconclusive || r.Reason != "the driver died" {
		t.Fatalf("lifting a failure lost the caller's reason: %s (%q)", r.Verdict, r.Reason)
	}
}

func TestASavedResultKnowsWhoseReasonItHolds(t *testing.T) {
	for _, c := range []struct {
		given       string
		saved, then Verdict
	}{
		{"", Inconclusive, Pass},
		{"no clear answer from the fleet", Pass, Inconclusive},
		{"the driver died", Fail, Inconclusive},
	} {
		r := typicalRun()
		r.Obstacle, r.arm("chaos").Checks[0].Verdict = c.given, c.saved
		r.Decide()
		var saved bytes.Buffer
		if err := Render(&saved, r, "json"); err != nil {
			t.Fatal(err)
		}
		loaded, err := decode(saved.Bytes())
		if err != nil {
			t.Fatal(err)
		}
		loaded.arm("chaos").Checks[0].Verdict = Pass
		if loaded.Decide(); loaded.Verdict != c.then || loaded.Reason != c.given {
			t.Errorf("given %q, it is now %s (%q)", c.given, loaded.Verdict, loaded.Reason)
		}
	}
}

func TestAFaultThatMissedKeepsAServerFromPassing(t *testing.T) {
	for missed, want := range map[bool]Verdict{false: Pass, true: Inconclusive} {
		r := Result{Arms: []Arm{{Name: "chaos", Calls: Calls{Scheduled: 1, OK: 1}, Faults: []Fault{{Kind: "kill", Missed: missed}},
			Checks: []Check{{Name: "server-answers", Verdict: Pass, Judges: Server}, {Name: "recovers", Verdict: Inconclusive, Judges: Client}}}}}
		if r.Decide(); r.Verdict != want {
			t.Errorf("missed %t: %s (%s), want %s", missed, r.Verdict, r.Reason, want)
		}
	}
}

func TestAGatewaysFrontDoesNotSettleADoubtAboutItsLoad(t *testing.T) {
	r := &Result{Workload: Workload{Subject: "gateway"}, Arms: []Arm{
		{Name: "chaos", Calls: Calls{Scheduled: 1, OK: 1}, Checks: []Check{{Name: "recovers", Judges: Client, Verdict: Inconclusive}}},
		{Name: ProbesArm, Checks: []Check{{Name: "server-answers", Judges: Server, Verdict: Pass}}},
	}}
	r.Decide()
	if r.Verdict != Inconclusive || !strings.Contains(r.Reason, "recovers") {
		t.Errorf("got %s: %s", r.Verdict, r.Reason)
	}
}
