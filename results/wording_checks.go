package results

// This file words the checks: whose they are, their score, and their findings.

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/mcpquake/mcpquake/internal/base/text"
)

// outcome is the sentence that follows the verdict.
func (r *Result) outcome() string {
	all := r.checks()
	figures := []string{r.toolsTried()}
	for _, f := range r.service() {
		figures = append(figures, f.Label+" "+f.Text)
	}
	if r.judgesServer() {
		all = append(r.serverChecks(), r.listedInArm(all)...)
	}
	warned := checkNames(having(all, Warn))
	switch {
	case r.Reason != "":
		return join("; ", r.Reason, warnings(all), join(", ", figures...))
	case warned != "":
		return join("; ", warned+" warned", when(len(having(all, Pass)) > 0, score(all)), join(", ", figures...))
	case len(all) > 0:
		return join("; ", score(all), join(", ", figures...))
	}
	var calls Calls
	for _, arm := range r.Arms {
		calls.add(arm.Calls)
	}
	return fmt.Sprintf("%s of %s succeeded; there was no check to judge", text.Number(calls.OK), text.Count(calls.Scheduled, "call"))
}

// service is the error rate and p99 of the user's server. The p99 is the pooled arm's, or else the busiest's,
// and so are the errors, unless another arm has more that neither a fault nor the client explains.
func (r *Result) service() []fact {
	if !r.judgesServer() {
		return nil
	}
	arm := slices.MaxFunc(r.Arms, func(a, b Arm) int { return cmp.Compare(a.Latency.Samples, b.Latency.Samples) })
	arm = *cmp.Or(r.arm("pooled"), &arm)
	worst := slices.MaxFunc(append([]Arm{arm}, r.Arms...), func(a, b Arm) int { return cmp.Compare(a.Calls.unexcused(), b.Calls.unexcused()) })
	c, p99 := worst.Calls, arm.Latency.trusted()[2]
	errors := when(c.OK+c.Failed > 0, percent(float64(c.Failed)/float64(c.OK+c.Failed))+when(worst.Name != arm.Name, " in "+worst.Name))
	if c.FailedBy.Client > 0 {
		errors += " (" + c.FailedBy.Words() + ")"
	}
	return stated(fact{"errors" + when(len(worst.Faults) > 0, " under faults"), errors}, fact{"p99", when(p99 > 0, text.Millis(p99))})
}

// unexcused is the share of calls that failed, though no fault touched them and their client did no wrong.
func (c Calls) unexcused() float64 {
	return float64(c.Failed-c.FailedBy.Fault-c.FailedBy.Client) / float64(max(c.OK+c.Failed, 1))
}

func having(checks []Check, v Verdict) []Check {
	return slices.DeleteFunc(slices.Clone(checks), func(c Check) bool { return c.Verdict.severity() != v.severity() })
}

func worstFirst(checks []Check) []Check {
	return slices.SortedStableFunc(slices.Values(checks), func(a, b Check) int { return cmp.Compare(b.Verdict.severity(), a.Verdict.severity()) })
}

// score counts checks by verdict.
func score(checks []Check) string {
	failed, unclear, skipped := len(having(checks, Fail)), len(having(checks, Inconclusive)), len(having(checks, Skipped))
	judged := len(checks) - skipped
	return join(", ",
		when(judged > 0, fmt.Sprintf("%d of %s passed", len(having(checks, Pass)), text.Count(judged, "check"))),
		when(judged == 0, "no check had anything to judge"),
		when(failed > 0, fmt.Sprint(failed, " failed")),
		warnings(checks),
		when(unclear > 0, fmt.Sprint(unclear, " inconclusive")),
		when(skipped > 0, fmt.Sprint(skipped, " skipped")))
}

func warnings(checks []Check) string {
	warned := len(having(checks, Warn))
	return when(warned > 0, text.Count(warned, "warning"))
}

// serverChecks has each check of the server once, as the arm that judged it worst did.
func (r *Result) serverChecks() []Check {
	var once []Check
	for _, c := range worstFirst(about(r.checks(), Server)) {
		if !slices.ContainsFunc(once, func(earlier Check) bool { return earlier.Name == c.Name }) {
			once = append(once, c)
		}
	}
	return once
}

// clientScore is the one line that our own client gets in a run on the user's server.
func (r *Result) clientScore() string {
	checks := about(r.checks(), Client)
	return when(r.judgesServer() && len(checks) > 0, score(checks))
}

// listedInArm leaves out the checks that serverChecks or clientScore stand for.
func (r *Result) listedInArm(checks []Check) []Check {
	folded := r.judgesServer()
	return slices.DeleteFunc(slices.Clone(checks), func(c Check) bool {
		return c.Judges == Server || folded && c.Judges == Client && !c.Verdict.found()
	})
}

// words is what a list of checks says of one.
func (c Check) words() string {
	return when(c.Allowed, "allowed: ") + join(". ", c.Summary, when(c.Verdict == Skipped, c.Fix))
}

// advice is what follows a finding. One that says who is hurt needs no rule.
func (c Check) advice() []fact {
	return stated(fact{"Rule", when(c.Harm == "", c.Rule)}, fact{"Harm", c.Harm}, fact{"Spec", c.Clause}, fact{"Fix", c.Fix})
}

// finding is a failure or a warning, and the arm that gave it.
type finding struct {
	Check
	Arm string
}

// Kind and Advice are exported for the page's template.
func (f finding) Kind() string {
	switch {
	case f.Allowed:
		return "Allowed"
	case f.Verdict == Warn:
		return "Warning"
	}
	return "Failed"
}

func (f finding) Advice() []fact { return f.advice() }

// findings has failures before warnings, and each of the server's once.
func (r *Result) findings() []finding {
	var found []finding
	for _, v := range []Verdict{Fail, Warn} {
		for _, arm := range r.Arms {
			for _, c := range having(arm.Checks, v) {
				if c.Judges != Server || !slices.ContainsFunc(found, func(f finding) bool { return f.Name == c.Name }) {
					found = append(found, finding{c, arm.Name})
				}
			}
		}
	}
	return found
}
