package gate

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/mcpquake/mcpquake/analysis/change"
	"github.com/mcpquake/mcpquake/internal/base/hist"
	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/results"
)

const (
	// falseAlarms is the chance that a series with no change gets one, over all its figures.
	falseAlarms = 0.02
	// looseMargins is how many margins a noisy figure must move by, and errorMargin how far a share of errors.
	looseMargins = 5
	errorMargin  = 0.005
)

// figure is something that runs measure.
type figure struct {
	name, unit string
	loose      bool
}

type reading struct {
	figure
	value float64
}

func readingsOf(r *results.Result) (all []reading) {
	add := func(f figure, value float64) {
		if value > 0 {
			all = append(all, reading{f, value})
		}
	}
	switch {
	case r.Capacity != nil:
		for _, c := range append([]results.Capacity{*r.Capacity}, r.Capacity.Others...) {
			if !c.Confirmed {
				// It says where the time ran out, not what the server holds.
				continue
			}
			add(figure{name: c.Arm + ".capacity", unit: "calls/s"}, c.MaxRatePerS)
			add(figure{name: c.Arm + ".agents", unit: "agents"}, float64(c.MaxAgents))
		}
	case r.Comparison != nil:
		for _, d := range r.Comparison.Metrics {
			if d.Head > 0 || d.Unit == "share" {
				all = append(all, reading{figure{"head." + d.Metric, d.Unit, d.Metric == "p99"}, d.Head})
			}
		}
	default:
		for _, arm := range r.Arms {
			if arm.Name == results.ProbesArm || arm.Calls.Scheduled == 0 {
				continue
			}
			add(figure{name: arm.Name + ".p50", unit: "ms"}, arm.Latency.P50)
			if arm.Latency.Samples >= hist.SamplesFor(99) {
				add(figure{arm.Name + ".p99", "ms", true}, arm.Latency.P99)
			}
			add(figure{name: arm.Name + ".throughput", unit: "calls/s"}, arm.ThroughputPerS)
			add(figure{arm.Name + ".memory", "bytes", true}, peakMemory(arm))
			all = append(all, reading{figure{name: arm.Name + ".errors", unit: "share"}, float64(arm.Calls.Failed+arm.Calls.Shed) / float64(arm.Calls.Scheduled)})
			for _, op := range arm.Operations {
				if len(arm.Operations) > 1 {
					add(figure{name: arm.Name + "." + op.Name + ".p50", unit: "ms"}, op.Latency.P50)
				}
			}
		}
	}
	return all
}

func peakMemory(arm results.Arm) (peak float64) {
	for _, series := range arm.Resources {
		for _, sample := range series.Samples {
			if series.Who == "upstream" {
				peak = max(peak, float64(sample.RSSBytes))
			}
		}
	}
	return peak
}

// follow returns the series, and a check for each of its figures.
func follow(runs []savedRun, margin float64) (series results.RunSeries, checks []results.Check) {
	var figures []figure
	for i, r := range runs {
		series.Runs = append(series.Runs, results.SavedRun{Path: r.path, Started: r.Started, Verdict: r.Verdict})
		for _, read := range readingsOf(r.Result) {
			if !slices.Contains(figures, read.figure) {
				figures = append(figures, read.figure)
				series.Figures = append(series.Figures, results.Tracked{Name: read.name, Unit: read.unit, Values: make([]*float64, len(runs))})
			}
			series.Figures[slices.Index(figures, read.figure)].Values[i] = &read.value
		}
	}
	for i, f := range figures {
		checks = append(checks, f.judge(&series.Figures[i], runs, falseAlarms/float64(len(figures)), margin))
	}
	return series, checks
}

// scale is where changes are looked for: a share as it is, and any other figure by its logarithm.
func (f figure) scale(margin float64) (to, from func(float64) float64, least float64) {
	if f.unit == "share" {
		same := func(v float64) float64 { return v }
		return same, same, errorMargin
	}
	if f.loose {
		margin *= looseMargins
	}
	return math.Log, math.Exp, math.Log1p(margin)
}

// worsening is positive if the step, on the figure's scale, is for the worse.
func (f figure) worsening(step float64) float64 {
	if f.unit == "calls/s" || f.unit == "agents" {
		return -step
	}
	return step
}

// judge fills in the figure's changes. It warns of one for the worse that has not been undone.
func (f figure) judge(t *results.Tracked, runs []savedRun, alpha, margin float64) results.Check {
	to, from, least := f.scale(margin)
	var values []float64
	var places []int
	for i, v := range t.Values {
		if v != nil {
			values, places = append(values, to(*v)), append(places, i)
		}
	}
	check := results.Check{Name: "steady-" + f.name, Verdict: results.Pass, Summary: "no change in " + text.Count(len(values), "run"),
		Rule: f.name + " has made no lasting change for the worse."}
	shifts := change.Shifts(values, alpha, least)
	if len(shifts) == 0 {
		if needed := change.Needs(alpha); len(values) < needed {
			check.Verdict, check.Summary = results.Skipped, fmt.Sprintf("it takes %d runs to tell a change from chance, and there are %d", needed, len(values))
		}
		return check
	}
	var words []string
	for _, s := range shifts {
		at := places[s.At]
		shift := results.Shift{Run: runs[at].path, Index: at, Before: from(s.Before), After: from(s.After), Change: s.After - s.Before, Worse: f.worsening(s.After-s.Before) > 0}
		if f.unit != "share" {
			shift.Change = math.Expm1(shift.Change)
		}
		t.Changes, words = append(t.Changes, shift), append(words, t.Words(shift))
		check.Evidence = append(check.Evidence, whatChanged(runs[places[s.At-1]], runs[at])...)
	}
	check.Summary = strings.Join(words, "; ")
	if t.Changes[len(shifts)-1].Worse || f.worsening(shifts[len(shifts)-1].After-shifts[0].Before) > least {
		check.Verdict = results.Warn
	}
	return check
}

// whatChanged sets a run beside the one before it.
func whatChanged(before, after savedRun) (lines []string) {
	const stamp = "2006-01-02 15:04 MST"
	lines = []string{"before  " + before.path + ", " + before.Started.Format(stamp), "after   " + after.path + ", " + after.Started.Format(stamp)}
	for _, pair := range [][3]string{
		{"server", before.Workload.Server, after.Workload.Server},
		{"command", before.Workload.Upstream, after.Workload.Upstream},
		{"mcpquake", before.Version, after.Version},
	} {
		if pair[1] != pair[2] {
			lines = append(lines, fmt.Sprintf("        %s: %s, then %s", pair[0], pair[1], pair[2]))
		}
	}
	return lines
}
