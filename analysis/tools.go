package analysis

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mcpquake/mcpquake/analysis/leak"
	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

// toolSteps are the steps of one tool.
type toolSteps struct {
	name  string
	steps []journal.Event
}

// byTool keeps the tools in the order of their first steps.
func byTool(steps []journal.Event) (tools []toolSteps) {
	place := map[string]int{}
	for _, e := range steps {
		if e.Probe.Tool == "" {
			continue
		}
		if _, known := place[e.Probe.Tool]; !known {
			place[e.Probe.Tool], tools = len(tools), append(tools, toolSteps{name: e.Probe.Tool})
		}
		t := &tools[place[e.Probe.Tool]]
		t.steps = append(t.steps, e)
	}
	return tools
}

func (t toolSteps) all(step journal.Step) []journal.Event {
	return slices.DeleteFunc(slices.Clone(t.steps), func(e journal.Event) bool { return e.Probe.Step != step })
}

func (t toolSteps) title() string { return text.Line(t.name, 60) }

// eachTool judges the tools one by one. A finding names all the guilty ones, the worst first. With none, passed
// words how many passed, and the summary goes on to those that could not be judged. A blank verdict is of one
// that the check is not about, and a skip with no summary of one that had too few calls.
func (k *trail) eachTool(judge func(toolSteps) results.Check, passed func(tools string) string) results.Check {
	var whole results.Check
	said := map[results.Verdict][]string{}
	var evidence, guilty []string
	for _, t := range byTool(k.steps) {
		verdict := judge(t)
		if verdict.Verdict == "" {
			continue
		}
		if whole.Verdict == "" {
			whole = verdict
		}
		whole = results.Worse(whole, verdict)
		said[verdict.Verdict] = append(said[verdict.Verdict], verdict.Summary)
		if verdict.Verdict == results.Fail || verdict.Verdict == results.Warn {
			evidence, guilty = append(evidence, verdict.Evidence...), append(guilty, t.name)
		}
	}
	if n := len(said[results.Skipped]); n > 0 {
		explained := slices.DeleteFunc(said[results.Skipped], func(why string) bool { return why == "" })
		if len(explained) < n {
			explained = append(explained, "too few calls of "+text.Count(n-len(explained), "tool"))
		}
		said[results.Skipped] = explained
	}
	switch {
	case whole.Verdict == "":
		return whyUntried(k.untried)
	case guilty != nil && whole.Verdict != results.Inconclusive:
		whole.Summary, whole.Evidence, whole.Tools = someOf(slices.Concat(said[results.Fail], said[results.Warn])), evidence, guilty
	case whole.Verdict == results.Pass:
		parts := []string{passed(text.Count(len(said[results.Pass]), "tool"))}
		if left := said[results.Skipped]; left != nil {
			parts = append(parts, "not judged: "+someOf(left))
		}
		if k.untried != nil {
			parts = append(parts, text.Line(k.untried.Text, 200))
		}
		whole.Summary = strings.Join(parts, "; ")
	case whole.Verdict == results.Skipped:
		whole.Summary = someOf(said[results.Skipped])
	}
	return whole
}

// toolOf lists the tool that an event is about, if there is one.
func toolOf(e journal.Event) []string {
	if e.Probe == nil || e.Probe.Tool == "" {
		return nil
	}
	return []string{e.Probe.Tool}
}

func someOf(all []string) string {
	const most = 3
	if len(all) > most {
		return fmt.Sprintf("%s; and %d more", strings.Join(all[:most], "; "), len(all)-most)
	}
	return strings.Join(all, "; ")
}

// ToolRows gives each tool its row, from the events that have Probe.Tool.
func ToolRows(events []journal.Event) (rows []results.Tool) {
	millis := func(d time.Duration) *float64 { return new(float64(d) / float64(time.Millisecond)) }
	measured := map[string]toolSteps{}
	for _, t := range byTool(events) {
		measured[t.name] = t
	}
	for _, e := range events {
		if e.Kind != journal.Surveyed || e.Method != "tools/call" {
			continue
		}
		row, t := results.Tool{Name: e.Probe.Tool, OK: e.N, Untried: e.Text}, measured[e.Probe.Tool]
		for _, call := range t.all(journal.Profiled) {
			row.P50MS, row.ReplyBytes = millis(call.Probe.Took), new(call.Probe.Bytes)
			if call.Probe.CPU > 0 {
				row.CPUMS = millis(call.Probe.CPU)
			}
		}
		if blocks, trials := t.blocks(); trials != nil {
			row.BlocksMS = millis(blocks)
		}
		for _, m := range t.leftovers() {
			if each, known := keptByEach(m.Leftover); known && (row.KeptBytes == nil || each > *row.KeptBytes) {
				row.KeptBytes = &each
			}
		}
		rows = append(rows, row)
	}
	return rows
}

func keptByEach(l leak.Leftover) (bytes int64, known bool) {
	if l.Bytes.Shape == leak.Leaks {
		return int64(max(l.Bytes.Rate, 0)), true
	}
	return int64(max(l.Bytes.Lately, 0)), l.Bytes.Shape == leak.Level
}
