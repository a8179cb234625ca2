package loadgen

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/mcpquake/mcpquake/internal/base/hist"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const ms = time.Millisecond

type callerFunc func(context.Context, int64) error

func (f callerFunc) Call(ctx context.Context, n int64) error { return f(ctx, n) }

func wait(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func taking(d time.Duration) callerFunc {
	return func(ctx context.Context, _ int64) error { return wait(ctx, d) }
}

// simulate runs on a fake clock. It builds the caller and options in the bubble, where their channels must be made.
func simulate(t *testing.T, build func() (Caller, Options)) (totals Totals) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		caller, options := build()
		totals = Run(t.Context(), caller, options)
	})
	if totals.Scheduled != totals.OK+totals.Failed+totals.Cancelled+totals.Shed {
		t.Errorf("the calls do not add up: %+v", totals)
	}
	return totals
}

func stages(s ...Stage) Options { return Options{Stages: s, Timeout: time.Minute} }

func closeAfter(d time.Duration) <-chan struct{} {
	c := make(chan struct{})
	time.AfterFunc(d, func() { close(c) })
	return c
}

func TestSchedules(t *testing.T) {
	for name, c := range map[string]struct {
		stages          []Stage
		hold, stop      time.Duration
		scheduled, peak int64
	}{
		"even":          {stages: []Stage{{Rate: 600, Duration: 10 * time.Second}}, scheduled: 6000, peak: 6},
		"fraction":      {stages: []Stage{{Rate: 0.1, Duration: 30 * time.Second}}, scheduled: 3, peak: 1},
		"tiny rate":     {stages: []Stage{{Rate: 1e-300, Duration: time.Second}}, scheduled: 1, peak: 1},
		"open by calls": {stages: []Stage{{Rate: 50, Calls: 7}}, scheduled: 7, peak: 1},
		"closed":        {stages: []Stage{{Concurrency: 4, Duration: 90 * ms}}, scheduled: 40, peak: 4},
		"closed, calls": {stages: []Stage{{Concurrency: 4, Calls: 10}}, scheduled: 10, peak: 4},
		"closed ramp":   {stages: []Stage{{Concurrency: 4, Duration: 5 * ms}, {Concurrency: 6, Duration: 3 * ms}}, scheduled: 6, peak: 6},
		"rest":          {stages: []Stage{{Rate: 10, Duration: time.Second}, {Duration: time.Second}, {Rate: 20, Duration: time.Second}}, scheduled: 30, peak: 1},
		"held open":     {stages: []Stage{{Rate: 10, Duration: time.Second}}, hold: 1950 * ms, scheduled: 20, peak: 1},
		"held closed":   {stages: []Stage{{Concurrency: 1, Duration: 9 * ms}}, hold: 85 * ms, scheduled: 10, peak: 1},
		"early release": {stages: []Stage{{Rate: 10, Duration: time.Second}}, hold: ms, scheduled: 10, peak: 1},
		"stopped open":  {stages: []Stage{{Rate: 10}, {Rate: 10}}, stop: 405 * ms, scheduled: 5, peak: 1},
		"stopped loop":  {stages: []Stage{{Concurrency: 2}}, stop: 20 * ms, scheduled: 6, peak: 2},
	} {
		t.Run(name, func(t *testing.T) {
			got := simulate(t, func() (Caller, Options) {
				o := stages(c.stages...)
				if c.hold > 0 {
					o.Hold = closeAfter(c.hold)
				}
				if c.stop > 0 {
					o.Stop = closeAfter(c.stop)
				}
				return taking(9 * ms), o
			})
			if got.Scheduled != c.scheduled || got.OK != c.scheduled || got.PeakInFlight != c.peak {
				t.Errorf("scheduled %d, ok %d, peak %d; want %d calls and a peak of %d", got.Scheduled, got.OK, got.PeakInFlight, c.scheduled, c.peak)
			}
		})
	}
}

func sendTimes(t *testing.T, o Options) []time.Duration {
	var mu sync.Mutex
	var times []time.Duration
	simulate(t, func() (Caller, Options) {
		start := time.Now()
		return callerFunc(func(_ context.Context, n int64) error {
			mu.Lock()
			defer mu.Unlock()
			for int64(len(times)) <= n-o.First {
				times = append(times, -1)
			}
			times[n-o.First] = time.Since(start)
			return nil
		}), o
	})
	return times
}

func TestPhaseAndFirst(t *testing.T) {
	got := sendTimes(t, Options{Stages: []Stage{{Rate: 10, Duration: 300 * ms}}, Pacer: Even(0.25), First: 70})
	if want := []time.Duration{25 * ms, 125 * ms, 225 * ms}; !slices.Equal(got, want) {
		t.Errorf("sent at %v, want %v", got, want)
	}
}

