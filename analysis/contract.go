package analysis

import (
	"strings"

	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

// cases is the fold of a contract, whose checks are named by the user's file.
type cases struct {
	checks []results.Check
	// missed has, for each check, the waits of its calls that timed out; timed is true if its finding rests on them.
	missed [][]span
	timed  []bool
	causes results.Causes
}

func (c *cases) observe(e *journal.Event) {
	last := len(c.checks) - 1
	switch {
	case e.Probe == nil:
	case e.Kind == journal.CaseBegan:
		c.checks = append(c.checks, results.Check{Name: e.Text, Rule: e.Probe.Sent, Verdict: results.Inconclusive, Summary: "not judged: the run ended first"})
		c.missed, c.timed = append(c.missed, nil), append(c.timed, false)
	case last < 0:
	case e.Kind == journal.CaseEnded:
		k := &c.checks[last]
		k.Verdict, k.Summary, c.timed[last] = results.Verdict(e.Probe.Step), e.Text, e.Outcome == journal.TimedOut
		if e.Probe.Sent != "" {
			k.Evidence = strings.Split(e.Probe.Sent, "\n")
		}
	case e.Kind != journal.Probed || e.Outcome == journal.OK:
	case e.Outcome == journal.TimedOut:
		c.missed[last] = append(c.missed[last], span{e.At - e.Probe.Took, e.At})
	case e.Outcome == journal.Cancelled:
		c.causes.Unknown++
	// The cases ask for refusals.
	case e.Outcome == journal.Errored || e.Status/100 == 4:
		c.causes.Input++
	default:
		c.causes.Server++
	}
}

// report takes back a failure that stalls of our own explain.
func (c *cases) report(l *ledger, r *Report) {
	causes := c.causes
	for i, check := range c.checks {
		blameless := int64(0)
		for _, wait := range c.missed[i] {
			if l.starved(wait.from, wait.to) {
				blameless++
			}
		}
		causes.Add(results.Causes{Machine: blameless, Server: int64(len(c.missed[i])) - blameless})
		if check.Verdict == results.Fail && c.timed[i] && blameless > 0 {
			doubt := inconclusive(tooBusy, check.Summary)
			check.Verdict, check.Summary = doubt.Verdict, doubt.Summary
		}
		r.Checks = append(r.Checks, check)
	}
	r.Causes = map[string]results.Causes{"": causes}
}
