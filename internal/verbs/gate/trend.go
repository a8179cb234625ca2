package gate

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/internal/base/version"
	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/results"
)

const (
	// fewestRuns make a series of their own, beside the longest.
	fewestRuns = 15
	// mostRuns bounds the time, which grows with the square of a series' length.
	mostRuns = 400
)

// Trend follows the figures of the runs that are saved below the folders. Any error is about the input.
func Trend(sc *scenario.Scenario, dirs []string) (*results.Result, error) {
	runs, apart, newest, err := findRuns(dirs)
	if err != nil {
		return nil, err
	}
	groups := groupRuns(runs)
	answer := &results.OverTime{Margin: sc.Gate.Margin, SetApart: apart}
	latest := groups[0][len(groups[0])-1]
	result := &results.Result{Format: results.Format, Verb: "trend", Repeat: sc.Repeat, Version: version.String(), Started: time.Now().UTC(),
		Machine: latest.Machine, Workload: latest.Workload, OverTime: answer}
	var checks []results.Check
	for i, group := range groups {
		differs := differences(groups[0][0], group[0])
		if i > 0 && len(group) < fewestRuns {
			for _, r := range group {
				answer.SetApart = append(answer.SetApart, results.SetApart{Path: r.path, Why: differs})
			}
			continue
		}
		if len(group) > mostRuns {
			note(result, "Of %s runs, only the latest %d are followed.", text.Number(len(group)), mostRuns)
			group = group[len(group)-mostRuns:]
		}
		if slices.ContainsFunc(group, func(r savedRun) bool { return r.bases() != group[0].bases() }) {
			note(result, "The runs chose different loads to measure latency at, which adds noise; give them --rate or --concurrency.")
		}
		series, judged := follow(group, sc.Gate.Margin)
		series.Differs = differs
		for _, check := range judged {
			if i > 0 {
				check.Name += fmt.Sprintf(" (series %d)", i+1)
			}
			checks = append(checks, check)
		}
		answer.Series = append(answer.Series, series)
	}
	followed := slices.ContainsFunc(answer.Series, func(s results.RunSeries) bool { return s.Runs[len(s.Runs)-1].Path == newest })
	if i := slices.IndexFunc(answer.SetApart, func(a results.SetApart) bool { return a.Path == newest }); i >= 0 && !followed {
		checks = append(checks, results.Check{Name: "latest-run", Verdict: results.Warn, Rule: "The latest run is among those that are followed.",
			Summary: "the figures say nothing of the latest run, " + newest + ", which is set apart: " + answer.SetApart[i].Why})
	}
	result.Arms = []results.Arm{{Name: "trend", Calling: latest.Arms[0].Calling, Checks: checks}}
	return result, nil
}

// groupRuns puts together the runs that can be compared, with the largest group first.
func groupRuns(runs []savedRun) [][]savedRun {
	byWork := map[string][]savedRun{}
	for _, r := range runs {
		work := fmt.Sprint(r.work())
		byWork[work] = append(byWork[work], r)
	}
	return slices.SortedFunc(maps.Values(byWork), func(a, b []savedRun) int {
		return cmp.Or(cmp.Compare(len(b), len(a)), b[len(b)-1].Started.Compare(a[len(a)-1].Started), cmp.Compare(a[0].path, b[0].path))
	})
}

// work lists what must be equal in a series. The server's command and version may differ: that is what is being followed.
func (r savedRun) work() []trait {
	var arms []string
	for _, arm := range r.Arms {
		arms = append(arms, arm.Name)
	}
	name := r.Workload.Server
	if i := strings.LastIndexByte(name, ' '); i >= 0 {
		name = name[:i]
	}
	work := []trait{{"verb", r.Verb}, {"arms", strings.Join(arms, ",")}, {"server", name}, {"machine", wordMachine(r.Machine)}}
	if r.Capacity != nil {
		return append(work, trait{"SLO", r.Capacity.SLO}, trait{"tool and arguments", r.Arms[0].Calling}, trait{"transport", r.Workload.Transport})
	}
	for i := range r.Arms {
		work = append(work, traits(r.Result, &r.Arms[i])...)
	}
	return work
}

func (r savedRun) bases() (all string) {
	for _, arm := range r.Arms {
		all += arm.LatencyBasis + ";"
	}
	return all
}

// differences is empty for runs of one series.
func differences(usual, other savedRun) string {
	var found []string
	ours, theirs := usual.work(), other.work()
	if ours[0] != theirs[0] || ours[1] != theirs[1] {
		ours = ours[:2] // the rest does not line up
	}
	for i, t := range ours[:min(len(ours), len(theirs))] {
		if line := theirs[i].against(t); t != theirs[i] && !slices.Contains(found, line) {
			found = append(found, line)
		}
	}
	if len(found) == 0 {
		return ""
	}
	return "another " + strings.Join(found, ", and ")
}
