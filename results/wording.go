package results

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mcpquake/mcpquake/internal/base/hist"
	"github.com/mcpquake/mcpquake/internal/base/text"
)

// absent stands for a figure that is unknown, or has too few samples behind it.
const absent = "–"

type fact struct{ Label, Text string }

type table struct {
	Head []string
	Rows [][]string
}

// join joins the parts that are not empty.
func join(separator string, parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(s string) bool { return s == "" }), separator)
}

func when(condition bool, s string) string {
	if condition {
		return s
	}
	return ""
}

func stated(facts ...fact) []fact {
	return slices.DeleteFunc(facts, func(f fact) bool { return f.Text == "" })
}

// span words a length of time that may run to days.
func span(ms float64) string {
	if ms >= 120_000 {
		return (time.Duration(ms/1000) * time.Second).String()
	}
	return text.Millis(ms)
}

func percent(fraction float64) string { return fmt.Sprintf("%.3g%%", fraction*100) }

func rate(perS float64) string { return text.Figure(perS) + " calls/s" }

func (r *Result) title() string {
	title := join(" · ", strings.TrimSpace("mcpquake "+r.Verb), when(r.OverTime == nil, fmt.Sprint("seed ", r.Seed)), when(r.DurationMS > 0, span(r.DurationMS)))
	if r.Shard != nil {
		title += fmt.Sprintf(" · shard %d of %d", r.Shard.Index, r.Shard.Count)
	}
	return title
}

// facts say what was run.
func (r *Result) facts() []fact {
	w := r.Workload
	return stated(
		fact{"Subject", w.Subject},
		fact{"Server", join(" ", w.Upstream, when(w.Server != "", "("+w.Server+")"))},
		fact{"Calling", join(", ", r.calling(), when(w.Transport != "", "over "+w.Transport),
			when(w.Protocol != "", "MCP "+w.Protocol), when(w.Users > 1, text.Count(w.Users, "user")))},
		fact{"Adds", r.Overhead.words()},
		fact{"Depth", r.Depth.String()},
		fact{"Partial", r.Partial},
	)
}

// calling is what the first arm calls. An arm that calls something else says so itself.
func (r *Result) calling() string {
	if len(r.Arms) == 0 {
		return ""
	}
	return r.Arms[0].Calling
}

func (m Machine) words() string {
	return join(", ", join("/", m.OS, m.Arch), when(m.CPUs > 0, text.Count(m.CPUs, "CPU")), m.CPU)
}

// observed tells an arm that ran behind the tap from one that was only timed.
func (a *Arm) observed() bool { return a.Wire != nil || len(a.Faults) > 0 }

// timed lists the arms whose latency is a measurement in its own right: those
// with nothing in their path or, if there are none, all that have samples.
func (r *Result) timed() []Arm {
	sampled := slices.DeleteFunc(slices.Clone(r.Arms), func(a Arm) bool { return a.Latency.Samples == 0 })
	if direct := slices.DeleteFunc(slices.Clone(sampled), func(a Arm) bool { return a.observed() }); len(direct) > 0 {
		return direct
	}
	return sampled
}

func (r *Result) arm(name string) *Arm {
	if i := slices.IndexFunc(r.Arms, func(a Arm) bool { return a.Name == name }); i >= 0 {
		return &r.Arms[i]
	}
	return nil
}

// trusted lists p50, p90, p99, p99.9 and max, with 0 for one that has too few samples behind it.
func (l Latency) trusted() []float64 {
	values := []float64{l.P50, l.P90, l.P99, l.P999, l.Max}
	for i, percentile := range []float64{50, 90, 99, 99.9, 100} {
		if l.Samples < hist.SamplesFor(percentile) {
			values[i] = 0
		}
	}
	return values
}

func millisOrAbsent(ms float64) string {
	if ms <= 0 {
		return absent
	}
	return text.Millis(ms)
}

func ratio(over, under float64) string {
	if over <= 0 || under <= 0 {
		return absent
	}
	return text.Figure(over/under) + "×"
}

