package results

import (
	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/results/internal/chart"
)

// Part is what a soak ran apart.
type Part string

// The parts of a soak's load, and the absence of any.
const (
	PartOperation Part = "operation"
	PartSessions  Part = "sessions"
	PartRest      Part = "rest"
	// PartOther is something in the soak that cannot be run apart, and so may be why it grew.
	PartOther Part = "other"
)

// Apart is one part of a soak's load, run alone once something had grown.
type Apart struct {
	Part Part `json:"part"`
	// Name is an operation's label, and Tool the tool that it calls, if any.
	Name string `json:"name,omitempty"`
	Tool string `json:"tool,omitempty"`
	// SoakedPerS is how often it came in the soak itself.
	SoakedPerS float64 `json:"soaked_per_s"`
	// Agents counts those that took a journey's earlier steps, to come to the operation.
	Agents   int64  `json:"agents,omitempty"`
	Readings []Held `json:"readings"`
	// Error is what ended it early.
	Error string `json:"error,omitempty"`
}

// Held is what a server's processes hold once something has been done N times.
type Held struct {
	N           int64 `json:"n"`
	Bytes       int64 `json:"rss_bytes"`
	Descriptors int64 `json:"descriptors"`
	Children    int64 `json:"children"`
	// AtMS is on any one clock.
	AtMS int64 `json:"at_ms"`
}

// apartFigures show what each part added to the server's memory, and to its descriptors if any added many.
func (a *Arm) apartFigures() (figures []figure) {
	draw := func(title string, axis chart.Axis, least int64, of func(Held) int64) {
		c := chart.Chart{Width: fullWidth, Height: 200, X: countAxis, Y: axis}
		var most int64
		for i, p := range a.Apart {
			line := chart.Line{Name: text.Line(join(" ", p.Name, when(p.Part == PartSessions, "sessions")), 40), Class: colour(i)}
			for _, h := range p.Readings {
				added := max(of(h)-of(p.Readings[0]), 0)
				line.Points = append(line.Points, chart.Point{X: float64(h.N), Y: float64(added)})
				most = max(most, added)
			}
			if p.Part != PartRest {
				c.Lines = append(c.Lines, line)
			}
		}
		if most >= least {
			figures = append(figures, figure{title, "by how many were made, of each part of the load alone", c})
		}
	}
	draw("Memory added", bytesAxis, 1, func(h Held) int64 { return h.Bytes })
	draw("Descriptors added", countAxis, 64, func(h Held) int64 { return h.Descriptors })
	return figures
}
