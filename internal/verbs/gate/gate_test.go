package gate

import (
	"errors"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/internal/engine/run"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/targets"
)

func TestMain(m *testing.M) {
	run.Reexec()
	// The race detector otherwise waits a second at each child's exit.
	os.Setenv("GORACE", "atexit_sleep_ms=0")
	goleak.VerifyTestMain(m)
}

// between gates two built-in servers that take these times for a call.
func between(t *testing.T, base, head string) *scenario.Scenario {
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	server := func(delay string) scenario.Upstream {
		return scenario.Upstream{Name: "server", Transport: scenario.Stdio, Protocol: "auto",
			Command: []string{self, "__serve", "--transport", "stdio", "--delay", delay}}
	}
	return &scenario.Scenario{
		Verb: "gate", Arms: []string{scenario.Pooled}, Seed: 1, Timeout: time.Minute, Duration: 3 * time.Minute, Warmup: new(time.Duration(0)),
		Upstreams: []scenario.Upstream{server(base)}, Gate: scenario.Gate{Head: server(head), Margin: 0.05},
	}
}

// The verdict of so short a gate depends on the machine, so only what it did is tested.
func TestRealBuildsAreStartedAgainAndPinned(t *testing.T) {
	t.Parallel()
	sc := between(t, "0s", "0s")
	sc.Mix = []scenario.Operation{{Tool: "echo", Weight: 1}, {Tool: "bytes", Weight: 1, Args: []byte(`{"n":9}`)}}
	g := &gate{sc: sc, machine: thisMachine, random: rand.New(rand.NewPCG(1, 0)), sides: newSides(sc),
		deadline: time.Now().Add(time.Hour), budget: time.Hour, span: 200 * time.Millisecond}
	defer func() { _ = g.stop() }()
	var drivers []int
	for range 2 {
		round, err := g.round(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		drivers = append(drivers, g.sides[0].PIDs()[0])
		if pinned := len(round.Shared) > 0; pinned != (runtime.GOOS == "linux") {
			t.Errorf("shared a CPU: %v (%v)", pinned, g.unpinned)
		}
		for _, pair := range round.Shared {
			if pair[0].CPU <= 0 || pair[1].CPU <= 0 || len(pair[1].Operations) != 2 || pair[1].Latency.TotalCount() == 0 {
				t.Errorf("got %+v", pair)
			}
		}
	}
	if len(g.sides[0].shapes) == 0 || len(g.sides[1].shapes) == 0 {
		t.Error("no reply was kept")
	}
	if drivers[0] == drivers[1] || targets.Alive(drivers[0]) {
		t.Errorf("the drivers were %v", drivers)
	}
}

func TestBuildsThatFailAlikeAreBookedAndWarnedOf(t *testing.T) {
	t.Parallel()
	sc := between(t, "0s", "0s")
	sc.Duration, sc.Mix = 2*time.Second, []scenario.Operation{{Tool: "fail", Weight: 1, Args: []byte("{}")}}
	got, err := Run(t.Context(), sc, run.Options{})
	if err != nil {
		t.Fatal(err)
	}
	head := got.Arms[1]
	warned := slices.ContainsFunc(head.Checks, func(c results.Check) bool { return c.Name == "server-answers" && c.Verdict == results.Warn })
	if !warned || head.Calls.FailedBy.Server != head.Calls.Failed || head.Calls.Failed == 0 {
		t.Errorf("head has %+v, and %+v", head.Calls, head.Checks)
	}
}

func TestGateNamesTheSideThatCannotRun(t *testing.T) {
	t.Parallel()
	if got, err := Run(t.Context(), between(t, "0s", "soon"), run.Options{}); got != nil || err == nil || !strings.HasPrefix(err.Error(), "head: ") {
		t.Errorf("got %v, %v", got, err)
	}
	sc := between(t, "0s", "0s")
	sc.Mix = []scenario.Operation{{Tool: "absent", Weight: 1}}
	_, err := Run(t.Context(), sc, run.Options{})
	if _, ok := errors.AsType[*scenario.UsageError](err); !ok {
		t.Errorf("an unknown tool gave %v", err)
	}
}
