package results

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	hdr "github.com/HdrHistogram/hdrhistogram-go"

	"github.com/mcpquake/mcpquake/internal/base/hist"
	"github.com/mcpquake/mcpquake/internal/base/text"
)

// share is one part's arm.
type share struct {
	*Arm
	part string
}

func mergeArm(name string, parts []part) (Arm, error) {
	var shares []share
	for _, p := range parts {
		if arm := p.arm(name); arm != nil {
			shares = append(shares, share{arm, p.name})
		}
	}
	first := shares[0]
	merged := Arm{Name: name, Calling: first.Calling, Load: Load{Arrivals: first.Load.Arrivals, Stages: first.Load.Stages},
		LatencyBasis:    sharedBasis(shares, func(s share) string { return s.LatencyBasis }),
		ThroughputBasis: sharedBasis(shares, func(s share) string { return s.ThroughputBasis }),
		Errors:          mergeErrors(shares), Generator: mergeGenerators(shares), Faults: mergeFaults(shares),
		Checks: mergeChecks(shares), Timeline: mergeTimelines(shares), Resources: mergeResources(shares)}
	for _, s := range shares {
		merged.Load.RatePerS += s.Load.RatePerS
		merged.Load.Concurrency += s.Load.Concurrency
		merged.DurationMS = max(merged.DurationMS, s.DurationMS)
		merged.Calls.add(s.Calls)
		merged.Doubt = cmp.Or(merged.Doubt, when(s.Doubt != "", when(len(shares) > 1, "of "+s.part+", ")+s.Doubt))
		merged.Replicas = AddReplicas(merged.Replicas, s.Replicas)
		if err := merged.mergeOperations(s.Arm); err != nil {
			return merged, fmt.Errorf("%s, arm %.40q: %w", s.part, name, err)
		}
		merged.PeakInFlight += s.PeakInFlight
		merged.ThroughputPerS += s.ThroughputPerS
		if s.Sessions != nil {
			merged.Sessions = cmp.Or(merged.Sessions, &Sessions{})
			merged.Sessions.Add(*s.Sessions)
		}
		if w := s.Wire; w != nil {
			sum := cmp.Or(merged.Wire, &Wire{})
			merged.Wire = &Wire{sum.Initializes + w.Initializes, sum.Connections + w.Connections, sum.Processes + w.Processes}
		}
	}
	return merged, merged.mergeHistograms(shares)
}

func (c *Calls) add(other Calls) {
	c.Scheduled += other.Scheduled
	c.OK += other.OK
	c.Failed += other.Failed
	c.Cancelled += other.Cancelled
	c.Shed += other.Shed
	c.FailedBy.Add(other.FailedBy)
}

// sharedBasis keeps one generator's load from reading as the load of them all.
func sharedBasis(shares []share, basisOf func(share) string) string {
	basis, who := basisOf(shares[0]), "each"
	if basis == "" || len(shares) == 1 {
		return basis
	}
	if slices.ContainsFunc(shares, func(s share) bool { return basisOf(s) != basis }) {
		who = shares[0].part
	}
	return fmt.Sprintf("from %d generators, %s %s", len(shares), who, basis)
}

func (a *Arm) mergeHistograms(shares []share) error {
	sums := []*hdr.Histogram{hist.New(), hist.New(), hist.New()}
	for _, s := range shares {
		for i, encoded := range []string{s.Histograms.Latency, s.Histograms.Service, s.Histograms.Failed} {
			h, err := hist.Decode(encoded)
			switch {
			case err != nil:
				return fmt.Errorf("%s, arm %.40q: %w", s.part, a.Name, err)
			case i == 0 && h.TotalCount() < s.Latency.Samples:
				return fmt.Errorf("%s, arm %.40q: the latency histogram is missing, and percentiles cannot be merged without it", s.part, a.Name)
			case sums[i].Merge(h) > 0:
				return fmt.Errorf("%s, arm %.40q: a histogram holds times beyond %s", s.part, a.Name, hist.Longest)
			}
		}
	}
	a.Latency = LatencyOf(sums[0])
	a.Histograms = Histograms{hist.Encode(sums[0]), hist.Encode(sums[1]), hist.Encode(sums[2])}
	return nil
}

