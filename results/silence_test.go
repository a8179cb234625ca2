package results

import (
	"strings"
	"testing"
)

func TestAStretchInWhichNothingWasServedIsPointedOut(t *testing.T) {
	// Nothing is served from second 4 to second 7.
	arm := func(waiting int64, p50 float64, faults ...Fault) Arm {
		a := Arm{Name: "pooled", DurationMS: 10_000, Calls: Calls{OK: 700}, Latency: Latency{P50: p50}, Faults: faults}
		for at := 0.0; at < 10_000; at += 1000 {
			p := Point{AtMS: at, ForMS: 1000, OK: 100}
			if at >= 4000 && at < 7000 {
				p.OK, p.InFlight = 0, waiting
			}
			a.Timeline = append(a.Timeline, p)
		}
		return a
	}
	for name, c := range map[string]struct {
		arm  Arm
		want string
	}{
		"a freeze":            {arm(5, 2), "pooled: nothing was served for 3.00 s, from 4.00 s into the arm."},
		"a rest":              {arm(0, 2), ""},
		"calls that are long": {arm(5, 3000), ""},
		"a fault":             {arm(5, 2, Fault{AtMS: 3900, ForMS: 2000}), ""},
	} {
		if got := strings.Join((&Result{Arms: []Arm{c.arm}}).remarks(), ""); got != c.want {
			t.Errorf("%s: %q", name, got)
		}
	}
}
