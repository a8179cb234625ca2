package results

import (
	"bytes"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/mcpquake/mcpquake/internal/base/hist"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// armOf makes an arm from latencies.
func armOf(name string, latencies []time.Duration) Arm {
	h := hist.New()
	for _, d := range latencies {
		hist.Record(h, d)
	}
	n := int64(len(latencies))
	return Arm{Name: name, Calling: `echo {"message":"{{id}}"}`, DurationMS: 5000, Calls: Calls{Scheduled: n, OK: n},
		ThroughputPerS: float64(n) / 5, Latency: LatencyOf(h), Histograms: Histograms{Latency: hist.Encode(h)}}
}

func logNormal(rng *rand.Rand, n int, median time.Duration, spread float64) []time.Duration {
	latencies := make([]time.Duration, n)
	for i := range latencies {
		latencies[i] = time.Duration(float64(median) * math.Exp(spread*rng.NormFloat64()))
	}
	return latencies
}

// typicalRun is like the default run, and passes.
func typicalRun() *Result {
	rng := rand.New(rand.NewPCG(1, 2))
	pooled := armOf("pooled", logNormal(rng, 2000, 320*time.Microsecond, 0.35))
	perCall := armOf("per-call", logNormal(rng, 900, 1600*time.Microsecond, 0.45))
	pooled.ThroughputPerS, perCall.ThroughputPerS = 18400, 2300
	for _, arm := range []*Arm{&pooled, &perCall} {
		arm.LatencyBasis, arm.ThroughputBasis = "at 400 calls/s", "at saturation, 32 in flight"
	}
	chaos := armOf("chaos", logNormal(rng, 9000, 400*time.Millisecond, 0.3))
	chaos.Load, chaos.PeakInFlight = Load{Concurrency: 2048}, 2048
	chaos.Calls = Calls{Scheduled: 11300, OK: 9000, Failed: 2100, Cancelled: 200}
	chaos.Wire = &Wire{Initializes: 16, Connections: 6150, Processes: 3}
	chaos.Errors = []ErrorCount{{"connection refused", 100}, {"connection reset by peer", 2000}}
	chaos.Faults = []Fault{
		{Kind: "kill", AtMS: 2100, ForMS: 300, RecoveryMS: new(48.0), Detail: "pid 41 died with 2,048 calls in flight"},
		{Kind: "rotate-token", AtMS: 4000, RecoveryMS: new(1.2), Detail: "4 users have new tokens"},
		{Kind: "cancel", AtMS: 4400, ForMS: 500, RecoveryMS: new(0.4), Detail: "200 calls were cancelled"},
	}
	chaos.Checks = []Check{
		{Name: "one-initialize-per-restart", Verdict: Pass, Summary: "3 restarts, 3 initializes, 1,840 calls raced for them", Rule: "A key shakes hands once for each restart."},
		{Name: "recovers", Verdict: Pass, Summary: "3 faults, the slowest recovery in 48.0 ms"},
		{Name: "fresh-catalogue", Verdict: Skipped, Summary: "no upgrade was scheduled"},
		{Name: "no-memory-growth", Verdict: Skipped, Summary: "only a soak judges trends"},
		{Name: "no-latency-drift", Verdict: Skipped, Summary: "only a soak judges trends"},
	}
	chaos.Resources = []Series{{Who: "driver"}, {Who: "upstream"}}
	for i := range int64(30) {
		p := Point{AtMS: float64(i) * 250, ForMS: 250, OK: 300 + rng.Int64N(40), P50MS: 390 + 20*rng.Float64(), P99MS: 700 + 200*rng.Float64()}
		switch i {
		case 8:
			p = Point{AtMS: p.AtMS, ForMS: 250, Failed: 2100}
		case 0, 9, 16:
			p.Handshakes = 4
		}
		chaos.Timeline = append(chaos.Timeline, p)
		for who := range chaos.Resources {
			series := &chaos.Resources[who]
			series.Samples = append(series.Samples, Sample{AtMS: p.AtMS, Lifetime: who * int(min(i/9, 1)),
				RSSBytes: 40e6*int64(who+1) + i*3e5, Descriptors: 2060 + rng.Int64N(90), Threads: 8})
		}
	}
	r := &Result{Format: Format, Seed: 7, Verb: "run", Version: "v1.0.0", Repeat: "mcpquake run --seed 7", DurationMS: 21400,
		Started: time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC), Machine: Machine{OS: "linux", Arch: "amd64", CPUs: 2},
		Workload: Workload{Upstream: "built-in server", Server: "reference 1.0", Transport: "http", Protocol: "2025-11-25", Users: 4},
		Arms:     []Arm{pooled, perCall, chaos}}
	r.Decide()
	return r
}

