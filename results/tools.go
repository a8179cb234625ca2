package results

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/mcpquake/mcpquake/internal/base/text"
)

// Tool is one of those that an audited server lists. What was not measured is nil.
type Tool struct {
	Name string `json:"name"`
	// OK counts the probes' successful calls. Untried says why there were none, and what would help.
	OK      int64  `json:"ok"`
	Untried string `json:"untried,omitempty"`
	// P50MS, ReplyBytes and CPUMS are of a call that is made alone.
	P50MS      *float64 `json:"p50_ms,omitempty"`
	ReplyBytes *int64   `json:"reply_bytes,omitempty"`
	CPUMS      *float64 `json:"cpu_ms,omitempty"`
	// KeptBytes is the memory that each call leaves behind, and BlocksMS how long one holds up a ping.
	KeptBytes *int64   `json:"kept_bytes,omitempty"`
	BlocksMS  *float64 `json:"blocks_ms,omitempty"`
}

// toolsTried stands beside the verdict.
func (r *Result) toolsTried() string {
	tried := slices.DeleteFunc(slices.Clone(r.Tools), func(t Tool) bool { return t.OK == 0 })
	return when(len(r.Tools) > 0, fmt.Sprintf("%d of %s tried", len(tried), text.Count(len(r.Tools), "tool")))
}

// toolPanels has a row for each tool that worked, and a line for each reason why others did not.
func (r *Result) toolPanels() []panel {
	if len(r.Tools) == 0 {
		return nil
	}
	p := panel{Title: "Tools", About: r.toolsTried(), Table: table{Head: []string{"tool", "ok", "p50", "reply", "CPU", "kept", "blocks"}}}
	millis := func(ms *float64) string {
		if ms == nil {
			return absent
		}
		return text.Millis(*ms)
	}
	size := func(bytes *int64) string {
		if bytes == nil {
			return absent
		}
		return humanize.Bytes(uint64(max(*bytes, 0)))
	}
	var untried groups
	for _, t := range r.Tools {
		name := text.Line(t.Name, 80)
		if t.OK == 0 {
			untried.add(t.Untried, name)
			continue
		}
		p.Table.Rows = append(p.Table.Rows, []string{name, text.Number(t.OK), millis(t.P50MS), size(t.ReplyBytes), millis(t.CPUMS), size(t.KeptBytes), millis(t.BlocksMS)})
	}
	const most = 8
	for _, g := range untried {
		names := strings.Join(g.members[:min(len(g.members), most)], ", ") + when(len(g.members) > most, fmt.Sprintf(" and %d more", len(g.members)-most))
		p.Lines = append(p.Lines, names+": "+g.key)
	}
	return []panel{p}
}
