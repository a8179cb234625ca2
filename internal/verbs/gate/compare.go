package gate

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mcpquake/mcpquake/analysis/ab"
	"github.com/mcpquake/mcpquake/internal/base/hist"
	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/internal/base/version"
	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/results"
)

// Compare judges saved runs, each of which is one sample. Any error is about the input.
func Compare(sc *scenario.Scenario, base, head []*results.Result) (*results.Result, error) {
	result := &results.Result{Format: results.Format, Verb: "compare", Repeat: sc.Repeat, Version: version.String(), Started: time.Now().UTC()}
	sides := [2][]*results.Result{base, head}
	for i, name := range sideNames {
		var err error
		if sides[i], err = usable(result, name, sides[i]); err != nil {
			return nil, err
		}
	}
	if slices.ContainsFunc(sides[1], func(r *results.Result) bool { return holds(sides[0], r) }) {
		result.Obstacle = "base and head hold the same run"
	}
	runs := slices.Concat(sides[0], sides[1])
	armName, err := commonArm(result, runs)
	if err != nil {
		return nil, err
	}

	var arms [2][]results.Arm
	for i, name := range sideNames {
		for _, r := range sides[i] {
			if err := alike(runs[0], r, name, armName); err != nil {
				return nil, err
			}
			arms[i] = append(arms[i], *armOf(r, armName))
			warn(result, runs[0], r, armName)
		}
		sum, err := together(name, arms[i])
		if err != nil {
			return nil, err
		}
		result.Arms = append(result.Arms, sum)
	}
	result.Machine, result.Seed = sides[1][0].Machine, sides[1][0].Seed
	result.Workload = bothWorkloads(sides[0][0].Workload, sides[1][0].Workload)
	conclude(result, ab.Runs(arms[0], arms[1], sc.Gate.Margin))
	return result, nil
}

var sideNames = [2]string{"base", "head"}

// conclude puts the checks on the head arm, since head is what they judge.
func conclude(result *results.Result, outcome ab.Outcome, others ...results.Check) {
	result.Comparison = &outcome.Comparison
	result.Arms[1].Checks = slices.Concat(outcome.Checks, others)
	result.Decide()
}

func bothWorkloads(base, head results.Workload) results.Workload {
	if base.Upstream != head.Upstream {
		head.Upstream = head.Upstream + ", against " + base.Upstream
	}
	return head
}

func note(result *results.Result, format string, args ...any) {
	if line := fmt.Sprintf(format, args...); !slices.Contains(result.Notes, line) {
		result.Notes = append(result.Notes, line)
	}
}

// usable leaves out the runs that would give a false certainty.
func usable(result *results.Result, side string, runs []*results.Result) ([]*results.Result, error) {
	var kept []*results.Result
	for _, r := range runs {
		switch {
		case slices.Contains([]string{"gate", "compare", "trend", "capacity", "contract"}, r.Verb):
			return nil, fmt.Errorf("%s holds a result of %s; compare takes those of run, soak and audit", side, r.Verb)
		case r.Partial != "":
			note(result, "a %s run is left out, because it is not whole: %s", side, r.Partial)
			// Leaving out the runs that head broke would flatter it.
			if side == sideNames[1] && r.Partial != "interrupted" && r.Partial != "still running" {
				result.Obstacle = "a head run did not reach its end: " + r.Partial
			}
		case holds(kept, r):
			note(result, "%s holds copies of one run, which count once", side)
		default:
			kept = append(kept, r)
		}
	}
	if len(kept) == 0 {
		return nil, fmt.Errorf("%s holds no run that reached its end; run it again", side)
	}
	return kept, nil
}

// holds reports whether one of the runs is a copy of r.
func holds(runs []*results.Result, r *results.Result) bool {
	return slices.ContainsFunc(runs, func(other *results.Result) bool {
		return r.Started.Equal(other.Started) && slices.EqualFunc(r.Arms, other.Arms, func(a, b results.Arm) bool {
			return a.Latency == b.Latency && a.Calls == b.Calls && a.ThroughputPerS == b.ThroughputPerS
		})
	})
}

func armOf(r *results.Result, name string) *results.Arm {
	if i := slices.IndexFunc(r.Arms, func(a results.Arm) bool { return a.Name == name }); i >= 0 {
		return &r.Arms[i]
	}
	return nil
}

