package gate

import (
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mcpquake/mcpquake/internal/base/hist"
	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/results"
)

// savedRuns gives each run a start of its own.
var savedRuns atomic.Int64

func saved(n int, latency time.Duration) (runs []*results.Result) {
	for i := range n {
		h := hist.New()
		each := latency + latency*time.Duration(i)/500
		_ = h.RecordValues(int64(each), 5000)
		runs = append(runs, &results.Result{
			Verb: "run", Started: time.Unix(savedRuns.Add(1), 0),
			Workload: results.Workload{Upstream: latency.String(), Transport: "http", Protocol: "2025-11-25", Users: 1},
			Arms: []results.Arm{{
				Name: scenario.Pooled, Calling: "echo {}", Load: results.Load{Concurrency: 1},
				Calls: results.Calls{Scheduled: 5000, OK: 5000}, ThroughputPerS: 1 / each.Seconds(),
				Latency: results.LatencyOf(h), Histograms: results.Histograms{Latency: hist.Encode(h)},
			}},
		})
	}
	return runs
}

func TestCompare(t *testing.T) {
	changed := func(change func(*results.Result)) []*results.Result {
		runs := saved(4, ms)
		change(runs[2])
		return runs
	}
	one, base := saved(1, 2*ms)[0], saved(5, ms)
	crashed := saved(5, ms)
	crashed[0].Partial = "the server ended unasked"
	for name, c := range map[string]struct {
		head    []*results.Result
		verdict results.Verdict // none for a refusal
		says    string
	}{
		"same":      {saved(4, ms), results.Pass, ""},
		"faster":    {saved(4, ms/2), results.Pass, ""},
		"slower":    {saved(5, 2*ms), results.Fail, "1.00 ms to 2.01 ms"},
		"too few":   {saved(1, 2*ms), results.Inconclusive, "needs 4 runs on each side"},
		"copies":    {[]*results.Result{one, one, one, one}, results.Inconclusive, "count once"},
		"partial":   {changed(func(r *results.Result) { r.Partial = "interrupted" }), results.Inconclusive, "left out"},
		"crashed":   {crashed, results.Inconclusive, "ended unasked"},
		"itself":    {base, results.Inconclusive, ""},
		"machine":   {changed(func(r *results.Result) { r.Machine.CPUs = 64 }), results.Pass, "machines differ"},
		"transport": {changed(func(r *results.Result) { r.Workload.Transport = "stdio" }), "", "transport (http against stdio)"},
		"rate":      {changed(func(r *results.Result) { r.Arms[0].Load.RatePerS = 50 }), "", "rate (not given against 50)"},
		"tool":      {changed(func(r *results.Result) { r.Arms[0].Calling = "wait {}" }), "", "echo {} against wait {}"},
		"arms":      {changed(func(r *results.Result) { r.Arms[0].Name = scenario.Chaos }), "", "pooled against chaos"},
		"verb":      {changed(func(r *results.Result) { r.Verb = "capacity" }), "", "result of capacity"},
	} {
		got, err := Compare(&scenario.Scenario{Gate: scenario.Gate{Margin: 0.05}}, base, c.head)
		var verdict results.Verdict
		var said string
		if err != nil {
			said = err.Error()
		} else {
			verdict, said = got.Verdict, strings.Join(got.Notes, "\n")+got.Arms[1].Checks[0].Summary
		}
		if verdict != c.verdict || !strings.Contains(said, c.says) {
			t.Errorf("%s: %q, saying %q; want %q, saying %q", name, verdict, said, c.verdict, c.says)
		}
	}
}
