package results

import (
	"fmt"
	"time"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/results/internal/chart"
)

func (o *OverTime) panels() (panels []panel) {
	if o == nil {
		return nil
	}
	for _, s := range o.Series {
		if len(s.Runs) == 0 {
			continue
		}
		first, last := s.Runs[0], s.Runs[len(s.Runs)-1]
		p := panel{Title: "Over time", About: join("; ", fmt.Sprintf("%s, from %s to %s", text.Count(len(s.Runs), "run"),
			first.Started.Format(time.DateOnly), last.Started.Format(time.DateOnly)), s.Differs)}
		p.Table.Head = []string{"figure", "first run", "latest run", "changes"}
		for _, t := range s.Figures {
			if len(t.Values) == len(s.Runs) {
				word := Difference{Unit: t.Unit}.value
				p.Table.Rows = append(p.Table.Rows, []string{t.Name, optional(t.Values[0], word), optional(t.Values[len(t.Values)-1], word), text.Number(len(t.Changes))})
				p.Figures = append(p.Figures, t.figure())
			}
		}
		panels = append(panels, p)
	}
	if len(o.SetApart) > 0 {
		p := panel{Title: "Set apart", About: text.Count(len(o.SetApart), "run") + " that cannot be compared with the others"}
		for _, run := range o.SetApart {
			p.Lines = append(p.Lines, run.Path+": "+run.Why)
		}
		panels = append(panels, p)
	}
	return panels
}

func (t Tracked) figure() figure {
	f := figure{Title: t.Name, About: "by run", Chart: chart.Chart{Width: halfWidth, Height: 180, X: countAxis, Y: chart.Axis{Label: t.tick}}}
	line := chart.Line{Name: "each run", Class: colour(0), Dots: true}
	for i, v := range t.Values {
		if v != nil {
			line.Points = append(line.Points, chart.Point{X: float64(i + 1), Y: *v})
		}
	}
	level, from := chart.Line{Name: "median", Class: "ideal"}, 1.0
	for i, s := range t.Changes {
		at := float64(s.Index) + 0.5
		f.Bands = append(f.Bands, chart.Band{From: at, To: at + 1, Label: Difference{Unit: t.Unit}.change(s.Change)})
		f.About += "; " + t.Words(s)
		level.Points = append(level.Points, chart.Point{X: from, Y: s.Before}, chart.Point{X: at, Y: s.Before})
		from = at
		if i == len(t.Changes)-1 {
			level.Points = append(level.Points, chart.Point{X: at, Y: s.After}, chart.Point{X: float64(len(t.Values)), Y: s.After})
		}
	}
	f.Lines = []chart.Line{line, level}
	return f
}

func (t Tracked) tick(v float64) string {
	if v == 0 {
		return "0"
	}
	return Difference{Unit: t.Unit}.value(v)
}
