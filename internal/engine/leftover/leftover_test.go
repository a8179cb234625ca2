package leftover

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpquake/mcpquake/analysis/leak"
	"github.com/mcpquake/mcpquake/targets"
)

// server keeps so many bytes for each call, and refuses them after the last.
func server(each, last int64) Measurement {
	var calls atomic.Int64
	return Measurement{For: time.Hour,
		Do:   Each(func(int) bool { return calls.Add(1) <= last }),
		Read: func() (targets.Usage, error) { return targets.Usage{RSS: 60e6 + each*min(calls.Load(), last)}, nil }}
}

func TestAMeasurementEndsOnceItCanTell(t *testing.T) {
	for each, want := range map[int64]leak.Shape{0: leak.Level, 12_000: leak.Leaks, 1 << 20: leak.Leaks, 8 << 20: leak.Leaks} {
		var kept leak.Leftover
		synctest.Test(t, func(t *testing.T) { kept = leak.Kept(server(each, 1e6).Take(t.Context())) })
		if kept.Shape() != want || kept.N > 20_000 || kept.N*each > mostBytes+AtOnce*each {
			t.Errorf("%d bytes each: shape %d after %d calls", each, kept.Shape(), kept.N)
		}
	}
}

func TestAMeasurementKeepsToItsBounds(t *testing.T) {
	bounded := server(0, 1e6)
	bounded.Most = 333
	if n := leak.Kept(bounded.Take(t.Context())).N; n != 333 {
		t.Errorf("made %d of at most 333", n)
	}
	if n := leak.Kept(server(0, 101).Take(t.Context())).N; n != 101 {
		t.Errorf("counted %d, of which 101 succeeded", n)
	}
}

func TestATimerIsToldFromTheCalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		m := Measurement{For: time.Hour,
			Do: Each(func(int) bool { time.Sleep(10 * time.Millisecond); return true }),
			Read: func() (targets.Usage, error) {
				return targets.Usage{RSS: 60e6 + 5000*time.Since(began).Milliseconds()}, nil
			}}
		if _, words := leak.Kept(m.Take(t.Context())).Judge("call"); words != "it grows with time: left alone, it adds 5.0 MB a second" {
			t.Error(words)
		}
	})
}

func TestOnlyALeakThatIsHalfShownGetsTheLongestTime(t *testing.T) {
	// At 400 calls a second, the usual 8 s show 128 MB of the larger leak, and 38 MB of the smaller.
	for each, want := range map[int64]leak.Shape{12_000: leak.Unsure, 40_000: leak.Leaks} {
		synctest.Test(t, func(t *testing.T) {
			var calls atomic.Int64
			m := Measurement{For: time.Second, Longer: 8 * time.Second, Longest: time.Hour,
				Do:   Each(func(int) bool { time.Sleep(10 * time.Millisecond); calls.Add(1); return true }),
				Read: func() (targets.Usage, error) { return targets.Usage{RSS: 60e6 + each*calls.Load()}, nil }}
			if kept := leak.Kept(m.Take(t.Context())); kept.Shape() != want || kept.N > 5000 {
				t.Errorf("%d bytes each: shape %d after %d calls", each, kept.Shape(), kept.N)
			}
		})
	}
}