// latencyTable has a row for each arm, and under per-call what pooling gains on it.
func (r *Result) latencyTable() table {
	t := table{Head: []string{"arm", "p50", "p90", "p99", "p99.9", "max", "calls/s"}}
	for _, arm := range r.Arms {
		if arm.Latency.Samples == 0 {
			continue
		}
		row := []string{arm.Name}
		for _, ms := range arm.Latency.trusted() {
			row = append(row, millisOrAbsent(ms))
		}
		t.Rows = append(t.Rows, append(row, text.Figure(arm.ThroughputPerS)))
		if pooled := r.arm("pooled"); arm.Name == "per-call" && pooled != nil && pooled.Latency.Samples > 0 && r.Capacity == nil && r.whyNoRatio() == "" {
			row = []string{"pooling gains"}
			for i, ms := range arm.Latency.trusted() {
				row = append(row, ratio(ms, pooled.Latency.trusted()[i]))
			}
			t.Rows = append(t.Rows, append(row, ratio(pooled.ThroughputPerS, arm.ThroughputPerS)))
		}
	}
	return t
}

// whyNoRatio names the arm that keeps pooled and per-call from being compared, and the cause; or returns "".
func (r *Result) whyNoRatio() string {
	pooled, perCall := r.arm("pooled"), r.arm("per-call")
	if pooled == nil || perCall == nil || r.Capacity != nil {
		return ""
	}
	for _, arm := range []*Arm{pooled, perCall} {
		g := cmp.Or(arm.Generator, &Generator{})
		if why := cmp.Or(g.Shortage, when(g.Late > 0, "the generator could not keep up"), arm.Unsteady); why != "" {
			return arm.Name + ", " + why
		}
	}
	return ""
}

// bases say under which load the latency table's figures were measured.
func (r *Result) bases() []string {
	var arms groups
	thin := false
	for _, arm := range r.Arms {
		if arm.Latency.Samples == 0 {
			continue
		}
		thin = thin || arm.Latency.Samples < hist.SamplesFor(99.9)
		latency, throughput := cmp.Or(arm.LatencyBasis, arm.Load.words()), cmp.Or(arm.ThroughputBasis, arm.Load.words())
		if latency != throughput {
			latency = join("; ", when(latency != "", "latency "+latency), when(throughput != "", "calls/s "+throughput))
		}
		basis := join(", ", latency, when(len(arm.Faults) > 0, "under faults"), when(arm.Calling != r.calling(), "with other calls"))
		if basis != "" {
			arms.add(basis, arm.Name)
		}
	}
	var lines []string
	for _, g := range arms {
		lines = append(lines, strings.Join(g.members, ", ")+": "+g.key)
	}
	if why := r.whyNoRatio(); why != "" {
		lines = append(lines, "no ratio is shown: in "+why)
	}
	if thin {
		lines = append(lines, absent+" means too few calls for that percentile")
	}
	return lines
}

func (l Load) words() string {
	switch {
	case l.Stages != "":
		return "in stages " + l.Stages
	case l.RatePerS > 0:
		return "at " + rate(l.RatePerS)
	case l.Concurrency > 0:
		return "with " + text.Number(l.Concurrency) + " in flight"
	}
	return ""
}

// groups gathers names under keys, in the order that the keys first came.
type groups []group

type group struct {
	key     string
	members []string
}

func (gs *groups) add(key, member string) {
	i := slices.IndexFunc(*gs, func(g group) bool { return g.key == key })
	if i < 0 {
		i, *gs = len(*gs), append(*gs, group{key: key})
	}
	(*gs)[i].members = append((*gs)[i].members, member)
}

func (c Calls) words() string {
	return text.Count(c.Scheduled, "call") + ": " + join(", ",
		text.Number(c.OK)+" ok", text.Number(c.Failed)+" failed"+when(c.FailedBy.Unknown < c.Failed, " ("+c.FailedBy.Words()+")"),
		when(c.Cancelled > 0, text.Number(c.Cancelled)+" cancelled"),
		when(c.Shed > 0, text.Number(c.Shed)+" shed"))
}

