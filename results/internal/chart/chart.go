// Package chart draws line charts as inline SVG. Shapes carry class names and
// no colours, so that the page's style sheet serves both light and dark screens.
package chart

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/go-analyze/charts/chartdraw"
)

// Chart is some lines on two axes.
type Chart struct {
	Width, Height int
	X, Y          Axis
	Lines         []Line
	Bands         []Band
	// Pins are moments marked along the bottom.
	Pins []float64
}

// Point is left out, and breaks its line, if it has no place on the axes.
type Point struct{ X, Y float64 }

// Gap breaks a line.
var Gap = Point{math.NaN(), math.NaN()}

// Line is one series.
type Line struct {
	Name, Class  string
	Points       []Point
	Filled, Dots bool
}

// Band is a labelled stretch of the x axis.
type Band struct {
	From, To float64
	Label    string
	// Bad marks what went wrong, as against what was done on purpose.
	Bad bool
}

const fontSize = 9

// SVG returns "" if there is nothing to draw.
func (c Chart) SVG() (string, error) {
	var lines []chartdraw.Series
	var xs, ys []float64
	for _, line := range c.Lines {
		for _, run := range c.runs(line) {
			xs, ys = append(xs, run.XValues...), append(ys, run.YValues...)
			lines = append(lines, run)
		}
	}
	if len(lines) == 0 {
		return "", nil
	}
	xTicks, yTicks := c.X.ticks(xs, c.Width/90), c.Y.ticks(ys, c.Height/40)
	left, right := xTicks[0].Value, xTicks[len(xTicks)-1].Value

	var grid []chartdraw.Series
	for _, tick := range yTicks[1:] {
		grid = append(grid, chartdraw.ContinuousSeries{Style: stroked("grid"), XValues: []float64{left, right}, YValues: []float64{tick.Value, tick.Value}})
	}
	hidden, axis := chartdraw.Hidden(), stroked("axis")
	axis.FontSize = fontSize
	padding := chartdraw.Box{Top: 12, Left: 4, Right: 8, Bottom: 4, IsSet: true}
	if len(c.Bands) > 0 {
		padding.Top += labelRows * labelHeight
	}
	var svg strings.Builder
	err := chartdraw.Chart{
		Width: c.Width, Height: c.Height + padding.Top,
		Background: chartdraw.Style{ClassName: "blank", Padding: padding},
		Canvas:     chartdraw.Style{ClassName: "blank"},
		XAxis:      chartdraw.XAxis{Style: axis, Ticks: xTicks, GridMajorStyle: hidden, GridMinorStyle: hidden},
		// The library's secondary side is the left.
		YAxis: chartdraw.YAxis{Style: axis, Ticks: yTicks, AxisType: chartdraw.YAxisSecondary,
			Zero: chartdraw.GridLine{Style: hidden}, GridMajorStyle: hidden, GridMinorStyle: hidden},
		YAxisSecondary: chartdraw.YAxis{Style: hidden},
		Series:         slices.Concat(grid, []chartdraw.Series{marks{chart: c}}, lines),
	}.Render(chartdraw.SVG, &svg)
	if err != nil {
		return "", fmt.Errorf("draw a chart: %w", err)
	}
	return svg.String(), nil
}

// runs cuts a line into its unbroken stretches, placed on the axes.
func (c Chart) runs(line Line) []chartdraw.ContinuousSeries {
	var runs []chartdraw.ContinuousSeries
	var xs, ys []float64
	for _, p := range append(slices.Clip(line.Points), Gap) {
		if x, y := c.X.place(p.X), c.Y.place(p.Y); !math.IsNaN(x + y) {
			xs, ys = append(xs, x), append(ys, y)
			continue
		}
		if len(xs) == 0 {
			continue
		}
		style := stroked(line.Class)
		if line.Filled {
			style.FillColor = chartdraw.ColorBlack
		}
		if line.Dots || len(xs) == 1 {
			style.DotWidth, style.DotColor = 2.5, chartdraw.ColorBlack
		}
		runs, xs, ys = append(runs, chartdraw.ContinuousSeries{Style: style, XValues: xs, YValues: ys}), nil, nil
	}
	return runs
}

// stroked has a colour only because the library draws no line without one.
func stroked(class string) chartdraw.Style {
	return chartdraw.Style{ClassName: class, StrokeWidth: 1, StrokeColor: chartdraw.ColorBlack}
}
