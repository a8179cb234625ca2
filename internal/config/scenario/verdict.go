package scenario

import (
	"slices"

	"github.com/mcpquake/mcpquake/analysis"
	"github.com/mcpquake/mcpquake/analysis/trend"
	"github.com/mcpquake/mcpquake/internal/base/yamlfile"
	"github.com/mcpquake/mcpquake/results"
)

type checkName string

func (v *checkName) UnmarshalText(s []byte) error {
	known := []string{trend.Memory(nil).Name, trend.Latency(results.Arm{}).Name}
	for _, check := range analysis.Checks() {
		known = append(known, check.Name)
	}
	name, err := yamlfile.Keyword("check", string(s), known...)
	*v = checkName(name)
	return err
}

// Wants reports whether any of these checks is to be reported, so that what they need must run.
func (sc *Scenario) Wants(checks ...string) bool {
	return len(sc.Only) == 0 || slices.ContainsFunc(checks, func(name string) bool { return slices.Contains(sc.Only, name) })
}

// Decide applies --only, --allow and --strict to a result, and gives each of an audit's findings its command.
func (sc *Scenario) Decide(r *results.Result) {
	if sc.Verb != "audit" && !sc.Strict && len(sc.Allow) == 0 {
		return
	}
	judged := false
	for i := range r.Arms {
		arm := &r.Arms[i]
		// Assertions judge nobody, and were asked for by name too.
		arm.Checks = slices.DeleteFunc(slices.Clone(arm.Checks), func(c results.Check) bool { return c.Judges != "" && !sc.Wants(c.Name) })
		for j := range arm.Checks {
			c := &arm.Checks[j]
			judged = judged || c.Judges != "" && c.Verdict != results.Skipped
			if found := c.Verdict == results.Fail || c.Verdict == results.Warn; found && c.Judges != "" && sc.Verb == "audit" && sc.Repeat != "" {
				c.Repeat = sc.RepeatOnly[0] + " --only " + c.Name + sc.RepeatOnly[1]
			}
		}
	}
	r.Strict, r.Allow = sc.Strict, sc.Allow
	if r.Decide(); len(sc.Only) > 0 && !judged && r.Verdict == results.Pass {
		r.Verdict, r.Reason = results.Inconclusive, "no check that --only names had anything to judge"
	}
}

// Judging adds to an arm's setup what the user said about how to judge, or left to us.
func (sc *Scenario) Judging(arm string, setup analysis.Setup) analysis.Setup {
	setup.Timeout, setup.ChosenLoad = sc.Timeout, sc.ChosenLoad
	setup.Strict, setup.Allow, setup.Only = sc.Strict, sc.Allow, sc.Only
	setup.MadeUpArgs = len(sc.Mix) == 0 && len(sc.Journeys) == 0 || slices.ContainsFunc(sc.Mix, func(op Operation) bool { return op.Tool != "" && op.Args == nil })
	if sc.ServerAudit {
		setup.Audit = analysis.ServerAudit
	}
	setup.ErrorsExpected = map[string]float64{}
	for _, expr := range sc.Asserts {
		switch a, err := analysis.ParseAssertion(expr); {
		case err != nil || a.Metric() != "errors":
		case a.About(arm, sc.Arms):
			setup.ErrorsAsserted = append(setup.ErrorsAsserted, a.Operation())
		case a.Arm() == "":
			setup.ErrorsExpected[a.Operation()] = a.Ceiling()
		}
	}
	return setup
}
