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
	if sc.Front {
		checks = slices.DeleteFunc(slices.Clone(checks), func(name string) bool { return !analysis.JudgesFront(name) })
	}
	return len(sc.Only) == 0 && (!sc.Front || len(checks) > 0) || slices.ContainsFunc(checks, func(name string) bool { return slices.Contains(sc.Only, name) })
}

// Decide has the result decided on the user's terms, and gives each of an audit's findings its command.
func (sc *Scenario) Decide(r *results.Result) {
	r.Strict, r.Allow, r.Only = sc.Strict, sc.Allow, sc.Only
	r.Decide()
	for _, arm := range r.Arms {
		for i := range arm.Checks {
			c := &arm.Checks[i]
			if found := c.Verdict == results.Fail || c.Verdict == results.Warn; found && c.Judges != "" && sc.RepeatOnly[0] != "" {
				c.Repeat = sc.RepeatOnly[0] + " --only " + c.Name + sc.RepeatOnly[1]
			}
			if c.Story != nil && c.Story.Incidental && c.Story.Replay != "" {
				c.Repeat = c.Story.Replay
			}
		}
	}
}

// hasState is true if a journey makes a call that an earlier one may have prepared.
func (all Journeys) hasState() bool {
	return slices.ContainsFunc(all, func(j Journey) bool {
		calls := 0
		for step := range j.Requests() {
			if step.Tool != "" || calls > 0 {
				calls++
			}
		}
		return calls > 1
	})
}

// Judging adds to an arm's setup what the user said about how to judge, or left to us.
func (sc *Scenario) Judging(arm string, setup analysis.Setup) analysis.Setup {
	setup.Timeout, setup.ChosenLoad = sc.Timeout, sc.ChosenLoad
	setup.Strict, setup.Allow, setup.Only = sc.Strict, sc.Allow, sc.Only
	setup.MadeUpArgs = len(sc.Mix) == 0 && len(sc.Journeys) == 0 || slices.ContainsFunc(sc.Mix, func(op Operation) bool { return op.Tool != "" && op.Args == nil })
	perCall := func(name string) bool { return name == PerCall || name == PerCallChaos }
	setup.Forgetful = perCall(arm) && sc.Journeys.hasState()
	setup.OnlyArm = setup.Forgetful && !slices.ContainsFunc(sc.Arms, func(name string) bool { return !perCall(name) })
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
