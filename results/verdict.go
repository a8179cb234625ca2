package results

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/mcpquake/mcpquake/internal/base/text"
)

// ExitCode is 0 for a pass or a warning, 1 for a failure and 3 for anything else.
func (v Verdict) ExitCode() int {
	switch v {
	case Pass, Warn:
		return 0
	case Fail:
		return 1
	default:
		return 3
	}
}

// severity orders verdicts. One that is unknown counts as inconclusive.
func (v Verdict) severity() int {
	switch v {
	case Skipped:
		return 0
	case Pass:
		return 1
	case Warn:
		return 2
	case Fail:
		return 4
	default:
		return 3
	}
}

// found reports whether the verdict is a finding.
func (v Verdict) found() bool { return v == Fail || v == Warn }

// Worse is the worse of two accounts of one check, or the first if they are level.
func Worse(first, second Check) Check {
	if second.Verdict.severity() > first.Verdict.severity() {
		return second
	}
	return first
}

// Add gives the arm a check. If it has one of that name the worse one speaks, or both if they are level.
func (a *Arm) Add(c Check) {
	a.Checks = slices.Clone(a.Checks)
	i := slices.IndexFunc(a.Checks, func(known Check) bool { return known.Name == c.Name })
	switch {
	case i < 0:
		a.Checks = append(a.Checks, c)
	case a.Checks[i].Verdict == c.Verdict:
		a.Checks[i].Summary += "; " + c.Summary
		a.Checks[i].Evidence = slices.Concat(a.Checks[i].Evidence, c.Evidence)
	default:
		a.Checks[i] = Worse(a.Checks[i], c)
	}
}

// Decide is the one place that gives a run its Verdict and Reason. It goes by the checks, the calls,
// the user's terms, Partial, Obstacle and Excuse, and may be called again whenever any has changed.
func (r *Result) Decide() {
	r.balance()
	r.applyTerms()
	r.keepOnce()
	failed := checkNames(having(r.checks(), Fail))
	warned := checkNames(slices.DeleteFunc(having(r.checks(), Warn), func(c Check) bool { return c.Allowed || !r.Strict }))
	why := join("; ", when(failed != "", failed+" failed"), when(warned != "", warned+" warned, under --strict"))
	switch doubt := cmp.Or(r.Obstacle, r.doubt()); {
	case why != "":
		r.Verdict, r.Reason = Fail, why+when(r.Obstacle != "", "; and besides, "+r.Obstacle)
	case doubt != "":
		r.Verdict, r.Reason = Inconclusive, doubt
	default:
		r.Verdict, r.Reason = Pass, ""
	}
}

func (r *Result) applyTerms() {
	// Assertions judge nobody, and were asked for by name too.
	unwanted := func(c Check) bool { return len(r.Only) > 0 && c.Judges != "" && !slices.Contains(r.Only, c.Name) }
	for i := range r.Arms {
		arm := &r.Arms[i]
		if slices.ContainsFunc(arm.Checks, unwanted) {
			arm.Checks = slices.DeleteFunc(slices.Clone(arm.Checks), unwanted)
		}
		for j := range arm.Checks {
			switch c := &arm.Checks[j]; {
			case c.Verdict.found() && slices.Contains(r.Allow, c.Name):
				c.Verdict, c.Allowed = Warn, true
			case c.Verdict == Fail && r.Excuse != "":
				c.Verdict, c.Summary = Inconclusive, c.Summary+"; but "+r.Excuse
			}
		}
	}
}

// SomeFailed leads on to the failures in the summary of a check that passed in spite of them.
const SomeFailed = "; failed: "

// keepOnce leaves an audit one verdict for each check of the server, of which both its arms judge some:
// the worst. The probes word a finding best, and the load a pass, to which the probes add any calls of theirs that failed.
func (r *Result) keepOnce() {
	if len(r.Arms) != 2 || r.Arms[0].Name != ProbesArm {
		return
	}
	probes, load := &r.Arms[0], &r.Arms[1]
	load.Checks = slices.Clone(load.Checks)
	for _, c := range having(probes.Checks, Pass) {
		i := slices.IndexFunc(load.Checks, func(other Check) bool { return other.Name == c.Name && other.Verdict == Pass })
		if i >= 0 && strings.Contains(c.Summary, SomeFailed) {
			load.Checks[i].Summary = "under load, " + load.Checks[i].Summary + "; in the probes, " + c.Summary
		}
	}
	outranked := func(by []Check, ties func(Verdict) bool) func(Check) bool {
		return func(c Check) bool {
			return slices.ContainsFunc(by, func(other Check) bool {
				return other.Name == c.Name && (other.Verdict.severity() > c.Verdict.severity() || other.Verdict == c.Verdict && ties(c.Verdict))
			})
		}
	}
	probes.Checks = slices.DeleteFunc(slices.Clone(probes.Checks), outranked(load.Checks, func(v Verdict) bool { return v == Pass }))
	load.Checks = slices.DeleteFunc(load.Checks, outranked(probes.Checks, func(Verdict) bool { return true }))
}

