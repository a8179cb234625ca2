package results

import (
	"cmp"
	_ "embed"
	"html/template"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/results/internal/chart"
)

const (
	pageFaults = 40
	pageErrors = 10
)

var (
	//go:embed report.html.tmpl
	pageTemplate string
	//go:embed report.css
	pageStyle string
)

// writeHTML parses its template on each call: the binary starts anew for every
// stdio server that it taps, so package initialization must stay cheap.
func writeHTML(w io.Writer, r *Result) error {
	page, err := template.New("report").Funcs(template.FuncMap{
		"plain":   text.Plain,
		"number":  text.Number[int64],
		"style":   func() template.CSS { return template.CSS(pageStyle) },
		"draw":    draw,
		"words":   Check.words,
		"diagram": (*Story).diagram,
	}).Parse(panelTemplate + pageTemplate)
	if err != nil {
		return err
	}
	return page.Execute(w, r.document())
}

// document is a result as the page and Markdown set it out.
type document struct {
	*Result
	Title, Lead, Outcome     string
	Tiles, Facts             []fact
	Remarks, Bases           []string
	Findings                 []finding
	ServerChecks             []Check
	ServerScore, ClientScore string
	Latency                  table
	Figures                  []figure
	Breakdowns               []breakdown
	Compared                 string
	Differences              table
	Capacities               []capacitySection
	Sections                 []armSection
}

type capacitySection struct {
	Arm, Headline string
	Facts         []fact
	Curve         table
	Figures       []figure
}

type armSection struct {
	Name, Score string
	Facts       []fact
	Faults      []faultLine
	// Checks has the worst first.
	Checks  []Check
	Errors  []ErrorCount
	Figures []figure
}

func (r *Result) document() document {
	d := document{Result: r, Title: r.title(), Lead: r.lead(), Outcome: r.outcome(), Tiles: r.tiles(), Remarks: r.remarks(),
		Latency: r.latencyTable(), Bases: r.bases(), Figures: r.latencyFigures(), Breakdowns: r.breakdowns()}
	d.Facts = append(r.facts(), stated(
		fact{"Started", when(!r.Started.IsZero(), r.Started.UTC().Format(time.DateTime)+" UTC")},
		fact{"Machine", r.Machine.words()},
		fact{"Version", r.Version})...)
	d.Findings, d.ServerChecks = r.findings(), r.serverChecks()
	d.ServerScore, d.ClientScore = score(d.ServerChecks), r.clientScore()
	if c := r.Comparison; c != nil {
		d.Compared, d.Differences = c.words(), c.table()
	}
	for _, c := range r.Capacity.all() {
		d.Capacities = append(d.Capacities, capacitySection{c.Arm, c.headline(), c.facts(), c.table(), c.figures()})
	}
	for _, a := range r.Arms {
		a.Checks = r.listedInArm(a.Checks)
		d.Sections = append(d.Sections, armSection{
			Name:  a.Name,
			Score: when(len(a.Checks) > 0, score(a.Checks)),
			Facts: stated(fact{"Calling", when(a.Calling != r.calling(), a.Calling)}, fact{"Calls", when(r.OverTime == nil, a.Calls.words())},
				fact{"Peak", when(a.PeakInFlight > 0, text.Count(a.PeakInFlight, "call")+" in flight")},
				fact{"Wire", a.Wire.words()}, fact{"Replicas", a.replicas()}, fact{"Generator", a.Generator.words()}),
			Faults:  faultLines(a.Faults, pageFaults),
			Checks:  worstFirst(a.Checks),
			Errors:  commonest(a.Errors, pageErrors),
			Figures: slices.Concat(a.apartFigures(), a.timelineFigures(), a.resourceFigures()),
		})
	}
	// The arms that were judged matter most.
	slices.SortStableFunc(d.Sections, func(a, b armSection) int { return cmp.Compare(min(len(b.Checks), 1), min(len(a.Checks), 1)) })
	return d
}

// tiles are the few figures that stand under the verdict.
func (r *Result) tiles() []fact {
	tiles := r.service()
	for _, c := range r.Capacity.all() {
		tiles = append(tiles, c.tiles()...)
	}
	if pooled, perCall := r.arm("pooled"), r.arm("per-call"); pooled != nil && perCall != nil && r.Capacity == nil {
		tiles = append(tiles,
			fact{"median latency, per-call over pooled", ratio(perCall.Latency.trusted()[0], pooled.Latency.trusted()[0])},
			fact{"throughput, pooled over per-call", ratio(pooled.ThroughputPerS, perCall.ThroughputPerS)})
	}
	var peak int64
	var slowest *Fault
	for _, arm := range r.Arms {
		for i, f := range arm.Faults {
			if !f.Missed && (slowest == nil || f.slowness() > slowest.slowness()) {
				slowest = &arm.Faults[i]
			}
			peak = max(peak, arm.PeakInFlight)
		}
	}
	if slowest != nil {
		tiles = append(tiles, fact{"calls in flight at the peak, under faults", text.Number(peak)},
			fact{"slowest recovery, from " + slowest.Kind, optional(slowest.RecoveryMS, text.Millis)})
	}
	return slices.DeleteFunc(tiles, func(f fact) bool { return f.Text == absent })
}

// drawing is a figure ready for the page. It has no SVG if there was nothing to draw.
type drawing struct {
	Title, About string
	Wide         bool
	Legend       []chart.Line
	SVG          template.HTML
}

func draw(f figure) (drawing, error) {
	svg, err := f.SVG()
	d := drawing{Title: f.Title, About: f.About, Wide: f.Width == fullWidth,
		// The library escapes the text that it draws. Inline SVG needs no namespaces.
		SVG: template.HTML(strings.Replace(svg, ` xmlns="http://www.w3.org/2000/svg" xmlns:xlink="http://www.w3.org/1999/xlink"`, "", 1))}
	for _, line := range f.Lines {
		if len(line.Points) > 0 && !slices.ContainsFunc(d.Legend, func(l chart.Line) bool { return l.Name == line.Name }) {
			d.Legend = append(d.Legend, line)
		}
	}
	if d.Wide && slices.ContainsFunc(f.Bands, func(b chart.Band) bool { return !b.Bad }) {
		d.Legend = append(d.Legend, chart.Line{Name: "fault", Class: "band"})
	}
	if slices.ContainsFunc(f.Bands, func(b chart.Band) bool { return b.Bad }) {
		d.Legend = append(d.Legend, chart.Line{Name: "nothing served", Class: "band bad"})
	}
	if len(f.Pins) > 0 {
		d.Legend = append(d.Legend, chart.Line{Name: "handshake", Class: "pin"})
	}
	return d, err
}
