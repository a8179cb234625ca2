package analysis

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mcpquake/mcpquake/internal/base/hist"
	"github.com/mcpquake/mcpquake/results"
)

// rampArm has one successful call for each millisecond from 1 to n.
func rampArm(n int64) results.Arm {
	h := hist.New()
	for i := range n {
		hist.Record(h, time.Duration(i+1)*time.Millisecond)
	}
	return results.Arm{
		Calls:          results.Calls{Scheduled: n, OK: n},
		ThroughputPerS: float64(n),
		Latency: results.Latency{
			P50: hist.Millis(h, 50), P90: hist.Millis(h, 90), P99: hist.Millis(h, 99),
			P999: hist.Millis(h, 99.9), Max: hist.Millis(h, 100), Samples: n,
		},
		Histograms: results.Histograms{Latency: hist.Encode(h)},
	}
}

func TestAssertionVerdicts(t *testing.T) {
	full, thin := rampArm(1000), rampArm(20)
	shedding := rampArm(980)
	shedding.Calls = results.Calls{Scheduled: 1500, OK: 980, Failed: 5, Shed: 15, Cancelled: 500}
	quick, slow := 20.0, 700.0
	recovered := results.Arm{Faults: []results.Fault{{RecoveryMS: &slow}, {RecoveryMS: &quick}, {Missed: true}}}
	const pass, fail, unsure = results.Pass, results.Fail, results.Inconclusive
	for _, c := range []struct {
		expr string
		arm  results.Arm
		want results.Verdict
	}{
		{"p50<510ms", full, pass}, {"p50<490ms", full, fail}, {" P99 <= 1 S ", full, pass},
		{"p95<0.96s", full, pass}, {"p95<940000us", full, fail}, {"p999<995ms", full, fail},
		{"p99.9>995ms", full, pass}, {"max<1s", full, fail}, {"p9999<1m", full, unsure},
		{"p99<1s", thin, unsure}, {"p99<2ms", thin, fail}, {"max<1s", results.Arm{}, unsure},
		{"errors<1%", full, pass}, {"errors<=0", full, pass}, {"errors<1%", thin, unsure},
		{"errors<2%", shedding, fail}, {"errors<=2%", shedding, pass}, {"errors<1%", results.Arm{}, unsure},
		{"throughput>1000", full, fail}, {"throughput >= 1000/s", full, pass}, {"throughput<5", results.Arm{}, unsure},
		{"recovery<1s", recovered, pass}, {"recovery<500ms", recovered, fail}, {"recovery<1s", full, unsure},
		{"recovery<1h", results.Arm{Faults: []results.Fault{{Kind: "kill"}}}, fail},
	} {
		a, err := ParseAssertion(c.expr)
		if err != nil {
			t.Fatal(err)
		}
		if got := a.Judge(c.arm); got.Verdict != c.want {
			t.Errorf("%s: %s (%s), want %s", c.expr, got.Verdict, got.Summary, c.want)
		}
	}
}

func TestAssertionsOnOneOperation(t *testing.T) {
	arm := rampArm(1100)
	for name, part := range map[string]results.Arm{"getOrder": rampArm(100), "orders://{{a.b}}": rampArm(1000)} {
		op := results.Operation{Name: name, Calls: part.Calls, Latency: part.Latency}
		op.Histograms.Latency = part.Histograms.Latency
		arm.Operations = append(arm.Operations, op)
	}
	arm.Journeys = &results.Journeys{ByName: []results.Journey{{Name: "buyer", Started: 20, Completed: 9, Failed: 1, CutShort: 10}}}
	for expr, want := range map[string]results.Verdict{
		"getOrder.p99<101ms": results.Pass, "p99<101ms": results.Fail, "Chaos: getOrder.P95 < 90ms": results.Fail,
		"orders://{{a.b}}.p99.9>990ms": results.Pass, "getOrder.throughput<=100": results.Pass, "getOrder.throughput>100": results.Fail,
		"getorder.errors<=0": results.Inconclusive, "buyer.errors<10%": results.Fail, "buyer.errors<=10%": results.Pass,
	} {
		a, err := ParseAssertion(expr)
		if got := a.Judge(arm); err != nil || got.Verdict != want {
			t.Errorf("%s: %s (%s), want %s; %v", expr, got.Verdict, got.Summary, want, err)
		}
	}
}

