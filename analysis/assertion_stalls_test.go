package analysis

import (
	"testing"
	"time"

	"github.com/mcpquake/mcpquake/internal/base/hist"
	"github.com/mcpquake/mcpquake/results"
)

func TestAStallDoubtsOnlyTheAssertionsThatItCanExplain(t *testing.T) {
	// In 20 s, 900 calls take 60 ms, 90 are held up by a stall of 4 s, and 10 fail after the given time.
	arm := func(stalledMS float64, failedAfter time.Duration) results.Arm {
		latency, failed := hist.New(), hist.New()
		for n := range 1000 {
			switch {
			case n < 900:
				hist.Record(latency, 60*time.Millisecond)
			case n < 990:
				hist.Record(latency, 4*time.Second)
			default:
				hist.Record(failed, failedAfter)
			}
		}
		by := results.Causes{Server: 10}
		if stalledMS >= 4000 && failedAfter >= time.Second {
			by = results.Causes{Machine: 10}
		}
		return results.Arm{DurationMS: 20_000, Calls: results.Calls{Scheduled: 1000, OK: 990, Failed: 10, FailedBy: by}, ThroughputPerS: 49.5,
			Latency: results.LatencyOf(latency), Histograms: results.Histograms{Latency: hist.Encode(latency), Failed: hist.Encode(failed)},
			Faults: []results.Fault{{RecoveryMS: new(4200.0)}}, Generator: &results.Generator{StalledMS: stalledMS}}
	}
	frozen, brief, never := arm(4000, 4*time.Second), arm(300, 4*time.Second), arm(0, 4*time.Second)
	for _, c := range []struct {
		expr string
		arm  results.Arm
		want results.Verdict
	}{
		{"max<500ms", frozen, results.Inconclusive},
		{"max<500ms", brief, results.Fail},
		{"max<500ms", never, results.Fail},
		{"max<1ns", arm(20_000, time.Second), results.Fail},
		{"max<5s", frozen, results.Pass},
		{"p50<50ms", frozen, results.Fail},
		{"recovery<1s", frozen, results.Inconclusive},
		{"recovery<1s", brief, results.Fail},
		{"throughput>55", frozen, results.Inconclusive},
		{"throughput>100", frozen, results.Fail},
		{"errors<=0", frozen, results.Inconclusive},
		{"errors<=0", brief, results.Fail},
		{"errors<=0", arm(4000, time.Millisecond), results.Fail},
	} {
		a, err := ParseAssertion(c.expr)
		if err != nil {
			t.Fatal(err)
		}
		if got := a.Judge(c.arm); got.Verdict != c.want {
			t.Errorf("%s with %v ms of stalls is %s, %q; want %s", c.expr, c.arm.Generator.StalledMS, got.Verdict, got.Summary, c.want)
		}
	}
}

func TestLoadThatWentMissingFailsNoThroughput(t *testing.T) {
	for _, expr := range []string{"throughput>100", "pooled:throughput>100"} {
		for partial, want := range map[string]results.Verdict{"": results.Fail, "1 of 2 shards missing": results.Inconclusive} {
			result := results.Result{Partial: partial, Arms: []results.Arm{{Name: "pooled", ThroughputPerS: 60,
				Calls: results.Calls{Scheduled: 60, OK: 60}, Checks: []results.Check{{Name: assertionPrefix + expr}}}}}
			if Rejudge(&result); result.Arms[0].Checks[0].Verdict != want {
				t.Errorf("%q: got %+v, want %s", partial, result.Arms[0].Checks[0], want)
			}
		}
	}
}

func TestOurOwnLagIsNotHeldAgainstAServer(t *testing.T) {
	for _, c := range []struct {
		expr string
		lag  float64
		want results.Verdict
	}{
		{"p99<20ms", 15, results.Inconclusive},
		{"p99<5ms", 15, results.Fail},
		{"p99<24ms", 2, results.Fail},
		{"p50<1ms", 15, results.Fail},
		{"p99<30ms", 15, results.Pass},
		{"p99.9<30ms", 1, results.Inconclusive},
		{"p99.9<5ms", 1, results.Fail},
		{"max<30ms", 1, results.Inconclusive},
	} {
		a, err := ParseAssertion(c.expr)
		if err != nil {
			t.Fatal(err)
		}
		arm := results.Arm{Latency: results.Latency{P50: 3, P99: 25, P999: 60, Max: 150, Samples: 1000},
			Generator: &results.Generator{LagP50MS: 0.1, LagP99MS: c.lag, LagP999MS: 50, LagMaxMS: 140}}
		if got := a.Judge(arm); got.Verdict != c.want {
			t.Errorf("%s with a lag of %v ms is %s, %q; want %s", c.expr, c.lag, got.Verdict, got.Summary, c.want)
		}
	}
}
