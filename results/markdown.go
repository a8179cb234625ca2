package results

import (
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/mcpquake/mcpquake/internal/base/text"
)

// Markdown keeps this much of what can be long, since a CI job's summary is limited in size.
const (
	markdownText  = 1000
	markdownBlock = 8000
)

func writeMarkdown(w io.Writer, r *Result) error {
	d := r.document()
	var m markdown
	m.block("## %s: %s", r.Verdict.badge(), d.Title)
	if d.Lead != "" {
		m.block("**%s**", d.Lead)
	}
	m.block("%s", d.Outcome)
	m.facts(d.Facts)
	for _, remark := range d.Remarks {
		m.block("> %s", remark)
	}
	for _, f := range d.Findings {
		m.block("### %s: %s, in %s", f.Kind(), f.Name, f.Arm)
		m.facts(append(stated(fact{"Finding", f.Summary}), f.Advice()...))
		m.code(f.Evidence...)
		if f.Story != nil {
			m.code(append([]string{f.Story.headline()}, f.Story.lines()...)...)
		}
		if f.Repeat != "" {
			m.code(f.Repeat)
		}
	}
	if len(d.ServerChecks) > 0 {
		m.block("### Your server: %s", d.ServerScore)
		m.checks(d.ServerChecks)
		m.facts(stated(fact{"mcpquake's client", d.ClientScore}))
	}
	if d.Compared != "" {
		m.block("### Head against base")
		m.table(d.Differences, "--:")
		m.block("%s", d.Compared)
	}
	m.panels(r)
	for _, c := range d.Capacities {
		m.block("### Capacity, %s: %s", c.Arm, c.Headline)
		m.facts(c.Facts)
		m.table(c.Curve, "--:")
	}
	if len(d.Latency.Rows) > 0 {
		m.block("### Latency")
		m.table(d.Latency, "--:")
		for _, basis := range d.Bases {
			m.block("%s", basis)
		}
	}
	for _, b := range d.Breakdowns {
		m.block("### Operations, %s", join(": ", b.Arm, b.Agents))
		for _, t := range b.Tables {
			m.table(t, "--:")
		}
	}
	for _, arm := range d.Sections {
		m.arm(arm)
	}
	if r.Repeat != "" {
		m.block("### Run it again")
		m.code(r.Repeat)
	}
	_, err := io.WriteString(w, strings.TrimSuffix(m.String(), "\n"))
	return err
}

func (v Verdict) badge() string {
	symbol := "⚠️"
	switch v {
	case Pass:
		symbol = "✅"
	case Fail:
		symbol = "❌"
	case Skipped:
		symbol = "➖"
	}
	return symbol + " " + string(v)
}

// markdown escapes every value that it is given.
type markdown struct{ strings.Builder }

func (m *markdown) arm(a armSection) {
	m.block("### %s", join(": ", a.Name, a.Score))
	m.facts(a.Facts)
	m.checks(a.Checks)
	faults := table{Head: []string{"fault", "when", "outcome", "what it did"}}
	for _, f := range a.Faults {
		faults.Rows = append(faults.Rows, []string{f.Kind, f.When, f.Recovery, f.Detail})
	}
	m.table(faults, ":--")
	var errs []string
	for _, e := range a.Errors {
		errs = append(errs, text.Number(e.Count)+"× "+text.Line(e.Text, markdownText))
	}
	if len(errs) > 0 {
		m.block("Commonest errors:")
		m.code(errs...)
	}
}

func (m *markdown) checks(checks []Check) {
	t := table{Head: []string{"verdict", "check", "finding"}}
	for _, c := range checks {
		t.Rows = append(t.Rows, []string{c.Verdict.badge(), c.Name, c.words()})
	}
	m.table(t, ":--")
}

func (m *markdown) line(layout string, values ...string) {
	escaped := make([]any, len(values))
	for i, value := range values {
		escaped[i] = escapeMarkdown(value)
	}
	fmt.Fprintf(m, layout+"\n", escaped...)
}

func (m *markdown) block(layout string, values ...string) { m.line(layout+"\n", values...) }

func (m *markdown) facts(facts []fact) {
	for _, f := range facts {
		if f.Label == "" {
			m.line("  - %s", f.Text)
		} else {
			m.line("- **%s:** %s", f.Label, f.Text)
		}
	}
	m.line("")
}

func (m *markdown) table(t table, alignment string) {
	if len(t.Rows) == 0 {
		return
	}
	row := "|" + strings.Repeat(" %s |", len(t.Head))
	m.line(row, t.Head...)
	m.line("|:--|" + strings.Repeat(alignment+"|", len(t.Head)-1))
	for _, cells := range t.Rows {
		m.line(row, cells...)
	}
	m.line("")
}

// code uses a fence that nothing inside can close.
func (m *markdown) code(lines ...string) {
	if len(lines) == 0 {
		return
	}
	content := text.Plain(strings.Join(lines, "\n"))
	if len(content) > markdownBlock {
		content = strings.ToValidUTF8(content[:markdownBlock], "") + "…"
	}
	fence := "```"
	for strings.Contains(content, fence) {
		fence += "```"
	}
	fmt.Fprintf(m, "%stext\n%s\n%[1]s\n\n", fence, content)
}

// markup matches up to a character that CommonMark or GitHub would act on:
// anywhere, as the start of a list, or as part of a bare link.
var markup = regexp.MustCompile(`(?i)[\\*_\[\]<>|~&#$@` + "`" + `]|^[-+]|^\d+[.)]\B|:/|www\.`)

func escapeMarkdown(s string) string {
	return markup.ReplaceAllStringFunc(text.Line(s, markdownText), func(match string) string {
		return match[:len(match)-1] + `\` + match[len(match)-1:]
	})
}
