package gate

import (
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/internal/engine/run"
	"github.com/mcpquake/mcpquake/results"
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
		Verb: "gate", Arms: []string{scenario.Pooled}, Seed: 1, Timeout: time.Minute, Duration: 3 * time.Minute, Warmup: new(100 * time.Millisecond),
		Upstreams: []scenario.Upstream{server(base)}, Gate: scenario.Gate{Head: server(head), Margin: 0.05},
	}
}

func TestGateIsOneSided(t *testing.T) {
	for _, c := range []struct {
		base, head string
		want       results.Verdict
	}{{"0s", "500ms", results.Fail}, {"500ms", "0s", results.Pass}} {
		t.Run(string(c.want), func(t *testing.T) {
			t.Parallel()
			sc := between(t, c.base, c.head)
			// An open loop costs both sides the same CPU, so a busy machine cannot close the gap.
			sc.Rate = 400
			got, err := Run(t.Context(), sc, run.Options{})
			if err != nil {
				t.Fatal(err)
			}
			// The gate stops at the first metric that is certain, which need not be p50.
			if slower := got.Comparison.Metrics[0].Change > 0; got.Verdict != c.want || slower != (c.want == results.Fail) || got.Comparison.HeadSamples > 100 {
				t.Errorf("%s (%s) after %d pairs: %+v", got.Verdict, got.Reason, got.Comparison.HeadSamples, got.Arms[1].Checks)
			}
		})
	}
}

func TestGateWithoutEvidenceDoesNotPass(t *testing.T) {
	t.Parallel()
	short, failing := between(t, "0s", "0s"), between(t, "0s", "0s")
	short.Duration = 300 * time.Millisecond
	failing.Mix = []scenario.Operation{{Tool: "fail", Weight: 1}}
	for _, sc := range []*scenario.Scenario{short, failing} {
		got, err := Run(t.Context(), sc, run.Options{})
		if err != nil {
			t.Fatal(err)
		}
		if got.Verdict != results.Inconclusive || got.Comparison.HeadSamples > hopelessAfter {
			t.Errorf("%s after %d pairs", got.Verdict, got.Comparison.HeadSamples)
		}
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