func mergeErrors(shares []share) []ErrorCount {
	const most = 100
	var merged []ErrorCount
	index := map[string]int{}
	for _, s := range shares {
		for _, e := range s.Errors {
			if i, seen := index[e.Text]; seen {
				merged[i].Count += e.Count
			} else {
				index[e.Text], merged = len(merged), append(merged, e)
			}
		}
	}
	return commonest(merged, most)
}

// mergeGenerators gives the mean cost of a call, and otherwise the worst generator's figures.
func mergeGenerators(shares []share) *Generator {
	var merged *Generator
	var micros, calls float64
	for _, s := range shares {
		g := s.Generator
		if g == nil {
			continue
		}
		merged = cmp.Or(merged, &Generator{})
		micros, calls = micros+g.CPUMicrosPerCall*float64(s.Calls.Scheduled), calls+float64(s.Calls.Scheduled)
		merged.CPUMicrosPerCall = micros / max(calls, 1)
		merged.Late += g.Late
		merged.Shortage = cmp.Or(merged.Shortage, g.Shortage)
		merged.StalledMS = max(merged.StalledMS, g.StalledMS)
		merged.PeakRSSBytes = max(merged.PeakRSSBytes, g.PeakRSSBytes)
		merged.LagP50MS, merged.LagP99MS = max(merged.LagP50MS, g.LagP50MS), max(merged.LagP99MS, g.LagP99MS)
		merged.LagP90MS, merged.LagP999MS = max(merged.LagP90MS, g.LagP90MS), max(merged.LagP999MS, g.LagP999MS)
		merged.LagMaxMS = max(merged.LagMaxMS, g.LagMaxMS)
		merged.Limit = cmp.Or(merged.Limit, when(g.Limit != "", when(len(shares) > 1, s.part+": ")+g.Limit))
	}
	return merged
}

// sameFaultMS is how far apart two parts may date one fault.
const sameFaultMS = 2000

// mergeFaults lists once a fault that several parts saw: one of the same kind,
// at nearly the same time.
func mergeFaults(shares []share) []Fault {
	var merged []Fault
	byTime := func(a, b Fault) int { return cmp.Compare(a.AtMS, b.AtMS) }
	for _, s := range shares {
		known := len(merged)
		matched := make([]bool, known)
		for _, f := range slices.SortedStableFunc(slices.Values(s.Faults), byTime) {
			i, _ := slices.BinarySearchFunc(merged[:known], Fault{AtMS: f.AtMS - sameFaultMS}, byTime)
			for i < known && merged[i].AtMS <= f.AtMS+sameFaultMS && (matched[i] || merged[i].Kind != f.Kind) {
				i++
			}
			if i == known || merged[i].AtMS > f.AtMS+sameFaultMS {
				merged = append(merged, f)
				continue
			}
			matched[i] = true
			other := merged[i]
			if f.slowness() > other.slowness() {
				merged[i] = f
			}
			merged[i].AtMS, merged[i].OutageMS = other.AtMS, max(f.OutageMS, other.OutageMS)
			merged[i].LostCalls, merged[i].LostSessions = f.LostCalls+other.LostCalls, f.LostSessions+other.LostSessions
		}
		slices.SortStableFunc(merged, byTime)
	}
	return merged
}

// slowness ranks a fault with no recovery above any other, and one that missed below.
func (f Fault) slowness() float64 {
	switch {
	case f.Missed:
		return math.Inf(-1)
	case f.RecoveryMS == nil:
		return math.Inf(1)
	}
	return *f.RecoveryMS
}

