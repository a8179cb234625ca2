package targets

import (
	"fmt"
	"slices"
	"testing"
	"testing/fstest"
	"time"
)

func TestOnlyOtherWorkStarvesAProcess(t *testing.T) {
	const ms = time.Millisecond
	starving := []turns{{10 * ms, 240 * ms}, {ms, 30 * ms}}
	for story, c := range map[string]struct {
		runnable int
		// The server is started through a wrapper, and its twin is not.
		server, twin []turns
		want         time.Duration
	}{
		"kept from running":                {30, starving, []turns{{}}, 240 * ms},
		"with a fifth of a CPU":            {10, []turns{{50 * ms, 200 * ms}}, nil, 200 * ms},
		"blocked":                          {30, []turns{{}}, nil, 0},
		"spinning, with a fair share":      {6, []turns{{80 * ms, 170 * ms}}, nil, 0},
		"its threads crowd each other out": {50, slices.Repeat([]turns{{10 * ms, 240 * ms}}, 50), nil, 0},
		"its twin crowds it out":           {50, starving, slices.Repeat([]turns{{10 * ms, 240 * ms}}, 49), 0},
		"it yields on a quiet machine":     {3, starving, nil, 0},
	} {
		proc := fstest.MapFS{
			"loadavg":           {Data: fmt.Appendf(nil, "1.50 1.00 0.50 %d/300 999\n", c.runnable)},
			"1/task/1/children": {Data: []byte("2 4 ")},
			"2/task/2/children": {Data: []byte("3 ")},
		}
		s := Starvation{proc: proc, parent: "1", cpus: 2}
		// The first reading holds all of each thread's past, which is no news.
		for reading, want := range []time.Duration{0, c.want, c.want} {
			n := time.Duration(reading + 7)
			for pid, threads := range map[int][]turns{1: {{250 * ms, 0}}, 3: c.server, 4: c.twin} {
				for i, thread := range threads {
					proc[fmt.Sprintf("%d/task/%d/schedstat", pid, pid+i)] = &fstest.MapFile{Data: fmt.Appendf(nil, "%d %d 9\n", n*thread.ran, n*thread.waited)}
				}
			}
			if got := s.Since(); got != want {
				t.Errorf("%s, reading %d: starved for %v, want %v", story, reading, got, want)
			}
		}
	}
}
