package results

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/results/internal/term"
)

// server is what the maintainer came for: each finding in full, then the other checks.
func (s *screen) server(r *Result) {
	checks := r.serverChecks()
	if len(checks) == 0 {
		return
	}
	s.heading("Your server", score(checks))
	for _, c := range checks {
		if c.Verdict.found() {
			s.Line()
			s.Hang(bold(text.Line(c.Name, screenText)+when(c.Allowed, " (allowed)")), c.Verdict.mark())
			s.Hang(plain(c.Summary), raw("        "))
			s.evidence("        ", c.Evidence)
			if c.Story != nil {
				s.Line(faint("        " + c.Story.headline()))
				s.evidence("          ", c.Story.lines())
			}
			s.advice("        ", c)
		}
	}
	rest := slices.DeleteFunc(slices.Clone(checks), func(c Check) bool { return c.Verdict.found() })
	if len(rest) > 0 && len(rest) < len(checks) {
		s.Line()
	}
	s.checks(rest)
	if client := r.clientScore(); client != "" {
		s.heading("mcpquake's client", client)
	}
}

func (s *screen) checks(checks []Check) {
	var skipped groups
	idle := 0
	for _, c := range checks {
		switch {
		case c.Verdict != Skipped:
			s.Item(c.Verdict.mark(), bold(text.Line(c.Name, screenText)), plain(c.words()))
		case c.Judges != Server || len(checks) <= 3:
			skipped.add(c.words(), c.Name)
		// Of many, only what the user can do something about is worth the room; the page has the rest.
		case c.Fix != "":
			skipped.add(c.Fix, c.Name)
		default:
			idle++
		}
	}
	var reasons []string
	for _, g := range skipped {
		reasons = append(reasons, strings.Join(g.members, ", ")+when(g.key != "", " ("+text.Line(g.key, screenText)+")"))
	}
	if idle > 0 {
		reasons = append(reasons, text.Count(idle, "check")+" with nothing to judge here")
	}
	if len(reasons) > 0 {
		s.Hang(faint(strings.Join(reasons, "; ")), Skipped.mark())
	}
}

// findings explains those that are not the server's, and says how to run it all again.
func (s *screen) findings(r *Result) {
	found := slices.DeleteFunc(r.findings(), func(f finding) bool {
		return f.Judges == Server || f.Rule == "" && len(f.Evidence) == 0
	})
	for _, f := range found[:min(len(found), screenFailures)] {
		s.Line()
		s.Hang(bold(text.Line(f.Name+when(len(r.Arms) > 1, ", in "+f.Arm), screenText)), term.Span{Style: f.Verdict.style(), Text: f.Kind() + "  "})
		s.advice("  ", f.Check)
		if len(f.Evidence) > 0 {
			s.Line(faint("  Evidence"))
		}
		s.evidence("    ", f.Evidence)
	}
	if len(found) > screenFailures {
		s.Line(faint(fmt.Sprintf("%s explains the other %d.", reportFile, len(found)-screenFailures)))
	}
	hasOwn := slices.ContainsFunc(r.findings(), func(f finding) bool { return f.Repeat != "" })
	if r.Verdict != Pass && r.Repeat != "" && !hasOwn {
		s.Line()
		s.Line(bold("Run it again"))
		s.Command("  ", r.Repeat)
	}
}

func (s *screen) advice(indent string, c Check) {
	s.facts(indent, c.advice())
	if c.Repeat != "" {
		s.Line(faint(indent + "Repeat it"))
		s.Command(indent+"  ", c.Repeat)
	}
	if c.Story != nil && c.Story.Replay != "" && c.Story.Replay != c.Repeat {
		s.Line(faint(indent + "Or play just those steps"))
		s.Command(indent+"  ", c.Story.Replay)
	}
}

// evidence leaves out the middle of what is long: a list of events ends in the violation.
func (s *screen) evidence(indent string, evidence []string) {
	lines := strings.FieldsFunc(strings.Join(evidence, "\n"), func(r rune) bool { return r == '\n' })
	if more := len(lines) - screenEvidence; more > 1 {
		lines = slices.Replace(lines, screenEvidence/2, screenEvidence/2+more, fmt.Sprintf("… %s in %s", text.Count(more, "more line"), reportFile))
	}
	for _, line := range lines {
		if term.Width(line) <= term.Columns-len(indent) {
			s.Line(raw(indent + line))
			continue
		}
		// Lines are often in columns, so a long one wraps under its last.
		lead := line[:len(line)-len(strings.TrimLeft(line, " \t"))]
		if first, rest, found := strings.Cut(line[len(lead):], "  "); found && len(first) < 20 {
			lead = line[:len(line)-len(strings.TrimLeft(rest, " "))]
		}
		s.Hang(plain(line[len(lead):]), raw(indent+lead))
	}
}
