// Package trend has the checks of a soak: whether a process's resources, or latency, keep growing.
package trend

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/mcpquake/mcpquake/analysis/leak"
	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/results"
)

const megabyte = 1e6

// gauge is something that can grow.
type gauge struct {
	leak.Gauge
	name string
	// unit and scale are how a value is shown.
	unit  string
	scale float64
	read  func(results.Sample) int64
	// each, held and amount are for what was run apart. They are nil for a gauge that it does not read.
	each   func(leak.Leftover) leak.Growth
	held   func(results.Held) int64
	amount func(float64) string
}

func bytesGauge(name string, read func(results.Sample) int64) gauge {
	return gauge{Gauge: leak.Bytes, name: name, unit: " MB", scale: megabyte, read: read, amount: leak.Size,
		each: func(l leak.Leftover) leak.Growth { return l.Bytes }, held: func(h results.Held) int64 { return h.Bytes }}
}

var (
	rss  = bytesGauge("RSS", residentBytes)
	heap = bytesGauge("heap", func(s results.Sample) int64 { return s.HeapBytes })

	goroutines = gauge{Gauge: leak.Goroutines, name: "goroutine count", scale: 1, read: func(s results.Sample) int64 { return s.Goroutines }}
	threads    = gauge{Gauge: leak.Threads, name: "thread count", scale: 1, read: func(s results.Sample) int64 { return s.Threads }}

	descriptors = gauge{Gauge: leak.Descriptors, name: "descriptor count", scale: 1,
		read:   func(s results.Sample) int64 { return s.Descriptors },
		each:   func(l leak.Leftover) leak.Growth { return l.Descriptors },
		held:   func(h results.Held) int64 { return h.Descriptors },
		amount: func(n float64) string { return leak.Share(n, "descriptor") }}
	processes = gauge{Gauge: leak.Children, name: "process count", scale: 1,
		// The process itself is counted in, since a reading of 0 means "not seen".
		read:   func(s results.Sample) int64 { return s.Children + min(s.Threads, 1) },
		each:   func(l leak.Leftover) leak.Growth { return l.Children },
		held:   func(h results.Held) int64 { return h.Children },
		amount: func(n float64) string { return leak.Share(n, "child process") }}
)

func (g gauge) over(series results.Series) leak.Growth {
	var readings []leak.Reading
	for _, sample := range series.Samples {
		if v := g.read(sample); v > 0 {
			readings = append(readings, leak.Reading{At: sample.AtMS / 1000, Value: float64(v), Lifetime: sample.Lifetime})
		}
	}
	return leak.OverTime(g.Gauge, readings)
}

// Memory is the check no-memory-growth. Stacks are memory, so it covers goroutines and threads.
func Memory(series []results.Series, apart ...results.Apart) results.Check {
	return judgeSeries("no-memory-growth", "memory does not keep growing after warm-up, in any process's lifetime", series, apart, rss, heap, goroutines, threads)
}

// residentBytes is 0 where the heap stands in for the RSS of a process that cannot be seen.
func residentBytes(s results.Sample) int64 {
	if s.RSSBytes == s.HeapBytes {
		return 0
	}
	return s.RSSBytes
}

// Descriptors is the part of no-fd-leak that looks at the trend.
func Descriptors(series []results.Series, apart ...results.Apart) results.Check {
	return judgeSeries("no-fd-leak", "descriptors do not keep growing after warm-up, in any process's lifetime", withoutConnections(series), apart, descriptors)
}

// plainly words a series' owner as a report does.
var plainly = strings.NewReplacer("upstream", "server", "driver", "client")

// withoutConnections takes the descriptors that the driver has added off the upstream's.
// They are the two ends of the driver's connections, which come and go with the
// calls in flight, and which are not the upstream's fault if they pile up.
// They end with the upstream's process, so the driver's count takes that one's lifetimes.
func withoutConnections(all []results.Series) []results.Series {
	added, lifetimes, fewest := map[float64]int64{}, map[float64]int{}, int64(math.MaxInt64)
	for _, series := range all {
		for _, s := range series.Samples {
			switch series.Who {
			case "driver":
				added[s.AtMS], fewest = s.Descriptors, min(fewest, s.Descriptors)
			case "upstream":
				lifetimes[s.AtMS] = s.Lifetime
			}
		}
	}
	all = slices.Clone(all)
	for i, series := range all {
		all[i].Samples = slices.Clone(series.Samples)
		lifetime := 0
		for j, s := range series.Samples {
			if n, ok := added[s.AtMS]; series.Who == "upstream" && ok && s.Descriptors > 0 {
				all[i].Samples[j].Descriptors = max(s.Descriptors-(n-fewest), 1)
			} else if series.Who == "driver" {
				lifetime = max(lifetime, lifetimes[s.AtMS])
				all[i].Samples[j].Lifetime = lifetime
			}
		}
	}
	return all
}

// Children is the part of no-process-leak that looks at the trend.
func Children(series []results.Series, apart ...results.Apart) results.Check {
	return judgeSeries("no-process-leak", "child processes do not keep growing after warm-up, in any process's lifetime", series, apart, processes)
}

