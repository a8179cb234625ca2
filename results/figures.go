package results

// This file chooses what each of the page's charts shows.

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/mcpquake/mcpquake/internal/base/hist"
	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/results/internal/chart"
)

const (
	fullWidth = 940
	halfWidth = 460
)

// figure is a chart and its caption.
type figure struct {
	Title, About string
	chart.Chart
}

var (
	latencyAxis = chart.Axis{Log: true, Fine: true, Label: roundTime}
	countAxis   = chart.Axis{Label: func(v float64) string { return text.Number(int64(v)) }, Steps: []float64{1}}
	coresAxis   = chart.Axis{Label: func(v float64) string { return fmt.Sprintf("%.3g", v) }}
	bytesAxis   = chart.Axis{Label: size}
	secondsAxis = chart.Axis{Label: roundSeconds,
		Steps: []float64{0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200, 86400, 172800, 604800}}
)

func roundSeconds(s float64) string {
	switch {
	case s >= 3600 && math.Mod(s, 1800) == 0:
		return fmt.Sprintf("%.6g h", s/3600)
	case s >= 60 && math.Mod(s, 30) == 0:
		return fmt.Sprintf("%.6g min", s/60)
	}
	return fmt.Sprintf("%.6g s", s)
}

// colour is the class of the nth series.
func colour(n int) string { return "c" + strconv.Itoa(n%5) }

func (r *Result) armColour(name string) string {
	return colour(slices.IndexFunc(r.Arms, func(a Arm) bool { return a.Name == name }))
}

func (r *Result) latencyFigures() []figure {
	const bins = 90
	histogram := chart.Chart{Width: halfWidth, Height: 260, X: chart.Axis{Log: true, Label: roundTime}, Y: chart.Axis{Label: percent}}
	d := distribute(r.timed(), bins)
	edge := func(bin int) float64 { return math.Pow(10, float64(d.low)+float64(bin*(d.high-d.low))/bins) }
	for _, arm := range d.arms {
		line := chart.Line{Name: arm.name, Class: r.armColour(arm.name), Filled: true}
		for bin, share := range arm.shares {
			line.Points = append(line.Points, chart.Point{X: edge(bin), Y: share}, chart.Point{X: edge(bin + 1), Y: share})
		}
		histogram.Lines = append(histogram.Lines, line)
	}

	// On this axis n stands for the slowest call in n, so 100 is the 99th percentile.
	oneIn := chart.Axis{Log: true, Label: func(n float64) string { return fmt.Sprintf("p%.9g", 100-100/n) }}
	curve := chart.Chart{Width: halfWidth, Height: 260, X: oneIn, Y: latencyAxis}
	for _, arm := range r.Arms {
		h, err := hist.Decode(arm.Histograms.Latency)
		if err != nil {
			continue
		}
		line := chart.Line{Name: arm.Name, Class: r.armColour(arm.Name)}
		for n := 1.01; n <= float64(h.TotalCount()); n *= 1.1 {
			line.Points = append(line.Points, chart.Point{X: n, Y: hist.Millis(h, 100-100/n)})
		}
		curve.Lines = append(curve.Lines, line)
	}
	return []figure{
		{"Distribution", "share of calls at each latency, log scale", histogram},
		{"Percentiles", "as far as the samples reach, log scale", curve},
	}
}

func (a *Arm) timelineFigures() []figure {
	if len(a.Timeline) < 2 {
		return nil
	}
	p50, p99 := chart.Line{Name: "p50", Class: colour(0)}, chart.Line{Name: "p99", Class: colour(3)}
	ok, failed := chart.Line{Name: "ok", Class: colour(2), Filled: true}, chart.Line{Name: "failed", Class: "bad", Filled: true}
	var handshakes []float64
	for _, p := range a.Timeline {
		from, to := p.AtMS/1000, (p.AtMS+p.ForMS)/1000
		level := func(line *chart.Line, y float64) {
			line.Points = append(line.Points, chart.Point{X: from, Y: y}, chart.Point{X: to, Y: y})
		}
		level(&p50, p.P50MS)
		level(&p99, p.P99MS)
		level(&ok, float64(p.OK)/(to-from))
		level(&failed, float64(p.Failed)/(to-from))
		if p.Handshakes > 0 {
			handshakes = append(handshakes, (from+to)/2)
		}
	}
	var faults, unnamed []chart.Band
	for _, f := range a.Faults {
		if !f.Missed {
			band := chart.Band{From: f.AtMS / 1000, To: (f.AtMS + f.ForMS) / 1000}
			unnamed = append(unnamed, band)
			band.Label = when(len(a.Faults) <= pageFaults, text.Line(f.Kind, 20))
			faults = append(faults, band)
		}
	}
	for _, s := range a.silences() {
		unnamed = append(unnamed, chart.Band{From: s.atMS / 1000, To: (s.atMS + s.forMS) / 1000, Bad: true})
	}
	calls := []chart.Line{ok}
	if slices.ContainsFunc(a.Timeline, func(p Point) bool { return p.Failed > 0 }) {
		calls = append(calls, failed)
	}
	return []figure{
		{"Latency over time", "successful calls, log scale",
			chart.Chart{Width: fullWidth, Height: 200, X: secondsAxis, Y: latencyAxis, Lines: []chart.Line{p50, p99}, Bands: faults, Pins: handshakes}},
		{"Calls a second", "by when they ended",
			chart.Chart{Width: fullWidth, Height: 160, X: secondsAxis, Y: countAxis, Lines: calls, Bands: unnamed}},
	}
}