func TestPoissonIsSeededAndExponential(t *testing.T) {
	seeded := func(seed int64) Options {
		return Options{Stages: []Stage{{Rate: 100, Duration: 20 * time.Second}}, Pacer: Poisson(seed)}
	}
	times := sendTimes(t, seeded(1))
	if !slices.Equal(times, sendTimes(t, seeded(1))) {
		t.Error("one seed gave two schedules")
	}
	if slices.Equal(times, sendTimes(t, seeded(2))) {
		t.Error("two seeds gave one schedule")
	}
	long := 0
	for i := 1; i < len(times); i++ {
		if times[i]-times[i-1] > 10*ms {
			long++
		}
	}
	if share := float64(long) / float64(len(times)); math.Abs(float64(len(times))-2000) > 150 || math.Abs(share-1/math.E) > 0.04 {
		t.Errorf("%d calls, and %.2f of the gaps above the mean", len(times), share)
	}
}

func TestFreezeShowsInLatencyAndNotInThroughput(t *testing.T) {
	got := simulate(t, func() (Caller, Options) {
		start := time.Now()
		return callerFunc(func(ctx context.Context, _ int64) error {
			if at := time.Since(start); at > time.Second && at < 3*time.Second {
				return wait(ctx, 3*time.Second-at)
			}
			return nil
		}), stages(Stage{Rate: 200, Duration: 5 * time.Second})
	})
	if p90 := hist.Millis(got.Latency, 90); p90 < 1400 || p90 > 1600 || got.Elapsed != 5*time.Second {
		t.Errorf("p90 %v ms over %v, want 1,500 ms over 5 s", p90, got.Elapsed)
	}
}

func TestThroughputIsFair(t *testing.T) {
	queue := func() Caller {
		worker := make(chan struct{}, 1)
		return callerFunc(func(ctx context.Context, _ int64) error {
			worker <- struct{}{}
			defer func() { <-worker }()
			return wait(ctx, 20*ms)
		})
	}
	slow := func() Caller { return taking(500 * ms) }
	straggler := func() Caller {
		return callerFunc(func(ctx context.Context, n int64) error {
			if n == 150 {
				return wait(ctx, 20*time.Second)
			}
			return wait(ctx, ms)
		})
	}
	for name, c := range map[string]struct {
		caller func() Caller
		stage  Stage
		want   float64
	}{
		"overloaded":  {queue, Stage{Rate: 200, Duration: 2 * time.Second}, 50},
		"slow calls":  {slow, Stage{Rate: 100, Duration: 2 * time.Second}, 100},
		"straggler":   {straggler, Stage{Rate: 100, Duration: 2 * time.Second}, 100},
		"deep closed": {slow, Stage{Concurrency: 2000, Duration: 1200 * ms}, 4000},
	} {
		got := simulate(t, func() (Caller, Options) { return c.caller(), stages(c.stage) })
		if rate := float64(got.OK) / got.Elapsed.Seconds(); math.Abs(rate/c.want-1) > 0.02 {
			t.Errorf("%s: %.1f calls/s, want %v", name, rate, c.want)
		}
	}
}

func TestCallsOverTheCapAreShed(t *testing.T) {
	got := simulate(t, func() (Caller, Options) {
		return taking(2 * time.Second), stages(Stage{Rate: 100, Concurrency: 10, Duration: time.Second})
	})
	if got.OK != 10 || got.Shed != 90 || got.PeakInFlight != 10 {
		t.Errorf("got %+v", got)
	}
}

func TestEachCallHasItsOwnTimeout(t *testing.T) {
	got := simulate(t, func() (Caller, Options) {
		return callerFunc(func(ctx context.Context, n int64) error {
			if deadline, ok := ctx.Deadline(); !ok || time.Until(deadline) != time.Second {
				t.Errorf("call %d has %v left", n, time.Until(deadline))
			}
			child, cancel := context.WithCancel(ctx)
			defer cancel()
			if n%3 != 2 {
				return wait(child, 900*ms)
			}
			hooked := make(chan struct{})
			context.AfterFunc(ctx, func() { close(hooked) })
			<-hooked
			<-child.Done()
			return errors.Join(ctx.Err(), context.Cause(child))
		}), Options{Stages: []Stage{{Concurrency: 1, Calls: 9}}, Timeout: time.Second}
	})
	want := errors.Join(context.DeadlineExceeded, context.DeadlineExceeded).Error()
	if got.OK != 6 || got.Errors[want] != 3 || got.Latency.TotalCount() != 6 || got.FailedLatency.TotalCount() != 3 {
		t.Errorf("got %+v", got)
	}
}

func TestCancelledCallsAreNoFailures(t *testing.T) {
	for _, timeout := range []time.Duration{0, time.Hour} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithCancel(t.Context())
			time.AfterFunc(950*ms, cancel)
			start := time.Now()
			got := Run(ctx, callerFunc(func(ctx context.Context, n int64) error {
				if n == 0 {
					return fmt.Errorf("by a fault: %w", ErrCancelled)
				}
				return wait(ctx, time.Minute)
			}), Options{Stages: []Stage{{Rate: 10, Duration: time.Minute}}, Timeout: timeout})
			if got.Scheduled != 10 || got.Cancelled != 10 || time.Since(start) != 950*ms {
				t.Errorf("got %+v after %v", got, time.Since(start))
			}
		})
	}
}