// commonArm prefers an arm with nothing in its path.
func commonArm(result *results.Result, runs []*results.Result) (string, error) {
	var common, lists []string
	for _, name := range []string{scenario.Pooled, scenario.PerCall, scenario.Chaos, scenario.PerCallChaos} {
		if !slices.ContainsFunc(runs, func(r *results.Result) bool { return armOf(r, name) == nil }) {
			common = append(common, name)
		}
	}
	if len(common) > 1 {
		note(result, "only the %s arm is compared, and not %s", common[0], strings.Join(common[1:], " or "))
	}
	if len(common) > 0 {
		return common[0], nil
	}
	for _, r := range runs {
		var names []string
		for _, arm := range r.Arms {
			names = append(names, arm.Name)
		}
		if list := cmp.Or(strings.Join(names, ","), "none"); !slices.Contains(lists, list) {
			lists = append(lists, list)
		}
	}
	return "", fmt.Errorf("the runs have no arm in common: %s; run both sides with the same --arms", strings.Join(lists, " against "))
}

type trait struct{ name, value string }

func (t trait) against(other trait) string {
	show := func(t trait) string { return text.Line(cmp.Or(t.value, "not given"), 80) }
	return fmt.Sprintf("%s (%s against %s)", t.name, show(t), show(other))
}

// traits lists what must be equal for two runs to be samples of the same work.
func traits(r *results.Result, arm *results.Arm) []trait {
	var faults []string
	for _, f := range arm.Faults {
		faults = append(faults, f.Kind)
	}
	slices.Sort(faults)
	shards := 1
	if r.Shard != nil {
		shards = r.Shard.Count
	}
	return []trait{
		{"verb", r.Verb},
		{"transport", r.Workload.Transport},
		{"protocol", r.Workload.Protocol},
		{"users", given(r.Workload.Users)},
		{"tool and arguments", arm.Calling},
		{"rate", given(arm.Load.RatePerS)},
		{"concurrency", given(arm.Load.Concurrency)},
		{"arrivals", arm.Load.Arrivals},
		{"stages", arm.Load.Stages},
		{"faults", strings.Join(slices.Compact(faults), ",")},
		{"number of shards", given(shards)},
	}
}

func given[N int | float64](n N) string {
	if n == 0 {
		return ""
	}
	return fmt.Sprint(n)
}

func alike(first, r *results.Result, side, arm string) error {
	var differences []string
	theirs := traits(r, armOf(r, arm))
	for i, t := range traits(first, armOf(first, arm)) {
		if t != theirs[i] {
			differences = append(differences, t.against(theirs[i]))
		}
	}
	if len(differences) == 0 {
		return nil
	}
	between := "base and head"
	if side == sideNames[0] {
		between = "the base runs"
	}
	return fmt.Errorf("%s did unlike work, so they cannot be compared; they differ in %s", between, strings.Join(differences, ", and in "))
}

func wordMachine(m results.Machine) string {
	return strings.TrimSpace(fmt.Sprintf("%s/%s, %s %s", m.OS, m.Arch, text.Count(m.CPUs, "CPU"), m.CPU))
}

func warn(result, first, r *results.Result, arm string) {
	if first.Machine != r.Machine {
		note(result, "the machines differ, which may be all that the figures show: %s against %s", wordMachine(first.Machine), wordMachine(r.Machine))
	}
	if armOf(first, arm).LatencyBasis != armOf(r, arm).LatencyBasis {
		note(result, "the runs chose different loads to measure latency at; give --rate or --concurrency to fix one")
	}
	if first.Version != r.Version {
		note(result, "the runs come from different versions of mcpquake")
	}
}

// together adds up one side's runs, for the report to show.
func together(side string, arms []results.Arm) (results.Arm, error) {
	sum := results.Arm{Name: side, Calling: arms[0].Calling, Load: arms[0].Load}
	latency := hist.New()
	for _, arm := range arms {
		h, err := hist.Decode(arm.Histograms.Latency)
		if err != nil {
			return sum, fmt.Errorf("a %s run has a %w", side, err)
		}
		latency.Merge(h)
		sum.Calls.Scheduled += arm.Calls.Scheduled
		sum.Calls.OK += arm.Calls.OK
		sum.Calls.Failed += arm.Calls.Failed
		sum.Calls.FailedBy.Add(arm.Calls.FailedBy)
		sum.Calls.Cancelled += arm.Calls.Cancelled
		sum.Calls.Shed += arm.Calls.Shed
		sum.DurationMS += arm.DurationMS
		sum.PeakInFlight = max(sum.PeakInFlight, arm.PeakInFlight)
		sum.ThroughputPerS += arm.ThroughputPerS / float64(len(arms))
	}
	sum.Latency, sum.Histograms.Latency = results.LatencyOf(latency), hist.Encode(latency)
	return sum, nil
}
