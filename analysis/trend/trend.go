// Package trend tells whether a process's resources, or latency, keep growing in a long run.
//
// Growth fails a check when it is sure, goes on to the end, and is more than a
// sound process may add while it settles. Steady growth that is still within
// that allowance is inconclusive: only a longer run can tell.
package trend

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/results"
)

const megabyte = 1e6

// The quantiles of a block. A floor lies under saw-teeth and bursts; a difference errs both ways.
const floor, lowerQuartile, middle = 0, 0.25, 0.5

// gauge is something that can grow.
type gauge struct {
	name string
	// unit and scale are how a value is shown.
	unit  string
	scale float64
	// quantile is what stands for a block of readings.
	quantile float64
	read     func(results.Sample) int64
	// tolerance is the growth that means nothing, and the most that settling explains.
	tolerance func(shape) (noise, settling float64)
}

// A collected heap adds tens of megabytes, slowly enough to look like a leak,
// before its first full collection. Over many minutes it adds far less.
func heapTolerance(s shape) (noise, settling float64) {
	young := min(max(5*megabyte*s.span, 24*megabyte), 64*megabyte) * min(1, 120/s.span)
	settling = max(young, 8*megabyte, 0.1*s.level)
	return max(settling/8, 2*megabyte, 0.05*s.level), settling
}

func countTolerance(few float64) func(shape) (noise, settling float64) {
	return func(s shape) (noise, settling float64) { return max(few/4, 0.02*s.level), max(few, 0.1*s.level) }
}

// Memory is the check no-memory-growth. Stacks are memory, so it covers goroutines and threads.
func Memory(series []results.Series) results.Check {
	return judgeSeries("no-memory-growth", "memory does not keep growing after warm-up, in any process's lifetime", series,
		gauge{"RSS", " MB", megabyte, floor, residentBytes, heapTolerance},
		gauge{"heap", " MB", megabyte, floor, func(s results.Sample) int64 { return s.HeapBytes }, heapTolerance},
		gauge{"goroutine count", "", 1, floor, func(s results.Sample) int64 { return s.Goroutines }, countTolerance(100)},
		gauge{"thread count", "", 1, floor, func(s results.Sample) int64 { return s.Threads }, countTolerance(32)})
}

// residentBytes is 0 where the heap stands in for the RSS of a process that cannot be seen.
func residentBytes(s results.Sample) int64 {
	if s.RSSBytes == s.HeapBytes {
		return 0
	}
	return s.RSSBytes
}

// Descriptors is the part of no-fd-leak that looks at the trend.
func Descriptors(series []results.Series) results.Check {
	return judgeSeries("no-fd-leak", "descriptors do not keep growing after warm-up, in any process's lifetime", withoutConnections(series),
		gauge{"descriptor count", "", 1, middle, func(s results.Sample) int64 { return s.Descriptors }, countTolerance(32)})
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
func Children(series []results.Series) results.Check {
	return judgeSeries("no-process-leak", "child processes do not keep growing after warm-up, in any process's lifetime", series,
		// The process itself is counted in, since a reading of 0 means "not seen".
		gauge{"process count", "", 1, floor, func(s results.Sample) int64 { return s.Children + min(s.Threads, 1) }, countTolerance(8)})
}

// finding is the verdict on one gauge of one process.
type finding struct {
	verdict results.Verdict
	words   string
	// minor findings are left out of the summary of a pass.
	minor bool
}

func judgeSeries(name, rule string, series []results.Series, gauges ...gauge) results.Check {
	var findings []finding
	for _, s := range series {
		before := len(findings)
		for _, g := range gauges {
			var readings []reading
			for _, sample := range s.Samples {
				if v := g.read(sample); v > 0 {
					readings = append(readings, reading{sample.AtMS / 1000, float64(v), sample.Lifetime})
				}
			}
			shape, ok := shapeOf(readings, g.quantile)
			subject := fmt.Sprintf("the %s's %s", plainly.Replace(s.Who), g.name)
			switch {
			case ok:
				f := g.judge(subject, shape)
				f.minor = len(findings) > before
				findings = append(findings, f)
			case len(findings) == before && len(readings) > 0:
				findings = append(findings, tooShort(subject))
			}
		}
	}
	return conclude(name, rule, findings)
}

func tooShort(subject string) finding {
	return finding{verdict: results.Inconclusive, words: fmt.Sprintf("too short to judge %s, which must live for %d s after warm-up, and for a fortieth of the run", subject, fewestSeconds)}
}

func (g gauge) judge(subject string, s shape) finding {
	noise, settling := g.tolerance(s)
	grown := s.whole.rate * s.span
	grows := fmt.Sprintf("%s grows %s%s an hour, ± %s", subject, g.figure(s.whole.rate*3600), g.unit, g.figure(s.whole.reach*3600))
	over := (time.Duration(s.span) * time.Second).String()
	added := fmt.Sprintf("%s%s in %s", g.figure(grown), g.unit, over)
	if s.lifetimes > 1 {
		added += ", over " + text.Count(s.lifetimes, "lifetime")
	}
	// Either the whole stretch or its second half must rule out more than settling.
	most := min((s.whole.rate+s.whole.reach)*s.span, (s.late.rate+s.late.reach)*s.span/2)

	switch {
	case s.sustained() && (s.whole.rate-s.whole.reach)*s.span > settling:
		return finding{verdict: results.Fail, words: fmt.Sprintf("%s (%s)", grows, added)}
	case s.rising() && grown > noise:
		return finding{verdict: results.Inconclusive, words: fmt.Sprintf("%s, but %s may still be settling; run longer", grows, added)}
	case most > settling || s.late.rate*s.span > settling:
		return finding{verdict: results.Inconclusive, words: fmt.Sprintf("%s is too unsteady to judge over %s; run longer", subject, over)}
	case s.sustained() && s.lifetimes > 1:
		return finding{verdict: results.Pass, words: fmt.Sprintf("%s, which lifetimes of %s cannot tell from settling; try --fault none", grows, over)}
	case grown > noise:
		return finding{verdict: results.Pass, words: fmt.Sprintf("%s shows no lasting growth (%s)", subject, added)}
	}
	return finding{verdict: results.Pass, words: fmt.Sprintf("%s is steady near %s%s over %s", subject, g.figure(s.level), g.unit, over)}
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
	for _, verdict := range []results.Verdict{results.Fail, results.Inconclusive, results.Pass} {
		var words []string
		for _, f := range findings {
			if f.verdict == verdict && (verdict != results.Pass || !f.minor) {
				words = append(words, f.words)
			}
		}
		if len(words) == 0 {
			continue
		}
		check.Verdict, check.Summary = verdict, strings.Join(words, "; ")
		for _, f := range findings {
			if verdict != results.Pass && !slices.Contains(words, f.words) {
				check.Evidence = append(check.Evidence, f.words)
			}
		}
		break
	}
	return check
}
