package trend

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/mcpquake/mcpquake/results"
)

// alone is a tool that the soak called 10 times a second, and that adds so many megabytes with n calls.
func alone(tool string, calls int64, added func(n float64) float64) results.Apart {
	a := results.Apart{Part: results.PartOperation, Name: tool, Tool: tool, SoakedPerS: 10}
	for n := int64(0); n <= calls; n += 50 {
		a.Readings = append(a.Readings, results.Held{N: n, Bytes: int64((90 + added(float64(n))) * megabyte)})
	}
	return a
}

func TestPartsRunApartTellALeakFromWarmUp(t *testing.T) {
	warms := alone("list", 3000, func(n float64) float64 { return min(n/15, 80) })
	flat := alone("list", 3000, func(float64) float64 { return 0 })
	leaks := alone("search", 3000, func(n float64) float64 { return n / 10 })
	cutShort := alone("search", 600, func(n float64) float64 { return n / 10 })
	later := alone("get", 30_000, func(n float64) float64 { return n / 150 })
	later.Agents = 2000
	piles := leaks
	piles.SoakedPerS *= 100
	resting := func(each int64) results.Apart {
		return results.Apart{Part: results.PartRest, Readings: []results.Held{{AtMS: 2000, Bytes: 90e6}, {AtMS: 4000, Bytes: 90e6 + 2*each}, {AtMS: 6000, Bytes: 90e6 + 4*each}}}
	}
	type parts = []results.Apart
	for name, c := range map[string]struct {
		// perS is the megabytes that the soak added each second.
		perS  float64
		apart parts
		want  results.Verdict
		words string
		tools []string
	}{
		"a leak":                         {1, parts{warms, leaks}, results.Fail, "each call of search leaves 100 kB", []string{"search"}},
		"a leak, and a step after it":    {1, parts{leaks, later}, results.Fail, "search", []string{"search"}},
		"warm-up":                        {1, parts{warms, resting(0)}, results.Pass, "was warm-up", nil},
		"more than any part warms up by": {1, parts{flat, resting(0)}, results.Inconclusive, "run longer", nil},
		"a timer":                        {1, parts{warms, resting(1e6)}, results.Inconclusive, "with no call at all, it adds 1.0 MB a second", nil},
		"too little time":                {1, parts{warms, cutShort}, results.Inconclusive, "search leaves 100 kB so far", nil},
		"a part that failed":             {1, parts{warms, {Part: results.PartOperation, Name: "pay"}}, results.Inconclusive, "run longer", nil},
		"faults may be why":              {1, parts{warms, {Part: results.PartOther, Name: "the faults"}}, results.Inconclusive, "run longer", nil},
		"held only for a while":          {0, parts{warms, leaks}, results.Pass, "steady", nil},
		"a pile-up is no warm-up":        {1, parts{flat, piles}, results.Inconclusive, "run longer", nil},
		"a failure that no part repeats": {9, parts{warms, resting(0)}, results.Fail, "no part of the load does that alone", nil},
	} {
		series := sampled(rand.New(rand.NewPCG(1, 0)), 60, 1e9, func(t float64) float64 { return 90 + c.perS*t })
		for i := range series[0].Samples {
			series[0].Samples[i].Descriptors = 0
		}
		if got := Memory(series, c.apart...); got.Verdict != c.want || !strings.Contains(got.Summary, c.words) || !slices.Equal(got.Tools, c.tools) {
			t.Errorf("%s: %+v", name, got)
		}
		if Grew(series) != (c.perS > 0) {
			t.Errorf("%s: it grew: %v", name, Grew(series))
		}
	}
}
