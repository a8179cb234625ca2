package results

import (
	_ "embed"
	"slices"
)

//go:embed panel.html.tmpl
var panelTemplate string

// panel is a part of a report that every view sets out alike. Only the page has its figures and boxes.
type panel struct {
	Title, About string
	Table        table
	Lines        []string
	Figures      []figure
	Boxes        []flameBox
}

// screenLines is how many of a panel's lines the screen shows.
const screenLines = 10

func (r *Result) panels() []panel {
	return slices.Concat(r.toolPanels(), r.Comparison.panels(), r.OverTime.panels())
}

// Panels is for the page's template.
func (d document) Panels() []panel { return d.panels() }

func (s *screen) panels(r *Result) {
	for _, p := range r.panels() {
		s.heading(p.Title, p.About)
		s.table(p.Table)
		for _, line := range p.Lines[:min(len(p.Lines), screenLines)] {
			s.Hang(plain(line), raw("  "))
		}
		if len(p.Lines) > screenLines {
			s.Line(faint("  report.html has the rest"))
		}
	}
}

func (m *markdown) panels(r *Result) {
	for _, p := range r.panels() {
		m.block("### %s: %s", p.Title, p.About)
		m.table(p.Table, "--:")
		for _, line := range p.Lines {
			m.block("%s", line)
		}
	}
}
