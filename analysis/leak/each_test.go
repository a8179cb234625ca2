package leak

import (
	"strings"
	"testing"

	"gonum.org/v1/gonum/interp"

	"github.com/mcpquake/mcpquake/results"
)

// measured reads as a measurement does, up to most or until the readings are settled.
func measured(most int64, holds func(n int64) Held) Leftover {
	var readings []Held
	for n := int64(0); n <= most && !Kept(readings).Settled(); n += max(4, n/32) {
		h := holds(n)
		h.N = n
		readings = append(readings, h)
	}
	return Kept(readings)
}

func keeps(start, each int64) func(int64) Held {
	return func(n int64) Held { return Held{Bytes: start + each*n, Descriptors: 9} }
}

// through joins points of calls and megabytes.
func through(t *testing.T, calls, megabytes []float64) func(int64) Held {
	var line interp.PiecewiseLinear
	if err := line.Fit(calls, megabytes); err != nil {
		t.Fatal(err)
	}
	return func(n int64) Held { return Held{Bytes: int64(line.Predict(float64(n)) * megabyte)} }
}

func TestWhatEachLeaves(t *testing.T) {
	for name, c := range map[string]struct {
		most  int64
		holds func(int64) Held
		want  results.Verdict
		words string
	}{
		"nothing":              {9000, keeps(50e6, 0), results.Pass, "0 B a call of search"},
		"1 MiB":                {500, keeps(50e6, 1<<20), results.Fail, "each call of search leaves 1.0 MB"},
		"10 MB":                {75, keeps(90e6, 10e6), results.Fail, "10 MB"},
		"12 kB, in Go":         {6000, keeps(14e6, 12_000), results.Warn, "12 kB"},
		"12 kB, cut short":     {1000, keeps(90e6, 12_000), results.Skipped, "calls of search took 12 kB each"},
		"60 kB, beside 2 GB":   {6000, keeps(2e9, 60_000), results.Skipped, "60 kB each"},
		"too few":              {100, keeps(50e6, 0), results.Skipped, "only 100 calls"},
		"a cache that fills":   {30_000, func(n int64) Held { return Held{Bytes: 60e6 + 60_000*min(n, 2000)} }, results.Pass, "a call"},
		"a descriptor":         {300, func(n int64) Held { return Held{Bytes: 50e6, Descriptors: 9 + n} }, results.Fail, "leaves a descriptor open"},
		"a descriptor in 20":   {9000, func(n int64) Held { return Held{Bytes: 50e6, Descriptors: 9 + n/20} }, results.Fail, "of a descriptor open"},
		"a pool of 100":        {9000, func(n int64) Held { return Held{Bytes: 50e6, Descriptors: 9 + min(n, 100)} }, results.Pass, "0 B"},
		"two children of each": {300, func(n int64) Held { return Held{Bytes: 50e6, Children: 2 * n} }, results.Fail, "2 child processes running"},
	} {
		if got, words := measured(c.most, c.holds).Judge("call of search"); got != c.want || !strings.Contains(words, c.words) {
			t.Errorf("%s: %s (%s), want %s (%s)", name, got, words, c.want, c.words)
		}
	}
}

// The curves are the RSS of sound servers on the TypeScript SDK.
func TestWarmUpIsNoLeakWhereverItIsCutOff(t *testing.T) {
	for name, holds := range map[string]func(int64) Held{
		"Node 26, calls":    through(t, []float64{0, 1300, 2400, 5500, 9600, 10_000, 16_000}, []float64{91, 172, 173, 218, 220, 227, 231}),
		"Node 26, sessions": through(t, []float64{0, 430, 720, 1300, 2300, 6000}, []float64{91, 167, 173, 216, 216, 222}),
		"Node 20, stdio":    through(t, []float64{0, 2400, 11_000, 11_500, 16_000, 20_000}, []float64{74, 100, 125, 108, 108, 119}),
	} {
		for most := int64(40); most < 20_000; most += most / 4 {
			if l := measured(most, holds); l.Shape() == Leaks {
				t.Errorf("%s leaks after %d: %s", name, most, l.Evidence())
			}
		}
		if got, words := measured(20_000, holds).Judge("call"); got != results.Pass {
			t.Errorf("%s: %s (%s)", name, got, words)
		}
	}
}

func TestSocketsThatCloseInTheEndAreNoLeak(t *testing.T) {
	readings := []Held{{Descriptors: 9}, {N: 100, Descriptors: 109}, {N: 200, Descriptors: 209}, {N: 300, Descriptors: 309}}
	if got := Kept(readings).Shape(); got != Leaks {
		t.Errorf("while they are open: shape %d", got)
	}
	if got := Kept(append(readings, Held{N: 300, Descriptors: 12})).Descriptors.Shape; got != Level {
		t.Errorf("once they have closed: shape %d", got)
	}
}

func TestWhatGrowsWithTimeIsNotPutDownToCalls(t *testing.T) {
	// A call takes 10 ms, and leaves a descriptor or meets a timer that opens 100 a second.
	for idle, want := range map[int64]string{0: "each call leaves a descriptor open", 100: "it grows with time: left alone, it adds 100 descriptors a second"} {
		var readings []Held
		for n := int64(0); n <= 300; n += 10 {
			readings = append(readings, Held{N: n, AtMS: 10 * n, Bytes: 50e6, Descriptors: 9 + n})
		}
		for second := range int64(3) {
			readings = append(readings, Held{N: 300, AtMS: 3000 + 1000*second, Bytes: 50e6, Descriptors: 309 + idle*second})
		}
		if verdict, words := Kept(readings).Judge("call"); verdict != results.Fail || words != want {
			t.Errorf("%s: %s", verdict, words)
		}
	}
}
