package chart

import (
	"fmt"
	"strings"
	"testing"
)

func TestTicksAreRoundAndEncloseTheData(t *testing.T) {
	for _, c := range []struct {
		axis   Axis
		values []float64
		want   string
	}{
		{Axis{}, []float64{3, 87}, "0 20 40 60 80 100"},
		{Axis{}, []float64{0}, "0 1"},
		{Axis{Steps: []float64{1, 60}}, []float64{170}, "0 60 120 180"},
		{Axis{Log: true}, []float64{0.3, 42}, "0.1 1 10 100"},
		{Axis{Log: true}, []float64{10}, "10 100"},
		{Axis{Log: true, Fine: true}, []float64{390, 900}, "200 500 1000"},
		{Axis{Log: true, Fine: true}, []float64{0.3, 420}, "0.1 1 10 100 1000"},
	} {
		c.axis.Label = func(v float64) string { return fmt.Sprintf("%.6g", v) }
		var placed []float64
		for _, v := range c.values {
			placed = append(placed, c.axis.place(v))
		}
		var labels []string
		for _, tick := range c.axis.ticks(placed, 5) {
			labels = append(labels, tick.Label)
		}
		if got := strings.Join(labels, " "); got != c.want {
			t.Errorf("%v: got %s, want %s", c.values, got, c.want)
		}
	}
}
