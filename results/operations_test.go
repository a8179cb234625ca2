package results

import (
	"strings"
	"testing"
	"time"

	"github.com/mcpquake/mcpquake/internal/base/hist"
)

func timesOf(n int, d time.Duration) string {
	h := hist.New()
	for range n {
		hist.Record(h, d)
	}
	return hist.Encode(h)
}

// shopRun has n journeys, each of one get_order that takes d.
func shopRun(t *testing.T, n int, d time.Duration) *Result {
	t.Helper()
	op := Operation{Name: "get_order", Calls: Calls{Scheduled: int64(n), OK: int64(n)}}
	op.Histograms.Latency, op.Histograms.FirstProgress = timesOf(n, d), timesOf(n, d/2)
	arm := Arm{Name: "pooled", Calls: op.Calls, Journeys: &Journeys{PeakAgents: 7}}
	if arm.AddOperation(op) != nil || arm.Journeys.Add(Journey{Name: "buyer", Started: int64(n), Completed: int64(n), Histogram: timesOf(n, time.Second)}) != nil {
		t.Fatal("a sound histogram was refused")
	}
	return &Result{Verb: "run", Arms: []Arm{arm}}
}

func TestOperationsMergeExactly(t *testing.T) {
	quick, slow := shopRun(t, 990, time.Millisecond), shopRun(t, 10, 80*time.Millisecond)
	merged, err := mergeArm("pooled", []part{{Result: quick, name: "a"}, {Result: slow, name: "b"}})
	if err != nil {
		t.Fatal(err)
	}
	op, j := merged.Operations[0], merged.Journeys
	if op.Calls.OK != 1000 || int(op.Latency.P99) != 1 || int(op.Latency.P999) != 80 || int(op.FirstProgress.Max) != 40 ||
		j.Completed != 1000 || j.PeakAgents != 14 || j.ByName[0].Duration.Samples != 1000 {
		t.Errorf("got %+v and %+v", op, j)
	}
	slow.Arms[0].Operations[0].Histograms.Latency = ""
	if _, err := mergeArm("pooled", []part{{Result: quick}, {Result: slow}}); err == nil {
		t.Error("percentiles were merged without their histogram")
	}
}

func TestEveryReportHasTheOperations(t *testing.T) {
	for _, format := range []string{"screen", "html", "markdown", "junit", "csv", "json"} {
		got := strings.ReplaceAll(view(t, shopRun(t, 10, 80*time.Millisecond), format), `\`, "")
		if !strings.Contains(got, "get_order") || !strings.Contains(got, "80.0") || !strings.Contains(got, "buyer") {
			t.Errorf("%s lacks the operation, its latency or the journey:\n%s", format, got)
		}
	}
}

func TestARunWhoseJourneysAllFailIsNoPass(t *testing.T) {
	r := shopRun(t, 10, time.Millisecond)
	if r.Decide(); r.Verdict != Pass {
		t.Fatalf("a sound run is %s: %s", r.Verdict, r.Reason)
	}
	r.Arms[0].Journeys.Completed, r.Arms[0].Journeys.Failed = 0, 10
	if r.Decide(); r.Verdict != Inconclusive {
		t.Errorf("it is %s, on its handshakes alone", r.Verdict)
	}
}