func TestDeadServerCausesNoSpin(t *testing.T) {
	got := simulate(t, func() (Caller, Options) {
		return callerFunc(func(context.Context, int64) error { return errors.New("refused") }),
			stages(Stage{Concurrency: 1, Duration: 10 * time.Second})
	})
	// Seven pauses double from 1 ms to 64 ms, and the rest take 100 ms.
	if got.Failed != 7+99 {
		t.Errorf("%d attempts", got.Failed)
	}
}

func TestIntervalsAddUp(t *testing.T) {
	var sum Interval
	var count, samples int64
	got := simulate(t, func() (Caller, Options) {
		o := stages(Stage{Rate: 1000, Concurrency: 20, Duration: 2500 * ms})
		o.Every = time.Second
		o.OnInterval = func(i Interval) {
			if i.At != sum.Length {
				t.Errorf("an interval begins at %v, after one that ended at %v", i.At, sum.Length)
			}
			count++
			samples += i.Latency.TotalCount()
			sum = Interval{Length: sum.Length + i.Length, Scheduled: sum.Scheduled + i.Scheduled, OK: sum.OK + i.OK, Shed: sum.Shed + i.Shed, InFlight: i.InFlight}
		}
		return taking(30 * ms), o
	})
	if count != 3 || samples != got.OK || sum.OK != got.OK || sum.Shed != got.Shed || sum.Scheduled != 2500 || sum.InFlight != 0 {
		t.Errorf("%d intervals with %d samples add up to %+v; totals %+v", count, samples, sum, got)
	}
}

func TestErrorsAreGrouped(t *testing.T) {
	for text, want := range map[string]string{
		"read tcp 127.0.0.1:51234->127.0.0.1:80: reset":        "read tcp 127.0.0.1:*->127.0.0.1:*: reset",
		"dial tcp [::1]:443: refused":                          "dial tcp [::1]:*: refused",
		"session 550e8400-e29b-41d4-a716-446655440000 is gone": "session * is gone",
		"no reply to request 7 (mqabcdefgh-17x)":               "no reply to request * (*)",
		`HTTP 503: {"id":12,"code":-32603}`:                    `HTTP 503: {"id":*,"code":-32603}`,
		"http2: 2025-11-25 is not supported":                   "http2: 2025-11-25 is not supported",
	} {
		if got := group(text); got != want {
			t.Errorf("group(%q) = %q, want %q", text, got, want)
		}
	}
	got := simulate(t, func() (Caller, Options) {
		return callerFunc(func(_ context.Context, n int64) error { return fmt.Errorf("kind %d %1000s", n, "") }),
			stages(Stage{Rate: 100, Calls: 200})
	})
	if len(got.Errors) != maxErrorKinds+1 || got.Errors[otherErrors] != 200-maxErrorKinds {
		t.Errorf("%d kinds, %d others", len(got.Errors), got.Errors[otherErrors])
	}
	for text := range got.Errors {
		if len(text) > maxErrorBytes+len("…") {
			t.Fatalf("an error of %d bytes was kept", len(text))
		}
	}
}

func TestEveryCallIsMadeOnceOnARealClock(t *testing.T) {
	var sum atomic.Int64
	got := Run(t.Context(), callerFunc(func(_ context.Context, n int64) error { sum.Add(n); return nil }),
		Options{Stages: []Stage{{Concurrency: 16, Calls: 6000}, {Rate: 40_000, Duration: 100 * ms}}, First: 1, Timeout: time.Microsecond})
	// No stall can shed any, as the open loop has fewer calls in all than swampedCalls.
	if got.OK != 10_000 || sum.Load() != 10_000*10_001/2 || got.Lag.TotalCount() != 4000 {
		t.Errorf("got %+v", got)
	}
}

var nothing = callerFunc(func(context.Context, int64) error { return nil })

func TestNoAllocationPerCall(t *testing.T) {
	const calls = 20_000
	for _, stage := range []Stage{{Concurrency: 4, Calls: calls}, {Rate: 1e5, Concurrency: 8, Calls: calls}} {
		if n := testing.AllocsPerRun(1, func() { Run(t.Context(), nothing, stages(stage)) }); n > calls/20 {
			t.Errorf("%+v allocated %v times", stage, n)
		}
	}
}

func BenchmarkClosedLoop(b *testing.B) {
	b.ReportAllocs()
	Run(b.Context(), nothing, stages(Stage{Concurrency: 64, Calls: int64(b.N)}))
}

func BenchmarkScheduleLag(b *testing.B) {
	lag := Run(b.Context(), nothing, stages(Stage{Rate: 10_000, Calls: int64(b.N)})).Lag
	b.ReportMetric(hist.Millis(lag, 50), "p50-ms")
	b.ReportMetric(hist.Millis(lag, 99), "p99-ms")
}
