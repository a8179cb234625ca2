package profiler

import (
	"time"

	"github.com/google/pprof/profile"
)

type frame struct {
	name, file string
	line       int64
}

// converter builds a pprof profile from another profiler's stacks.
type converter struct {
	*profile.Profile
	locations map[frame]*profile.Location
}

func newConverter(period, window time.Duration) *converter {
	cpu := &profile.ValueType{Type: "cpu", Unit: "nanoseconds"}
	return &converter{locations: map[frame]*profile.Location{}, Profile: &profile.Profile{
		SampleType: []*profile.ValueType{{Type: "samples", Unit: "count"}, cpu},
		PeriodType: cpu, Period: int64(period), DurationNanos: int64(window),
	}}
}

// add takes a stack with its innermost frame first.
func (c *converter) add(stack []frame, samples int64) {
	sample := &profile.Sample{Value: []int64{samples, samples * c.Period}}
	for _, f := range stack {
		if c.locations[f] == nil {
			id := uint64(len(c.locations) + 1)
			function := &profile.Function{ID: id, Name: f.name, Filename: f.file, StartLine: f.line}
			c.locations[f] = &profile.Location{ID: id, Line: []profile.Line{{Function: function, Line: f.line}}}
			c.Function, c.Location = append(c.Function, function), append(c.Location, c.locations[f])
		}
		sample.Location = append(sample.Location, c.locations[f])
	}
	c.Sample = append(c.Sample, sample)
}
