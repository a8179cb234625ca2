package analysis

// This file has what the checks of a server's conduct towards its backends share.

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

// judgeBehind gives each step to judge, which returns what is wrong with it, if anything, and whether it shows anything.
// A finding words the first such step, and names every guilty tool. A pass says what held.
func (k *trail) judgeBehind(held string, judge func(e journal.Event, b *journal.Behind) (wrong string, shows bool)) results.Check {
	var worst results.Check
	var guilty, tools, hosts []string
	for _, e := range k.steps {
		b := e.Probe.Behind
		if b == nil {
			continue
		}
		wrong, shows := judge(e, b)
		if shows {
			tools, hosts = append(tools, b.Tool), append(hosts, b.Host)
		}
		if wrong == "" {
			continue
		}
		verdict := results.Check{Verdict: results.Fail, Summary: wrong, Evidence: backendEvidence(e, b)}
		if e.Outcome == journal.TimedOut && k.starved(e.At-e.Probe.Took, e.At) {
			verdict = inconclusive(tooBusy, wrong)
		} else if !slices.Contains(guilty, b.Tool) {
			guilty = append(guilty, b.Tool)
		}
		if worst.Verdict == "" {
			worst = verdict
		}
		worst = results.Worse(worst, verdict)
	}
	if len(guilty) > 1 {
		worst.Summary += fmt.Sprintf(" (and so for %s)", text.Line(strings.Join(guilty[1:], ", "), 120))
	}
	switch {
	case worst.Verdict != "":
		worst.Tools = guilty
		return worst
	case len(tools) == 0:
		return whyUntried(k.untried)
	}
	slices.Sort(tools)
	slices.Sort(hosts)
	return pass("%s (%s, at %s)", held, text.Count(len(slices.Compact(tools)), "tool"), text.Line(strings.Join(slices.Compact(hosts), ", "), 120))
}

// conductOf says what the backend did.
func conductOf(b *journal.Behind) string {
	switch b.Did {
	case journal.Refuses:
		if b.RetryAfter > 0 {
			return fmt.Sprintf("%s answered %d with Retry-After: %.0f", b.Host, b.Status, b.RetryAfter.Seconds())
		}
		return fmt.Sprintf("%s answered %d", b.Host, b.Status)
	case journal.Silent:
		return b.Host + " was silent"
	case journal.Resets:
		return b.Host + " reset its connections"
	case journal.LosesReplies:
		return b.Host + " took a request and lost the reply"
	}
	return b.Host + " worked"
}

func backendEvidence(e journal.Event, b *journal.Behind) []string {
	const shown = 6
	lines := []string{"sent  " + text.Line(e.Probe.Sent, 300), "then  " + conductOf(b)}
	if e.Probe.Step == journal.Aftermath {
		return append(lines, fmt.Sprintf("then  the backend was back, and was asked %s in %s", text.Count(b.Count, "time"), text.Count(e.N, "call")), "got   "+got(e))
	}
	for _, asked := range b.Requests[:min(len(b.Requests), shown)] {
		what := asked.Method
		if what == "" {
			what = "bytes, or a new connection,"
		}
		lines = append(lines, fmt.Sprintf("      %s at %s, on connection %d", what, text.Duration(asked.After), asked.Conn))
	}
	if b.Count > shown {
		lines = append(lines, fmt.Sprintf("      and %s more", text.Number(b.Count-shown)))
	}
	if e.Probe.Step == journal.Abandoned {
		return append(lines, "sent  a cancellation", "then  the request stayed open for the "+text.Duration(e.Probe.Took)+" that we watched")
	}
	return append(lines, "got   "+got(e))
}

// repeated is the requests of the route that has the most, among those that are chosen.
func repeated(requests []journal.Asked, chosen func(journal.Asked) bool) (most []journal.Asked) {
	routes := map[int][]journal.Asked{}
	for _, asked := range requests {
		if !chosen(asked) {
			continue
		}
		routes[asked.Route] = append(routes[asked.Route], asked)
		if len(routes[asked.Route]) > len(most) {
			most = routes[asked.Route]
		}
	}
	return most
}