// plainly words a series' owner as the checks do.
var plainly = strings.NewReplacer("upstream", "server", "driver", "client")

func (s Sample) cores() float64 {
	if s.Cores == nil {
		return math.NaN()
	}
	return *s.Cores
}

// resourceFigures has a chart for each resource that was seen. A line breaks where its process was replaced.
func (a *Arm) resourceFigures() []figure {
	resources := []struct {
		title string
		axis  chart.Axis
		of    func(Sample) float64
	}{
		{"CPU, in cores", coresAxis, Sample.cores},
		{"Resident memory", bytesAxis, func(s Sample) float64 { return float64(s.RSSBytes) }},
		{"Open descriptors", countAxis, func(s Sample) float64 { return float64(s.Descriptors) }},
		{"Heap", bytesAxis, func(s Sample) float64 { return float64(s.HeapBytes) }},
		{"Goroutines", countAxis, func(s Sample) float64 { return float64(s.Goroutines) }},
		{"Threads", countAxis, func(s Sample) float64 { return float64(s.Threads) }},
		{"Child processes", countAxis, func(s Sample) float64 { return float64(s.Children) }},
	}
	// The same role has one name and colour in every part of a merged run.
	var roles []string
	var figures []figure
	for _, resource := range resources {
		c := chart.Chart{Width: halfWidth, Height: 170, X: secondsAxis, Y: resource.axis}
		for _, series := range a.Resources {
			if len(series.Samples) < 2 || !slices.ContainsFunc(series.Samples, func(s Sample) bool { return resource.of(s) > 0 }) {
				continue
			}
			role, _, _ := strings.Cut(series.Who, ",")
			roles = appendNew(roles, role)
			line := chart.Line{Name: plainly.Replace(role), Class: colour(slices.Index(roles, role))}
			for i, s := range series.Samples {
				unread := func(g Gap) bool { return series.Samples[i-1].AtMS < g.AtMS && g.AtMS < s.AtMS }
				if i > 0 && (s.Lifetime != series.Samples[i-1].Lifetime || slices.ContainsFunc(series.Gaps, unread)) {
					line.Points = append(line.Points, chart.Gap)
				}
				line.Points = append(line.Points, chart.Point{X: s.AtMS / 1000, Y: resource.of(s)})
			}
			c.Lines = append(c.Lines, line)
		}
		figures = append(figures, figure{Title: resource.title, Chart: c})
	}
	return figures
}

func (c *Capacity) figures() []figure {
	p50, p99 := chart.Line{Name: "p50", Class: colour(0), Dots: true}, chart.Line{Name: "p99", Class: colour(3), Dots: true}
	served, offered := chart.Line{Name: "served", Class: colour(2), Dots: true}, chart.Line{Name: "offered", Class: "ideal"}
	for _, s := range c.steps() {
		p50.Points = append(p50.Points, chart.Point{X: s.load(), Y: s.P50MS})
		p99.Points = append(p99.Points, chart.Point{X: s.load(), Y: s.P99MS})
		served.Points = append(served.Points, chart.Point{X: s.load(), Y: s.ThroughputPerS})
		offered.Points = append(offered.Points, chart.Point{X: s.load(), Y: s.RatePerS})
	}
	latency, throughput, about := []chart.Line{p50, p99}, []chart.Line{offered, served}, "by calls offered a second, log scale"
	if c.inAgents() {
		throughput, about = []chart.Line{served}, "by agents at once, log scale"
	}
	for _, name := range slices.Sorted(maps.Keys(c.BoundsMS)) {
		bound := chart.Line{Name: "SLO " + text.Line(name, 30), Class: "ideal"}
		for _, p := range p50.Points {
			bound.Points = append(bound.Points, chart.Point{X: p.X, Y: c.BoundsMS[name]})
		}
		latency = append(latency, bound)
	}
	var marks []chart.Band
	if c.KneePerS > 0 {
		marks = append(marks, chart.Band{From: c.KneePerS, To: c.KneePerS, Label: "knee"})
	}
	if c.MaxRatePerS > 0 {
		holds, fails := Step{Agents: c.MaxAgents, RatePerS: c.MaxRatePerS}.load(), Step{Agents: c.FailsAtAgents, RatePerS: c.FailsAtPerS}.load()
		marks = append(marks, chart.Band{From: holds, To: max(holds, fails), Label: "capacity"})
	}
	return []figure{
		{"Latency against load", about,
			chart.Chart{Width: halfWidth, Height: 240, X: countAxis, Y: latencyAxis, Lines: latency, Bands: marks}},
		{"Throughput against load", "calls a second",
			chart.Chart{Width: halfWidth, Height: 240, X: countAxis, Y: countAxis, Lines: throughput, Bands: marks}},
	}
}
