package results

import (
	"fmt"
	"math"
	"strings"

	"github.com/mcpquake/mcpquake/internal/base/text"
)

func (c *Comparison) panels() []panel {
	if c == nil || c.Profile == nil {
		return nil
	}
	profile := c.Profile
	p := panel{Title: "Hotspots", Boxes: profile.boxes(), Table: table{Head: []string{"function", "base", "head", "rise"}},
		About: fmt.Sprintf("CPU for each call, %s in base and %s in head, by %s", cpuTime(profile.BaseMS), cpuTime(profile.HeadMS), profile.Profiler)}
	for _, h := range c.Hotspots {
		p.Table.Rows = append(p.Table.Rows, []string{h.name(), cpuTime(h.BaseMS), cpuTime(h.HeadMS), "+" + cpuTime(h.HeadMS-h.BaseMS)})
	}
	if len(c.Hotspots) == 0 {
		p.Lines = append(p.Lines, "No function clearly takes more CPU. A longer wait, for a lock, a timer or a backend, does not show in a profile.")
	}
	if len(profile.Files) > 0 {
		p.Lines = append(p.Lines, "For pprof, the results have "+strings.Join(profile.Files, " and ")+".")
	}
	return []panel{p}
}

func cpuTime(ms float64) string {
	switch {
	case ms <= 0:
		return "none"
	case ms < 1:
		return text.Figure(ms*1000) + " µs"
	}
	return text.Millis(ms)
}

func (h Hotspot) name() string {
	return join(", ", h.Function, h.File+when(h.File != "" && h.Line > 0, fmt.Sprint(":", h.Line)))
}

// flameBox is placed in percent of head's CPU. Heat is how strongly it is coloured.
type flameBox struct {
	Name, Title, Class string
	Row                int
	Left, Width, Heat  float64
}

func (p *Profile) boxes() (boxes []flameBox) {
	var largest float64
	for _, f := range p.Flame {
		largest = max(largest, math.Abs(f.HeadMS-f.BaseMS))
	}
	if p.HeadMS <= 0 {
		return nil
	}
	round := func(percent float64) float64 { return math.Round(percent*100) / 100 }
	// free is where the next box of each depth begins.
	free := map[int]float64{}
	for _, f := range p.Flame {
		left, width, rise := free[f.Depth], 100*f.HeadMS/p.HeadMS, f.HeadMS-f.BaseMS
		free[f.Depth], free[f.Depth+1] = left+width, left
		box := flameBox{Name: f.Function, Class: "bad", Row: f.Depth + 1, Left: round(left), Width: round(width),
			Heat:  round(55 * math.Abs(rise) / max(largest, p.HeadMS/20)),
			Title: fmt.Sprintf("%s: %s in base, %s in head", f.name(), cpuTime(f.BaseMS), cpuTime(f.HeadMS))}
		if rise < 0 {
			box.Class = colour(0)
		}
		boxes = append(boxes, box)
	}
	return boxes
}
