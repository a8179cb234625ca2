package results

import (
	"io"
	"math"
	"slices"
	"strings"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/results/internal/term"
)

// The screen shows this much of what can be long; report.html has the rest.
const (
	screenFaults   = 8
	screenErrors   = 3
	screenError    = 160
	screenEvidence = 14
	screenFailures = 10
	screenText     = 600
)

// Screen writes the report for a terminal of 80 columns, with the verdict last.
func Screen(w io.Writer, r *Result, colour bool) error {
	s := &screen{Page: term.Page{Colour: colour}}
	s.Line(bold(r.title()))
	s.facts("", r.facts())
	s.server(r)
	s.latency(r)
	s.breakdowns(r)
	for i := range r.Arms {
		s.arm(r, &r.Arms[i])
	}
	if c := r.Comparison; c != nil {
		s.heading("Head against base", c.words())
		s.table(c.table())
	}
	s.panels(r)
	for _, c := range r.Capacity.all() {
		s.heading("Capacity, "+c.Arm, c.headline())
		s.facts("  ", c.facts())
		s.table(c.table())
	}
	if remarks := r.remarks(); len(remarks) > 0 {
		s.Line()
		for _, remark := range remarks {
			s.Hang(plain(remark), term.Span{Style: term.Yellow, Text: "Note  "})
		}
	}
	s.findings(r)
	s.Line()
	s.Hang(plain(r.outcome()), term.Span{Style: r.Verdict.style(), Text: strings.ToUpper(string(r.Verdict)) + "  "})
	_, err := io.WriteString(w, s.String())
	return err
}

type screen struct{ term.Page }

func plain(s string) term.Span { return term.Span{Text: text.Line(s, screenText)} }
func bold(s string) term.Span  { return term.Span{Style: term.Bold, Text: s} }
func faint(s string) term.Span { return term.Span{Style: term.Faint, Text: s} }

// raw keeps the spaces that plain would squeeze.
func raw(s string) term.Span { return term.Span{Text: s} }

func (v Verdict) style() term.Style {
	switch v {
	case Pass:
		return term.Green
	case Fail:
		return term.Red
	case Skipped:
		return term.Faint
	}
	return term.Yellow
}

// mark is a verdict in four columns, readable without colour.
func (v Verdict) mark() term.Span {
	word := "????"
	switch v {
	case Pass:
		word = "pass"
	case Fail:
		word = "FAIL"
	case Warn:
		word = "warn"
	case Skipped:
		word = "skip"
	}
	return term.Span{Style: v.style(), Text: "  " + word + "  "}
}

func (s *screen) heading(name, about string) {
	s.Line()
	s.Hang(plain(about), bold(name+"  "))
}

func (s *screen) facts(indent string, facts []fact) {
	for _, f := range facts {
		s.Hang(plain(f.Text), faint(indent+term.Pad(f.Label, 10)))
	}
}

func (s *screen) table(t table) {
	if len(t.Rows) > 0 {
		s.Table(t.Head, t.Rows)
	}
}

func (s *screen) latency(r *Result) {
	t := r.latencyTable()
	if len(t.Rows) == 0 || r.Capacity != nil {
		return
	}
	switch {
	case r.Verb == "audit" && r.judgesServer():
		s.heading("Latency", "of successful calls")
	case r.Verb == "audit":
		s.heading("Latency", "of successful calls, through the subject and under faults")
	default:
		s.heading("Latency", "of successful calls, from when each was due (log scale)")
		s.histograms(r.timed())
	}
	s.table(t)
	for _, basis := range r.bases() {
		s.Hang(faint(text.Line(basis, screenText)), raw("  "))
	}
}

// histograms draws each arm two rows high, scaled to its own tallest bin.
func (s *screen) histograms(arms []Arm) {
	const label, bins, levels = 16, 60, 8
	d := distribute(arms, bins)
	if len(d.arms) == 0 {
		return
	}
	blocks := []rune(" ▁▂▃▄▅▆▇█")
	for i, arm := range d.arms {
		tallest := slices.Max(arm.shares)
		var upper, lower []rune
		for _, share := range arm.shares {
			// Rounding up keeps a thin tail in sight.
			height := int(math.Ceil(share / tallest * 2 * levels))
			upper, lower = append(upper, blocks[max(height-levels, 0)]), append(lower, blocks[min(height, levels)])
		}
		style := []term.Style{term.Cyan, term.Magenta}[i%2]
		s.Line(raw(term.Pad("", label)), term.Span{Style: style, Text: string(upper)})
		s.Line(raw(term.Fit("  "+arm.name, label)), term.Span{Style: style, Text: string(lower)})
	}
	axis, labels := []rune(strings.Repeat("─", bins+1)), ""
	for power := d.low; power <= d.high; power++ {
		column := (power - d.low) * bins / (d.high - d.low)
		axis[column] = '┬'
		name := roundTime(math.Pow10(power))
		if start := label + column - term.Width(name)/2; start > term.Width(labels) {
			labels = term.Pad(labels, start) + name
		}
	}
	s.Line(faint(term.Pad("", label) + string(axis)))
	s.Line(faint(labels))
}

// arm says nothing of an arm that was only timed, unless something went wrong in it.
func (s *screen) arm(r *Result, a *Arm) {
	checks := r.listedInArm(a.Checks)
	if a.Name == ProbesArm && len(checks) == 0 || !a.observed() && len(checks) == 0 && len(a.Replicas) == 0 && a.Calls.OK == a.Calls.Scheduled && a.Calls.OK > 0 {
		return
	}
	s.heading(a.Name, when(r.OverTime == nil, a.Calls.words()))
	if a.Calling != r.calling() {
		s.Line(faint("  "+term.Pad("Calling", 10)), plain(a.Calling))
	}
	s.facts("  ", stated(fact{"Peak", when(a.observed() && a.PeakInFlight > 0, text.Count(a.PeakInFlight, "call")+" in flight")},
		fact{"Wire", a.Wire.words()}, fact{"Replicas", a.replicas()}))
	for i, e := range commonest(a.Errors, screenErrors) {
		s.Hang(raw(text.Line(e.Text, screenError)), faint("  "+term.Pad(when(i == 0, "Errors"), 10)), raw(text.Number(e.Count)+"× "))
	}
	s.faults(a.Faults)
	if r.Verb == "audit" && !r.judgesServer() && len(checks) > 0 {
		s.heading("Scorecard", score(checks))
	} else if a.observed() && len(checks) > 0 {
		s.Line()
	}
	s.checks(checks)
}

func (s *screen) faults(faults []Fault) {
	lines := faultLines(faults, screenFaults)
	var kind, at int
	for _, line := range lines {
		kind, at = max(kind, term.Width(line.Kind)), max(at, term.Width(line.When))
	}
	for i, line := range lines {
		// A fault that missed says why; the proof that one hit is left to the page.
		outcome := join(": ", line.Recovery, when(line.Recovery == "missed", line.Detail))
		s.Hang(plain(outcome), faint("  "+term.Pad(when(i == 0, "Faults"), 10)), raw(term.Fit(line.Kind, min(kind, 16))+"  "+term.Pad(line.When, at)+"  "))
	}
}
