package retry

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

var errDown = errors.New("down")

// near checks a delay against its nominal length, of which jitter takes up to a quarter.
func near(t *testing.T, got, nominal time.Duration) {
	t.Helper()
	if got > nominal || got < nominal*3/4 {
		t.Errorf("waited %s, want %s less up to a quarter", got, nominal)
	}
}

var series = []time.Duration{25e6, 50e6, 100e6, 200e6, 400e6, 800e6, 1e9, 1e9}

func TestCellBacksOffAndSharesEachAttempt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var attempts []time.Time
		var running sync.WaitGroup
		c := Cell[int]{Go: running.Go, Life: t.Context(), Make: func() (*int, error) {
			attempts = append(attempts, time.Now())
			return nil, errDown
		}}
		_, _ = c.Get(t.Context())
		for i, nominal := range series {
			for range 10 {
				running.Go(func() {
					if _, err := c.Get(t.Context()); !errors.Is(err, errDown) {
						t.Errorf("got %v", err)
					}
				})
			}
			if running.Wait(); len(attempts) != i+2 {
				t.Fatalf("%d attempts after %d rounds", len(attempts), i+1)
			}
			near(t, attempts[i+1].Sub(attempts[i]), nominal)
		}
	})
}

func TestCellBacksOffOnlyValuesThatFailAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := Cell[int]{Go: func(f func()) { go f() }, Life: t.Context(), Make: func() (*int, error) { return new(int), nil }}
		v, _ := c.Get(t.Context())
		for _, step := range [][2]time.Duration{{0, series[0]}, {Settled - 1, series[1]}, {Settled, 0}, {0, series[0]}} {
			time.Sleep(step[0])
			c.Drop(v)
			start := time.Now()
			v, _ = c.Get(t.Context())
			near(t, time.Since(start), step[1])
		}
	})
}

func TestGateShutsAtAFailedDialOrThreeDropsInARow(t *testing.T) {
	for story, want := range map[string]bool{"dd": false, "ddd": true, "ddadd": false, "u": true, "ua": true} {
		var g Gate
		for _, step := range story {
			map[rune]func(){'d': g.Dropped, 'u': g.Unreachable, 'a': func() { g.Up(nil) }}[step]()
		}
		if g.Down() != want {
			t.Errorf("after %s (dropped, unreachable, answered) down is %t", story, !want)
		}
	}
}

// waitAt has a caller wait behind the turn, and returns what Enter gives it.
func waitAt(ctx context.Context, g *Gate) <-chan error {
	outcome := make(chan error, 1)
	go func() {
		_, err := g.Enter(ctx)
		outcome <- err
	}()
	return outcome
}

func TestGateLetsOneCallerThroughAfterEachDelay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var heard []error
		g := &Gate{OnOutage: func(err error) { heard = append(heard, err) }}
		g.Unreachable()
		for i, nominal := range series {
			start, waiter := time.Now(), make(chan (<-chan error), 1)
			time.AfterFunc(1, func() { waiter <- waitAt(t.Context(), g) })
			turn, _ := g.Enter(t.Context())
			near(t, time.Since(start), nominal)
			want := errDown
			if i == len(series)-1 {
				g.Up(turn)
				want = nil
			} else {
				turn.Fail(errDown)
			}
			if err := <-<-waiter; !errors.Is(err, want) {
				t.Fatalf("round %d: the waiter got %v, want %v", i, err, want)
			}
		}
		if g.Down() || len(heard) != 2 || heard[0] == nil || heard[1] != nil {
			t.Errorf("down %t, heard %v; want one outage and its end", g.Down(), heard)
		}
	})
}

func TestGateOpensWhenAConnectionLasts(t *testing.T) {
	for failures, want := range []time.Duration{Settled, longTrial} {
		synctest.Test(t, func(t *testing.T) {
			g := new(Gate)
			g.Unreachable()
			turn, _ := g.Enter(t.Context())
			for range failures {
				turn.Fail(errDown)
				turn, _ = g.Enter(t.Context())
			}
			start := time.Now()
			turn.Connected()
			if err := <-waitAt(t.Context(), g); err != nil || time.Since(start) != want {
				t.Errorf("the waiter got %v after %s, want to pass after %s", err, time.Since(start), want)
			}
		})
	}
}