func (r *Result) checks() []Check {
	var all []Check
	for _, arm := range r.Arms {
		all = append(all, arm.Checks...)
	}
	return all
}

// judgesServer reports whether the run is about the user's server, and so only incidentally about our client.
// In a gateway's audit the client is the user's too.
func (r *Result) judgesServer() bool {
	return r.Workload.Subject == "" && len(about(r.checks(), Server)) > 0
}

func about(checks []Check, whom Party) []Check {
	return slices.DeleteFunc(slices.Clone(checks), func(c Check) bool { return c.Judges != whom })
}

// doubt says why a run in which nothing failed is still no pass.
func (r *Result) doubt() string {
	if r.Partial != "" {
		return "the run is not whole: " + r.Partial
	}
	if idle := r.idleness(); idle != "" {
		return idle
	}
	for _, arm := range r.Arms {
		if arm.Doubt != "" {
			return "in arm " + arm.Name + " " + arm.Doubt
		}
	}
	judged := func(c Check) bool { return c.Judges != "" && c.Verdict != Skipped }
	if len(r.Only) > 0 && !slices.ContainsFunc(r.checks(), judged) {
		return "no check that --only names had anything to judge"
	}
	unclear := having(r.checks(), Inconclusive)
	// A fault that missed is reported by a check of the client, but leaves the server untried too.
	missed := slices.ContainsFunc(r.Arms, func(arm Arm) bool { return slices.ContainsFunc(arm.Faults, func(f Fault) bool { return f.Missed }) })
	// Nor does it matter what could not be told of our own client, unless that is what was asked.
	if r.judgesServer() && !missed && len(r.Only) == 0 {
		unclear = slices.DeleteFunc(unclear, func(c Check) bool { return c.Judges == Client })
	}
	if names := checkNames(unclear); names != "" {
		return "no clear answer from " + names
	}
	return ""
}

// idleness says which part of the run did no work that could be judged.
func (r *Result) idleness() string {
	if len(r.Arms) == 0 {
		return "no arm was run"
	}
	for _, arm := range r.Arms {
		if r.OverTime != nil {
			if !slices.ContainsFunc(arm.Checks, func(c Check) bool { return c.Verdict != Skipped }) {
				return "there are too few runs to tell a change from chance"
			}
		} else if arm.Name == "contract" {
			if !slices.ContainsFunc(arm.Checks, func(c Check) bool { return c.Verdict != Skipped }) {
				return "no contract case was judged"
			}
		} else if g := arm.Generator; g != nil && g.Shortage != "" && r.Capacity == nil {
			return "in arm " + arm.Name + " " + g.Shortage
		} else if g != nil && g.Late > 0 && r.Capacity == nil {
			return "this machine could not send at the rate of arm " + arm.Name + "; lower it, or use more machines"
		} else if arm.Calls.OK <= 0 && arm.Name != ProbesArm {
			return "no successful call in arm " + arm.Name
		} else if j := arm.Journeys; j != nil && j.Completed == 0 && j.Failed > 0 && !arm.Calls.failedInClient() {
			return "no journey was completed in arm " + arm.Name
		}
	}
	return r.unfinishedJourney()
}

// unfinishedJourney names one that no agent of any arm completed, so that its last steps were not judged.
func (r *Result) unfinishedJourney() string {
	sums := map[string]Journey{}
	for _, arm := range r.Arms {
		for _, j := range cmp.Or(arm.Journeys, &Journeys{}).ByName {
			sum := sums[j.Name]
			sums[j.Name] = Journey{Completed: sum.Completed + j.Completed, Failed: sum.Failed + j.Failed, CutShort: sum.CutShort + j.CutShort}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(sums)) {
		switch j, never := sums[name], "no agent completed the journey "+text.Line(name, 60); {
		case j.Completed > 0:
		case j.Failed > 0:
			return never + ", since a step failed"
		case j.CutShort > 0:
			return never + " in time; raise --duration"
		}
	}
	return ""
}

// checkNames lists the first few checks.
func checkNames(checks []Check) string {
	const most = 3
	var names []string
	for _, c := range checks {
		names = appendNew(names, c.Name)
	}
	switch {
	case len(names) > most:
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	case len(names) == 1 && names[0] == "":
		return "a check without a name"
	}
	return strings.Join(names, ", ")
}
