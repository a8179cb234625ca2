package capacity

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/shirou/gopsutil/v4/cpu"
	"go.uber.org/goleak"

	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/internal/engine/load"
	"github.com/mcpquake/mcpquake/internal/engine/run"
	"github.com/mcpquake/mcpquake/results"
)

func TestMain(m *testing.M) {
	run.Reexec()
	// The race detector otherwise waits a second at each child's exit.
	os.Setenv("GORACE", "atexit_sleep_ms=0")
	goleak.VerifyTestMain(m)
}

// fortyASecond is a server with 2 workers and 50 ms a call.
func fortyASecond(t *testing.T, budget time.Duration, slo ...string) *scenario.Scenario {
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	return &scenario.Scenario{
		Verb: "capacity", Arms: []string{scenario.Pooled}, Seed: 1, Duration: budget, Timeout: time.Minute, RecoverWithin: time.Minute,
		Capacity: scenario.Capacity{SLO: slo, PlanRate: 100, Headroom: 0.3},
		Upstreams: []scenario.Upstream{{Name: "server", Transport: scenario.Stdio, Protocol: "auto",
			Command: []string{self, "__serve", "--transport", "stdio", "--workers", "2", "--delay", "50ms"}}},
	}
}

// The answer of so short a search depends on the machine, so only its bounds are tested.
func TestARealServerIsSearchedAndKilled(t *testing.T) {
	t.Parallel()
	sc := fortyASecond(t, 6*time.Second, "p50<1m")
	sc.Faults = []scenario.Fault{{Kind: "kill"}}
	got, err := Run(t.Context(), sc, run.Options{})
	if err != nil {
		t.Fatal(err)
	}
	c := got.Capacity
	if c.Confirmed && c.MaxRatePerS > 46 || c.Confirmed != (got.Arms[0].Checks[0].Verdict == results.Pass) {
		t.Fatalf("%s: %+v", got.Verdict, c)
	}
	if c.MaxRatePerS > 0 && (c.Confirmed != (c.Plan != nil) || c.Confirmed && c.Plan.Instances < 3 || c.RecoveryMS == nil) {
		t.Errorf("%+v, with the plan %+v", c, c.Plan)
	}
}

func TestASessionOnStdioCostsAProcess(t *testing.T) {
	t.Parallel()
	s := &search{sc: fortyASecond(t, 0), arm: scenario.Pooled, generators: thisMachine, idle: load.Slice{UpstreamRSS: 5 << 20}}
	if err := s.priceSessions(t.Context()); err != nil || s.answer.BytesPerSession == nil || *s.answer.BytesPerSession != 5<<20 {
		t.Errorf("%+v, %v", s.answer, err)
	}
}

func TestObjective(t *testing.T) {
	arm := func(ok, failed int64, p99 float64) results.Arm {
		return results.Arm{Calls: results.Calls{OK: ok, Failed: failed}, Latency: results.Latency{P99: p99, Samples: ok},
			Operations: []results.Operation{{Name: "rare", Calls: results.Calls{OK: 3}, Latency: results.Latency{P99: 2 * p99, Samples: 3}}}}
	}
	for _, c := range []struct {
		slo  string
		arm  results.Arm
		want string
	}{
		{"p99<100ms throughput>5000 recovery<1s", arm(1000, 0, 50), ""},
		{"p99<100ms", arm(5, 0, 50), ""},
		{"p99<100ms", arm(5, 0, 150), "slowest call"},
		{"p99<100ms", arm(1000, 0, 150), "p99 is 150 ms"},
		{"p99<100ms", arm(950, 50, 50), "errors"},
		{"rare.errors<10%", arm(950, 50, 50), "errors"},
		{"rare.p99<90ms", arm(1000, 0, 50), "slowest call breaks rare.p99"},
		{"per-call:p99<10ms pooled:p99<100ms", arm(1000, 0, 50), ""},
		{"p99<100ms errors<10%", arm(950, 50, 50), ""},
	} {
		o, err := parseObjective(strings.Fields(c.slo), scenario.Pooled)
		if got, _ := o.broken(c.arm); err != nil || !strings.Contains(got, c.want) || (got == "") != (c.want == "") {
			t.Errorf("%s on %+v: %q, %v", c.slo, c.arm.Calls, got, err)
		}
	}
}

func TestALowerBoundCannotFailThroughput(t *testing.T) {
	o, _ := parseObjective([]string{"throughput>5000"}, scenario.Pooled)
	arm := results.Arm{Calls: results.Calls{Scheduled: 9, OK: 9}, ThroughputPerS: 4000}
	if sure, unsure := o.judge(arm, nil, false)[0], o.judge(arm, nil, true)[0]; sure.Verdict != results.Fail || unsure.Verdict != results.Inconclusive {
		t.Errorf("%+v, and %+v", sure, unsure)
	}
}

func TestAFullMachineIsBlamedOnlyWhenCPUWasNeeded(t *testing.T) {
	before, full, half := []cpu.TimesStat{{}}, []cpu.TimesStat{{User: 19, Idle: 1}}, []cpu.TimesStat{{User: 10, Idle: 10}}
	working, waiting := load.Slice{Wall: time.Second, UpstreamCPU: time.Second / 2}, load.Slice{Wall: time.Second, UpstreamCPU: time.Second / 20}
	if !strings.Contains(crowded(working, before, full), "95% busy") || crowded(working, before, half) != "" || crowded(waiting, before, full) != "" {
		t.Error("the wrong trials were put down to the machine")
	}
	waiting.Stalled = time.Second / 2
	if crowded(waiting, before, full) == "" {
		t.Error("a trial that was kept from running was put down to the server")
	}
}