// mergeChecks keeps, of each check, the first part's account with the worst verdict.
func mergeChecks(shares []share) []Check {
	// A part may have several checks of one name; they pair off in order.
	type key struct {
		name string
		nth  int
	}
	type tally struct {
		worst         Check
		part          string
		parts, agreed int
		sameWords     bool
	}
	var order []*tally
	tallies := map[key]*tally{}
	for _, s := range shares {
		seen := map[string]int{}
		for _, c := range s.Checks {
			k := key{c.Name, seen[c.Name]}
			seen[c.Name]++
			t := tallies[k]
			if t == nil {
				t = &tally{}
				tallies[k], order = t, append(order, t)
			}
			switch t.parts++; {
			case t.parts == 1 || c.Verdict.severity() > t.worst.Verdict.severity():
				t.worst, t.part, t.agreed, t.sameWords = c, s.part, 1, true
			case c.Verdict == t.worst.Verdict:
				t.agreed, t.sameWords = t.agreed+1, t.sameWords && c.Summary == t.worst.Summary
			}
		}
	}
	var merged []Check
	for _, t := range order {
		c := t.worst
		c.Evidence = slices.Clone(c.Evidence)
		all := text.Count(len(shares), "generator")
		switch everywhere := t.agreed == len(shares); {
		case len(shares) == 1, everywhere && t.sameWords && c.Verdict == Skipped:
		case everywhere && t.sameWords:
			c.Summary = fmt.Sprintf("on each of %s: %s", all, c.Summary)
		default:
			c.Summary = fmt.Sprintf("%s on %d of %s; %s: %s", c.Verdict, t.agreed, all, t.part, c.Summary)
		}
		merged = append(merged, c)
	}
	return merged
}

// mergeTimelines lays the parts' points on one grid, counted from the start of
// the arm and as coarse as the coarsest part. Counts add up. Percentiles cannot
// be merged without histograms, so a point shows the slowest part's.
func mergeTimelines(shares []share) []Point {
	var width float64
	for _, s := range shares {
		var widths []float64
		for _, p := range s.Timeline {
			widths = append(widths, p.ForMS)
		}
		if slices.Sort(widths); len(widths) > 0 {
			width = max(width, widths[len(widths)/2], 1)
		}
	}
	if len(shares) == 1 {
		return slices.Clone(shares[0].Timeline)
	}
	cells := map[float64]Point{}
	for _, s := range shares {
		for _, p := range s.Timeline {
			at := math.Floor((p.AtMS+p.ForMS/2)/width) * width
			c := cells[at]
			cells[at] = Point{AtMS: at, ForMS: max(c.ForMS, min(p.AtMS+p.ForMS-at, width)), OK: c.OK + p.OK, Failed: c.Failed + p.Failed,
				P50MS: max(c.P50MS, p.P50MS), P99MS: max(c.P99MS, p.P99MS), Handshakes: c.Handshakes + p.Handshakes, InFlight: c.InFlight + p.InFlight}
		}
	}
	return slices.SortedFunc(maps.Values(cells), func(a, b Point) int { return cmp.Compare(a.AtMS, b.AtMS) })
}

// mergeResources keeps each part's series apart, thinned so that a large fleet's result still loads.
func mergeResources(shares []share) []Series {
	const mostSamples = 20_000
	total := 0
	for _, s := range shares {
		for _, series := range s.Resources {
			total += len(series.Samples)
		}
	}
	var merged []Series
	for _, s := range shares {
		for _, series := range s.Resources {
			thinned := Series{Who: series.Who + when(len(shares) > 1, ", "+s.part), Source: series.Source, Gaps: series.Gaps}
			for stretch := range slices.Chunk(series.Samples, total/mostSamples+1) {
				thinned.Samples = append(thinned.Samples, stretch[len(stretch)-1])
			}
			merged = append(merged, thinned)
		}
	}
	return merged
}
