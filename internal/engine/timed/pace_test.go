package timed

import (
	"slices"
	"testing"
	"time"

	"github.com/mcpquake/mcpquake/loadgen"
)

func TestEachArmIsPacedToGiveAP99(t *testing.T) {
	const length = 2 * time.Second
	for story, c := range map[string]struct {
		throughputs []float64
		want        []loadgen.Stage
	}{
		"one rate serves both":     {[]float64{9000, 1000}, []loadgen.Stage{{Rate: 400, Duration: length}, {Rate: 400, Duration: length}}},
		"the slow one goes on":     {[]float64{9000, 25}, []loadgen.Stage{{Rate: 280, Duration: length}, {Rate: 10, Duration: 11 * time.Second}}},
		"it could never get there": {[]float64{9000, 5}, []loadgen.Stage{{Rate: 280, Duration: length}, {Rate: 2, Duration: length}}},
	} {
		if got := paces(c.throughputs, length, patience); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", story, got, c.want)
		}
	}
}