// fullRun has every optional part, and fails.
func fullRun() *Result {
	r := typicalRun()
	chaos := r.arm("chaos")
	chaos.Generator = &Generator{CPUMicrosPerCall: 31, PeakRSSBytes: 80e6, LagP99MS: 4, Limit: "the generator ran 4 ms late"}
	chaos.Faults = append(chaos.Faults, Fault{Kind: "flap", AtMS: 6000, Missed: true, Detail: "no handshake came"})
	chaos.Checks = append(chaos.Checks,
		Check{Name: "no-stale-token", Verdict: Fail, Summary: "12 calls carried a token that had been rotated",
			Rule: "No call that began after a rotation carries the old token.", Evidence: []string{"4.000 s  user 2 rotated", "4.002 s  call 811 sent with the old token"}},
		Check{Name: "bounded-retries", Verdict: Inconclusive, Summary: "the outage was too short"})
	r.Notes = []string{"the server answers a stale session with 400, where the spec says 404"}
	r.Comparison = &Comparison{Margin: 0.05, Confidence: 0.95, BaseSamples: 20, HeadSamples: 20, Metrics: []Difference{
		{Metric: "p50", Unit: "ms", Base: 1.2, Head: 1.5, Change: 0.25, Low: new(0.2), High: new(0.3), Verdict: Fail},
		{Metric: "throughput", Unit: "calls/s", Base: 11000, Head: 10900, Change: -0.009, Verdict: Inconclusive},
	}}
	r.Capacity = &Capacity{Arm: "pooled", SLO: "p99<100ms", MaxRatePerS: 190, FailsAtPerS: 205, Confirmed: true, KneePerS: 170, LimitedBy: "upstream",
		CPUMicrosPerCall: new(140.0), BytesPerSession: new(21e3), RecoveryMS: new(80.0),
		Plan: &Plan{RatePerS: 1000, Headroom: 0.3, Instances: 9, Assumptions: []string{"load spreads evenly", "one instance may be lost"}},
		Curve: []Step{
			{RatePerS: 50, ThroughputPerS: 50, P50MS: 21, P99MS: 23, Held: true},
			{RatePerS: 100, ThroughputPerS: 100, P50MS: 21, P99MS: 25, Held: true},
			{RatePerS: 400, ThroughputPerS: 198, P50MS: 900, P99MS: 2000, ErrorShare: 0.02},
			{RatePerS: 170, ThroughputPerS: 170, P50MS: 23, P99MS: 41, Held: true},
			{RatePerS: 205, ThroughputPerS: 197, P50MS: 80, P99MS: 210},
			{RatePerS: 190, ThroughputPerS: 190, P50MS: 27, P99MS: 78, Held: true}},
		Others: []Capacity{{Arm: "per-call", SLO: "p99<100ms", MaxRatePerS: 95, LimitedBy: "generator"}}}
	r.Decide()
	return r
}

// view renders a format, or the "screen".
func view(t testing.TB, r *Result, format string) string {
	t.Helper()
	var out bytes.Buffer
	var err error
	if format == "screen" {
		err = Screen(&out, r, false)
	} else {
		err = Render(&out, r, format)
	}
	if err != nil {
		t.Fatalf("%s: %v", format, err)
	}
	return out.String()
}