func (w *Wire) words() string {
	if w == nil {
		return ""
	}
	return join(", ", text.Count(w.Initializes, "initialize"),
		when(w.Connections > 0, text.Count(w.Connections, "connection")),
		when(w.Processes > 0, text.Count(w.Processes, "server process")))
}

func (g *Generator) words() string {
	if g == nil {
		return ""
	}
	return join(", ", when(g.CPUMicrosPerCall > 0, micros(g.CPUMicrosPerCall)+" of CPU a call"),
		when(g.PeakRSSBytes > 0, size(float64(g.PeakRSSBytes))+" at peak"),
		when(g.LagP99MS > 0, "p99 of "+text.Millis(g.LagP99MS)+" behind schedule"))
}

// remarks are the findings that are no verdict: the generator's limits, then the notes.
func (r *Result) remarks() []string {
	var limits groups
	for _, arm := range r.Arms {
		if arm.Generator != nil && arm.Generator.Limit != "" {
			limits.add(arm.Generator.Limit, arm.Name)
		} else if p99 := arm.Latency.trusted()[2]; p99 > 0 && arm.Generator.OwnLag(99, p99) > 0 {
			limits.add("mcpquake itself ran "+text.Millis(arm.Generator.LagP99MS)+" late at p99, which is a fair part of that latency", arm.Name)
		}
	}
	var lines []string
	for _, g := range limits {
		lines = append(lines, strings.Join(g.members, ", ")+": "+g.key)
	}
	return slices.Concat(lines, r.silenceRemarks(), r.backendRemarks(), r.Notes)
}

// commonest returns the n errors that came most often.
func commonest(errs []ErrorCount, n int) []ErrorCount {
	sorted := slices.SortedStableFunc(slices.Values(errs), func(a, b ErrorCount) int { return cmp.Compare(b.Count, a.Count) })
	return sorted[:min(n, len(sorted))]
}

// faultLine is one fault, or all the faults of one kind.
type faultLine struct{ Kind, When, Recovery, Detail string }

// faultLines has a line for each fault or, if there are more than most, for each kind.
func faultLines(faults []Fault, most int) []faultLine {
	var lines []faultLine
	if len(faults) <= most {
		for _, f := range faults {
			lines = append(lines, faultLine{f.Kind, "at " + span(f.AtMS), f.recovery(), f.Detail})
		}
		return lines
	}
	var kinds []string
	byKind := map[string][]Fault{}
	for _, f := range faults {
		if byKind[f.Kind] == nil {
			kinds = append(kinds, f.Kind)
		}
		byKind[f.Kind] = append(byKind[f.Kind], f)
	}
	for _, kind := range kinds {
		lines = append(lines, faultLine{Kind: kind, When: text.Count(len(byKind[kind]), "time"), Recovery: recoveries(byKind[kind])})
	}
	return lines
}

func (f Fault) recovery() string {
	switch {
	case f.Missed:
		return "missed"
	case f.RecoveryMS == nil:
		return join("; ", "no recovery seen", costOf(f))
	}
	return join("; ", "recovered in "+text.Millis(*f.RecoveryMS), costOf(f))
}

func recoveries(faults []Fault) string {
	if len(faults) == 1 {
		return faults[0].recovery()
	}
	var times []float64
	var missed, never int
	for _, f := range faults {
		switch {
		case f.Missed:
			missed++
		case f.RecoveryMS == nil:
			never++
		default:
			times = append(times, *f.RecoveryMS)
		}
	}
	recovered := ""
	if slices.Sort(times); len(times) > 0 {
		recovered = fmt.Sprintf("recovery: median %s, slowest %s", text.Millis(times[len(times)/2]), text.Millis(times[len(times)-1]))
	}
	return join("; ", recovered, costOf(faults...), when(never > 0, text.Number(never)+" with no recovery seen"), when(missed > 0, text.Number(missed)+" missed"))
}