// finding is the verdict on one gauge of one process.
type finding struct {
	verdict results.Verdict
	// figures is what was seen, and words adds what to make of it.
	figures, words  string
	evidence, tools []string
	// Latency, and a series that is too short, are neither's.
	ofServer, ofClient bool
	// minor findings are left out of the summary of a pass.
	minor bool
}

func judgeSeries(name, rule string, series []results.Series, apart []results.Apart, gauges ...gauge) results.Check {
	var findings []finding
	for _, s := range series {
		before := len(findings)
		for _, g := range gauges {
			growth := g.over(s)
			if growth.Shape == leak.Unsure && !growth.Rising && isClient(s) {
				// The calls that pile up in an outage leave our own client with a step.
				growth.Shape = leak.Level
			}
			subject := fmt.Sprintf("the %s's %s", plainly.Replace(s.Who), g.name)
			switch {
			case growth.Shape != leak.TooFew:
				f := g.word(subject, growth)
				f.minor, f.ofServer, f.ofClient = len(findings) > before, isServer(s), isClient(s)
				// The heap is part of the RSS, which speaks for both unless the heap is in doubt by itself.
				spokenFor := f.minor && (f.verdict == results.Pass || findings[before].verdict == results.Fail)
				if isServer(s) && g.each != nil && len(apart) > 0 && !spokenFor {
					f = g.follow(f, growth, apart)
				}
				findings = append(findings, f)
			case len(findings) == before && slices.ContainsFunc(s.Samples, func(sample results.Sample) bool { return g.read(sample) > 0 }):
				findings = append(findings, tooShort(subject))
			}
		}
	}
	return conclude(name, rule, findings)
}

func tooShort(subject string) finding {
	return finding{verdict: results.Inconclusive, words: fmt.Sprintf("too short to judge %s, which must live for %d s after warm-up, and for a fortieth of the run", subject, leak.FewestSeconds)}
}

func (g gauge) word(subject string, s leak.Growth) finding {
	over := (time.Duration(s.Span) * time.Second).String()
	added := fmt.Sprintf("%s%s in %s", g.figure(s.Added()), g.unit, over)
	if s.Lifetimes > 1 {
		added += ", over " + text.Count(s.Lifetimes, "lifetime")
	}
	noise, _ := g.Tolerance(s)
	f := finding{verdict: results.Pass, figures: subject + " rose " + added}
	switch {
	case s.Shape == leak.Leaks:
		f.figures = fmt.Sprintf("%s grows %s%s an hour, ± %s (%s)", subject, g.figure(s.Rate*3600), g.unit, g.figure(s.Reach*3600), added)
		f.verdict, f.words = results.Fail, f.figures
	case s.Shape == leak.Unsure && s.Rising:
		f.verdict, f.words = results.Inconclusive, f.figures+", and may still be settling; run longer"
	case s.Shape == leak.Unsure:
		f.figures = fmt.Sprintf("%s was unsteady over %s", subject, over)
		f.verdict, f.words = results.Inconclusive, fmt.Sprintf("%s is too unsteady to judge over %s; run longer", subject, over)
	case s.Rising && s.Added() > noise/10:
		f.words = f.figures + ", too little to tell from settling"
	case s.Added() > noise:
		f.words = fmt.Sprintf("%s shows no lasting growth (%s)", subject, added)
	default:
		f.figures = fmt.Sprintf("%s is steady near %s%s over %s", subject, g.figure(s.Level), g.unit, over)
		f.words = f.figures
	}
	return f
}

func (g gauge) figure(v float64) string {
	if g.unit == "" && v >= 1 {
		return text.Number(int64(v + 0.5))
	}
	return text.Figure(v / g.scale)
}

// conclude takes the worst verdict, and sums up the findings that have it.
func conclude(name, rule string, findings []finding) results.Check {
	check := results.Check{Name: name, Rule: rule, Verdict: results.Skipped, Summary: "no process could be sampled"}
	for _, f := range findings {
		check.Verdict = results.Worse(check, results.Check{Verdict: f.verdict}).Verdict
	}
	var words, others []string
	for _, f := range findings {
		switch {
		case f.verdict == check.Verdict && (f.verdict != results.Pass || !f.minor):
			words = append(words, f.words)
			check.Tools = append(check.Tools, f.tools...)
			if f.ofServer && f.verdict == results.Fail {
				check.Judges = results.Server
				check.Harm = "The process grows with its load until it is killed, or can open nothing more."
				check.Fix = "Look for what is added to a table, a cache or a list of listeners, or is opened, and is never removed or closed."
			}
		case check.Verdict != results.Pass:
			others = append(others, f.words)
		}
		for _, line := range f.evidence {
			if !slices.Contains(check.Evidence, line) {
				check.Evidence = append(check.Evidence, line)
			}
		}
	}
	check.Evidence = append(check.Evidence, others...)
	beyondClient := func(f finding) bool { return f.verdict == check.Verdict && !f.ofClient }
	if check.Verdict == results.Inconclusive && !slices.ContainsFunc(findings, beyondClient) {
		// A doubt about our own client is none about the user's server.
		check.Judges = results.Client
	}
	if len(words) > 0 {
		check.Summary = strings.Join(words, "; ")
	}
	return check
}
