package progress

import (
	"regexp"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type output struct {
	mu   sync.Mutex
	text strings.Builder
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

var busy = Status{Elapsed: 4 * time.Second, RatePerS: 18400, P99MS: 812, InFlight: 2048, Failed: 2100, Faults: 3}

func TestPlainLinesGrowRarer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out output
		d := New(&out, false)
		bar := d.Begin("chaos", 12*time.Second)
		linesIn := func(length, every time.Duration) int {
			before := strings.Count(out.String(), "\n")
			for range length / every {
				time.Sleep(every)
				bar.Update(busy)
			}
			return strings.Count(out.String(), "\n") - before
		}
		first := linesIn(10*time.Second, 100*time.Millisecond)
		linesIn(2*time.Hour, time.Minute)
		if later := linesIn(time.Hour, time.Second); first != 5 || later != 6 {
			t.Errorf("%d lines in the first 10 s and %d in the third hour, want 5 and 6", first, later)
		}
		want := "chaos: starting\nchaos: 4s/12s  18,400/s  p99 812 ms  3 faults  2,100 failed  2,048 in flight\n"
		if !strings.HasPrefix(out.String(), want) {
			t.Errorf("got %.200s", out.String())
		}
	})
}

func TestBarsFit80ColumnsAndKeepNotes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out output
		d := New(&out, true)
		for _, label := range []string{"chaos", "pooled and per-call, at saturation"} {
			bar := d.Begin(label, 12*time.Second)
			bar.Update(busy)
			time.Sleep(time.Second)
			d.Note("note on \x1b[31m" + label)
			bar.Done()
		}
		d.Close()
		shown := regexp.MustCompile("\x1b\\[[0-9]*[AJ]").ReplaceAllString(out.String(), "")
		for _, want := range []string{`chaos ━+╸·+ 4s/12s  18,400/s  p99 812 ms  3 faults`, `pooled and .* ━*╸·+ .*p99 812 ms  3 faults`, `note on \\x1b\[31mchaos\n`, `saturation\n`} {
			if !regexp.MustCompile(want).MatchString(shown) {
				t.Errorf("%s is missing from\n%s", want, shown)
			}
		}
		for line := range strings.SplitSeq(shown, "\n") {
			if utf8.RuneCountInString(line) >= 80 {
				t.Errorf("too wide: %s", line)
			}
		}
	})
}

// The race detector and goleak judge this, with the count of notes.
func TestAnyOrderOfCallsFromAnyGoroutine(t *testing.T) {
	var live, plain output
	for _, d := range []*Display{nil, New(&live, true), New(&plain, false)} {
		var users sync.WaitGroup
		for i := range 8 {
			users.Go(func() {
				bar := d.Begin("arm", 0)
				bar.Update(Status{Fraction: 2})
				d.Note("a note")
				if i%2 == 0 {
					bar.Done()
				} else if i == 5 {
					d.Close()
				}
				bar.Update(busy)
			})
		}
		users.Wait()
		d.Close()
		d.Begin("late", 0).Done()
	}
	if l, p := strings.Count(live.String(), "a note"), strings.Count(plain.String(), "a note"); l != 8 || p != 8 {
		t.Fatalf("%d and %d of 8 notes were shown", l, p)
	}
}

func TestShedCallsAreNotCalledFailed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out output
		bar := New(&out, false).Begin("pooled", 12*time.Second)
		time.Sleep(4 * time.Second)
		bar.Update(Status{Elapsed: 4 * time.Second, Shed: 7})
		if got := out.String(); !strings.Contains(got, "7 shed") || strings.Contains(got, "failed") {
			t.Error(got)
		}
	})
}
