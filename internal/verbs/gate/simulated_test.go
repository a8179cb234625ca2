package gate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpquake/mcpquake/analysis"
	"github.com/mcpquake/mcpquake/internal/base/hist"
	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/internal/engine/load"
	"github.com/mcpquake/mcpquake/internal/engine/run"
	"github.com/mcpquake/mcpquake/internal/engine/upstream"
	"github.com/mcpquake/mcpquake/loadgen"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

const ms = time.Millisecond

// model is a server on a machine of four cores.
type model struct {
	cpu, wait, start time.Duration
	// locked serves one call at a time, and spread uses every core for each call.
	locked, spread bool
	// hidden runs where its CPU cannot be read, and hangs lets every call time out.
	hidden, hangs bool
	// starved gets a quarter of one core.
	starved bool
	// last is the extra wait of the last of two operations.
	last time.Duration
	// luck is the extra CPU of every other start.
	luck time.Duration
	// perSlice is the driver's CPU for starting a slice.
	perSlice time.Duration
}

type simulation struct {
	pinned  atomic.Bool
	running atomic.Int64
	starts  [2]atomic.Int64
}

type simulated struct {
	model
	*simulation
	sc *scenario.Scenario
}

func (b simulated) Result() *results.Result                              { return load.NewResult(b.sc) }
func (b simulated) Arm(s load.Slice) results.Arm                         { return s.Arm(scenario.Pooled) }
func (b simulated) Crashes() []journal.Event                             { return nil }
func (b simulated) Call(string, any, any) error                          { return nil }
func (b simulated) Judge(results.Arm, load.Slice) (none analysis.Report) { return none }
func (b simulated) PIDs() []int                                          { return nil }
func (b simulated) Close() error                                         { b.running.Add(-1); return nil }

func (b simulated) Slice(_ context.Context, stages ...loadgen.Stage) (s load.Slice, _ error) {
	stage, cores := stages[0], time.Duration(4)
	if b.pinned.Load() {
		cores = 1
	}
	inFlight := time.Duration(max(stage.Concurrency, 1))
	latency := max(b.wait+b.cpu, b.cpu*inFlight/cores)
	switch {
	case b.starved:
		latency = 4 * b.cpu * inFlight
	case b.locked:
		latency = (b.wait + b.cpu) * inFlight
	case b.spread:
		latency = b.cpu * inFlight / cores
	}
	s.Scheduled, s.PeakInFlight = stage.Calls, int64(inFlight)
	s.Elapsed = latency * time.Duration(stage.Calls) / inFlight
	if stage.Rate > 0 {
		s.Scheduled, s.Elapsed = int64(stage.Rate*stage.Duration.Seconds()), stage.Duration
	}
	s.Latency = hist.New()
	if b.hangs {
		s.Scheduled, s.Failed, s.Elapsed = int64(inFlight), int64(inFlight), b.sc.Timeout
	} else {
		s.OK = s.Scheduled
		_ = s.Latency.RecordValues(int64(latency), s.OK)
	}
	for i, op := range b.sc.Mix {
		s.Operations = append(s.Operations, loadgen.Tally{Name: op.Tool, OK: 1})
		s.Operations[i].Latency.Record(latency + time.Duration(i)*b.last)
	}
	s.DriverCPU = b.perSlice
	s.Wall = s.Elapsed
	if !b.hidden {
		s.UpstreamCPU = b.cpu * time.Duration(s.Scheduled)
	}
	// What it takes to command a driver keeps the slices few.
	time.Sleep(s.Wall + 60*ms)
	return s, nil
}

