package gate

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/results"
)

// nights saves runs with 1% of noise, in folders whose names run against their order. alter may change each.
func nights(t *testing.T, n int, alter func(night int, r *results.Result)) string {
	dir, random := t.TempDir(), rand.New(rand.NewPCG(3, 0))
	for night := range n {
		r := &results.Result{Verb: "run", Verdict: results.Pass, Started: time.Unix(int64(night)*86400, 0), Arms: []results.Arm{{
			Name: "pooled", Calls: results.Calls{Scheduled: 500, OK: 500}, ThroughputPerS: 50, Load: results.Load{RatePerS: 50},
			Latency: results.Latency{P50: 20 + 0.2*random.NormFloat64(), Samples: 500},
		}}}
		alter(night, r)
		folder, err := results.Create(filepath.Join(dir, fmt.Sprint("n", 99-night)))
		if err == nil {
			err = folder.Checkpoint(r)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func trendOf(t *testing.T, dir string) (*results.Result, string) {
	r, err := Trend(&scenario.Scenario{Gate: scenario.Gate{Margin: 0.05}}, []string{dir})
	if err != nil {
		t.Fatal(err)
	}
	r.Decide()
	var page strings.Builder
	if err := results.Render(&page, r, "html"); err != nil {
		t.Fatal(err)
	}
	return r, page.String()
}

func TestTrendNamesTheRun(t *testing.T) {
	for name, c := range map[string]struct {
		from, to int
		factor   float64
		want     results.Verdict
		runs     string
	}{
		"equal":         {0, 0, 1, results.Pass, ""},
		"slower":        {18, 30, 1.1, results.Warn, "n81"},
		"faster":        {18, 30, 0.9, results.Pass, "n81"},
		"mended since":  {10, 20, 1.1, results.Pass, "n89n79"},
		"one bad night": {12, 13, 3, results.Pass, ""},
	} {
		r, page := trendOf(t, nights(t, 30, func(night int, r *results.Result) {
			if night >= c.from && night < c.to {
				r.Arms[0].Latency.P50 *= c.factor
			}
		}))
		runs := ""
		for _, f := range r.OverTime.Series[0].Figures {
			for _, shift := range f.Changes {
				runs += filepath.Base(shift.Run)
			}
		}
		if check := r.Arms[0].Checks[0]; check.Verdict != c.want || runs != c.runs || r.Verdict != results.Pass || !strings.Contains(page, "<svg") {
			t.Errorf("%s: %s, with changes at %q: %+v", name, r.Verdict, runs, check)
		}
	}
}

func TestTrendSetsApartWhatCannotBeCompared(t *testing.T) {
	dir := nights(t, 8, func(night int, r *results.Result) {
		switch night {
		case 0:
			r.Partial = "interrupted"
		case 1:
			r.Machine.CPUs = 64
		case 2:
			r.Arms[0].Load.RatePerS = 500
		}
	})
	if err := os.WriteFile(filepath.Join(dir, "n96", "result.json"), []byte(`{"format"`), 0o600); err != nil {
		t.Fatal(err)
	}
	r, page := trendOf(t, dir)
	for _, words := range []string{"not whole: interrupted", "another machine", "another rate (500 against 50)", "is truncated", "too few runs"} {
		if !strings.Contains(page, words) {
			t.Errorf("the page does not say %q", words)
		}
	}
	if len(r.OverTime.Series[0].Runs) != 4 || r.Verdict != results.Inconclusive {
		t.Errorf("got %s: %+v", r.Verdict, r.OverTime)
	}
	if _, err := Trend(&scenario.Scenario{}, []string{t.TempDir()}); err == nil {
		t.Error("an empty folder was accepted")
	}
}

func TestTrendFollowsOnlyACapacityThatWasConfirmed(t *testing.T) {
	r, _ := trendOf(t, nights(t, 4, func(night int, r *results.Result) {
		r.Verb, r.Capacity = "capacity", &results.Capacity{Arm: "pooled", MaxRatePerS: 100, Confirmed: night > 0}
	}))
	if len(r.OverTime.Series[0].Runs) != 3 || len(r.OverTime.SetApart) != 1 {
		t.Errorf("%+v", r.OverTime)
	}
}

func TestTrendWarnsIfItLeavesOutTheLatestRun(t *testing.T) {
	for odd, want := range map[int]bool{2: false, 3: true} {
		r, _ := trendOf(t, nights(t, 4, func(night int, r *results.Result) {
			if night == odd {
				r.Machine.CPUs = 64
			}
		}))
		last := r.Arms[0].Checks[len(r.Arms[0].Checks)-1]
		if warns := last.Name == "latest-run" && last.Verdict == results.Warn; warns != want {
			t.Errorf("with night %d on another machine: %+v", odd, last)
		}
	}
}
