package chart

import (
	"github.com/go-analyze/charts/chartdraw"
)

// Bands' labels sit above the plot. One that finds no room in any row is left out.
const (
	labelRows   = 2
	labelHeight = 14
)

// marks is a series that draws a chart's bands and pins, behind its lines.
type marks struct{ chart Chart }

func (marks) GetName() string               { return "" }
func (marks) GetYAxis() chartdraw.YAxisType { return chartdraw.YAxisPrimary }
func (marks) GetStyle() chartdraw.Style     { return chartdraw.Style{} }
func (marks) Validate() error               { return nil }

func (m marks) Render(r chartdraw.Renderer, plot chartdraw.Box, x, _ chartdraw.Range, defaults chartdraw.Style) {
	column := func(v float64) int { return plot.Left + x.Translate(min(max(v, x.GetMin()), x.GetMax())) }
	label := chartdraw.Style{ClassName: "label", FontStyle: chartdraw.FontStyle{Font: defaults.Font, FontSize: fontSize}}
	var taken [labelRows]int
	drawn := map[chartdraw.Box]bool{}
	for _, band := range m.chart.Bands {
		left := column(band.From)
		box := chartdraw.Box{Top: plot.Top, Bottom: plot.Bottom, Left: left, Right: max(column(band.To), left+2), IsSet: true}
		// A long run has more faults than the chart has columns.
		if drawn[box] {
			continue
		}
		drawn[box] = true
		class := "band"
		if band.Bad {
			class = "band bad"
		}
		chartdraw.Draw.Box(r, box, chartdraw.Style{ClassName: class})
		width := chartdraw.Draw.MeasureText(r, band.Label, label).Width()
		left = min(left, m.chart.Width-width-4)
		for row := range taken {
			if left >= taken[row] && band.Label != "" {
				chartdraw.Draw.Text(r, band.Label, left, plot.Top-5-row*labelHeight, label)
				taken[row] = left + width + 8
				break
			}
		}
	}
	for _, pin := range m.chart.Pins {
		at := column(pin)
		chartdraw.Draw.Box(r, chartdraw.Box{Top: plot.Bottom - 9, Bottom: plot.Bottom, Left: at - 1, Right: at + 2, IsSet: true}, chartdraw.Style{ClassName: "pin"})
	}
}