func TestSimulatedGates(t *testing.T) {
	type sc = scenario.Scenario
	computes, waits := model{cpu: 2 * ms}, model{cpu: ms / 10, wait: 20 * ms}
	for name, c := range map[string]struct {
		base, head model
		sc         sc
		cannotPin  bool
		idleCores  int
		// want is the verdict, and the metrics that failed.
		want, says string
		starts     int64
	}{
		"equal":                                 {base: computes, head: computes, want: "pass", says: "shared one CPU at 1 in flight", starts: 4},
		"faster":                                {base: computes, head: model{cpu: ms}, want: "pass"},
		"more CPU":                              {base: waits, head: model{cpu: ms / 5, wait: 20*ms - ms/10}, want: "fail cpu", starts: 4},
		"a longer wait":                         {base: waits, head: model{cpu: ms / 10, wait: 24 * ms}, want: "fail p50 p99 throughput parallel-throughput", says: "at 8 in flight"},
		"a waiting server, and a costly driver": {base: model{cpu: ms / 2, wait: 20 * ms, perSlice: 6 * ms}, head: model{cpu: ms / 2, wait: 20 * ms}, want: "pass", says: "took turns at 3 in flight for p50"},
		"a lock":                                {base: computes, head: model{cpu: 2 * ms, locked: true}, want: "fail parallel-throughput"},
		"no core to spare":                      {base: model{cpu: ms, starved: true}, head: model{cpu: ms, starved: true, locked: true}, want: "pass", says: "would not have shown"},
		"no second core":                        {base: model{cpu: ms, locked: true}, head: computes, sc: sc{Gate: scenario.Gate{Margin: 1.5}}, want: "pass", says: "gave base only 1.0 cores"},
		"a single thread":                       {base: model{cpu: ms, locked: true}, head: model{cpu: ms, locked: true}, idleCores: 3, want: "pass", says: "no-worse-parallel-throughput pass"},
		"a serial call":                         {base: model{cpu: 8 * ms, spread: true}, head: model{cpu: 8 * ms}, want: "fail p50"},
		"one tool":                              {base: computes, head: model{cpu: 2 * ms, last: ms}, sc: sc{Mix: []scenario.Operation{{Tool: "a"}, {Tool: "b"}}}, want: "fail b.p50"},
		"a lucky start":                         {base: computes, head: model{cpu: 2 * ms, luck: ms / 4}, want: "inconclusive", says: "is not enough to judge"},
		"a hang":                                {base: computes, head: model{hangs: true}, sc: sc{Timeout: 10 * time.Second}, want: "fail errors"},
		"nothing succeeds":                      {base: model{hangs: true}, head: model{hangs: true}, sc: sc{Timeout: ms}, want: "inconclusive", says: "no successful call", starts: 1},
		"too short":                             {base: waits, head: waits, sc: sc{Duration: time.Second}, want: "inconclusive", says: "it needs about --duration"},
		"no pinning":                            {base: computes, head: computes, cannotPin: true, want: "pass", says: "could not be held to one CPU (refused)"},
		"in a container":                        {base: model{cpu: ms, hidden: true}, head: model{cpu: 2 * ms, hidden: true}, want: "fail p50 p99 throughput parallel-throughput", says: "its CPU is not compared"},
		"slow to start":                         {base: model{cpu: ms, start: 12 * time.Second}, head: computes, sc: sc{Gate: scenario.Gate{Margin: 1.5}}, want: "pass", says: "One lucky process", starts: 1},
		"an unlucky slow start":                 {base: model{cpu: 2 * ms, start: 6 * time.Second}, head: model{cpu: 2 * ms, luck: ms / 4}, want: "pass", says: "that of fresh ones", starts: 2},
		"slower, and slow to start":             {base: model{cpu: 2 * ms, start: 6 * time.Second}, head: model{cpu: 9 * ms / 4}, want: "fail p50 p99 throughput cpu parallel-throughput", starts: 2},
		"a given rate":                          {base: computes, head: model{cpu: 3 * ms}, sc: sc{Rate: 300}, want: "fail p50 p99 cpu", says: "took turns at 300 calls/s. Each"},
		"a given number":                        {base: computes, head: model{cpu: 2 * ms, locked: true}, sc: sc{Concurrency: 3}, want: "fail p50", says: "at 3 in flight each"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var sim simulation
				began := time.Now()
				m := machine{
					idle: func() time.Duration { return time.Since(began) * time.Duration(c.idleCores) },
					start: func(_ context.Context, sc *scenario.Scenario, _ upstream.Options) (build, error) {
						i := len(sc.Upstreams[0].Name)
						b := simulated{[]model{c.base, c.head}[i], &sim, sc}
						b.cpu += b.luck * time.Duration(sim.starts[i].Add(1)%2)
						sim.running.Add(1)
						time.Sleep(b.start)
						return b, nil
					},
					pin: func(int, ...int) (func() error, error) {
						if c.cannotPin {
							return nil, errors.New("refused")
						}
						sim.pinned.Store(true)
						return func() error { sim.pinned.Store(false); return nil }, nil
					},
				}
				c.sc.Upstreams, c.sc.Gate.Head.Name, c.sc.Gate.Margin = []scenario.Upstream{{}}, "h", cmp.Or(c.sc.Gate.Margin, 0.05)
				got, err := runOn(t.Context(), m, &c.sc, run.Options{})
				if err != nil {
					t.Fatal(err)
				}
				verdict := string(got.Verdict)
				for _, d := range got.Comparison.Metrics {
					if d.Verdict == results.Fail {
						verdict += " " + d.Metric
					}
				}
				said, starts := fmt.Sprint(got.Reason, got.Notes, got.Arms[1].Checks), sim.starts[1].Load()
				if verdict != c.want || !strings.Contains(said, c.says) || starts != cmp.Or(c.starts, starts) {
					t.Errorf("%s after %d starts, saying %s", verdict, starts, said)
				}
				if budget := cmp.Or(c.sc.Duration, defaultBudget); got.DurationMS > 1100*budget.Seconds()+200 || sim.running.Load() != 0 || sim.pinned.Load() {
					t.Errorf("after %v ms, %d builds are running", got.DurationMS, sim.running.Load())
				}
			})
		})
	}
}