func TestWhichArmAnAssertionJudges(t *testing.T) {
	for _, c := range []struct{ expr, arms, want string }{
		{"errors<=0", "pooled per-call chaos", "pooled"}, {"errors<=0", "per-call chaos", "per-call chaos"},
		{"recovery<1s", "pooled chaos", "chaos"}, {"chaos:errors<=0", "pooled chaos per-call-chaos", "chaos"},
		{"per-call-chaos:a.max<1s", "per-call per-call-chaos", "per-call-chaos"},
	} {
		a, _ := ParseAssertion(c.expr)
		arms := strings.Fields(c.arms)
		if got := slices.DeleteFunc(slices.Clone(arms), func(arm string) bool { return !a.About(arm, arms) }); strings.Join(got, " ") != c.want {
			t.Errorf("%s among %s judges %s", c.expr, c.arms, got)
		}
	}
	pooled := rampArm(100)
	pooled.Name = "pooled"
	result := &results.Result{Arms: []results.Arm{pooled, {Name: "chaos", Faults: []results.Fault{{Kind: "kill"}}}}}
	a, _ := ParseAssertion("errors<=0")
	if got := a.JudgeIn(result, pooled); got.Verdict != results.Pass || !strings.HasPrefix(got.Summary, "in pooled, ") || !strings.Contains(got.Summary, "'chaos:errors<=0'") {
		t.Errorf("got %+v", got)
	}
	pooled.Calls.Shed, pooled.Generator = 50, &results.Generator{Late: 50}
	if got := a.JudgeIn(result, pooled); got.Verdict != results.Inconclusive {
		t.Errorf("the generator's own shedding gave %+v", got)
	}
}

func TestAssertionErrorsNameTheCause(t *testing.T) {
	for expr, want := range map[string]string{
		"": "such as p99<50ms", "p99": "one of <", "p99=5ms": "one of <", "p99<-5ms": "a bound",
		"p99<50": "unit", "p99<5%": "unit", "errors<1": "percentage", "errors<101%": "percentage",
		"errors<0%": "use <=", "p101<1s": "unknown metric", "p0<1s": "unknown metric", "mean<1s": "unknown metric",
		"throughput>5ms": "calls a second", "throughput>1,000": "plain number",
		"chao:errors<=0": "unknown arm", "a.recovery<1s": "whole arm", "a.mean<1s": "unknown metric",
	} {
		if _, err := ParseAssertion(expr); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want an error with %q", expr, err, want)
		}
	}
}

func TestRejudgeTouchesOnlyAssertions(t *testing.T) {
	arm := rampArm(1000)
	arm.Checks = []results.Check{{Name: "recovers", Verdict: results.Pass}, {Name: "assert p99<5ms", Verdict: results.Pass}}
	result := results.Result{Arms: []results.Arm{arm}}
	Rejudge(&result)
	if got := result.Arms[0].Checks; got[0].Verdict != results.Pass || got[1].Verdict != results.Fail {
		t.Errorf("got %+v", got)
	}
}

func FuzzParseAssertion(f *testing.F) {
	for _, seed := range []string{"p99<50ms", "P99.9 <= 1.5 s", "errors<1%", "throughput>1000/s", "recovery<1m30s", "max>.5µs", "p<", "chaos:a.b.p99.9<1s", "\xff"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, expr string) {
		a, err := ParseAssertion(expr)
		if err != nil {
			return
		}
		if again, err := ParseAssertion(a.String()); err != nil || again != a {
			t.Errorf("%q became %q, which reads as %+v, %v", expr, a, again, err)
		}
		if got := a.Judge(results.Arm{}); got.Verdict != results.Inconclusive {
			t.Errorf("%q is %s on an empty arm", expr, got.Verdict)
		}
	})
}
