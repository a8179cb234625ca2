package loadgen

import (
	"bytes"
	"context"
	"encoding/gob"
	"encoding/json"
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpquake/mcpquake/internal/base/hist"
)

func counts(t Tally) [4]int64 { return [4]int64{t.OK, t.Failed, t.Cancelled, t.Shed} }

// alternating has a quick operation for even calls, and a slow one for odd.
type alternating struct{}

func (alternating) Operation(n int64) int { return int(n % 2) }
func (alternating) Call(ctx context.Context, n int64) error {
	if n == 3 {
		return errors.New("refused")
	}
	return wait(ctx, time.Duration(1+n%2*49)*ms)
}

func TestEachOperationHasItsOwnFigures(t *testing.T) {
	got := simulate(t, func() (Caller, Options) {
		return alternating{}, Options{Stages: []Stage{{Rate: 10, Calls: 20}}, Operations: []string{"quick", "slow"}}
	})
	var wire bytes.Buffer
	var sent, saved, sum Breakdown
	encoded, err := json.Marshal(got.Breakdown)
	if err = errors.Join(err, json.Unmarshal(encoded, &saved), gob.NewEncoder(&wire).Encode(got.Breakdown), gob.NewDecoder(&wire).Decode(&sent)); err != nil {
		t.Fatal(err)
	}
	sum.Add(sent)
	sum.Add(saved)
	quick, slow := sum.Operations[0], sum.Operations[1]
	if counts(quick) != [4]int64{20} || counts(slow) != [4]int64{18, 2} || slow.Latency.TotalCount() != 18 ||
		int(hist.Millis(quick.Latency.Histogram, 100)) != 1 || int(hist.Millis(slow.Latency.Histogram, 1)) != 50 {
		t.Errorf("two such runs add up to %+v", sum)
	}
}

// stalling takes a second to space its tenth call, as a generator without a CPU would.
type stalling struct{}

func (stalling) Gap(n int64) float64 {
	if n == 10 {
		time.Sleep(time.Second)
	}
	return Even(0).Gap(n)
}

func TestASwampedGeneratorShedsAndEndsOnTime(t *testing.T) {
	for _, c := range []struct {
		stage           Stage
		scheduled, late int64
	}{
		{Stage{Rate: 100, Duration: 2 * time.Second}, 200, 0},
		{Stage{Rate: 10_000_000, Duration: 500 * ms}, 5_000_000, 4_999_990},
		{Stage{Rate: 100_000, Calls: 9000}, 9000, 8990},
	} {
		got := simulate(t, func() (Caller, Options) {
			return alternating{}, Options{Stages: []Stage{c.stage}, Pacer: stalling{}, Operations: []string{"quick", "slow"}}
		})
		if got.Scheduled != c.scheduled || got.Late != c.late || got.Shed != c.late || got.Operations[1].Shed != c.late/2 {
			t.Errorf("%+v: %d scheduled, %d shed, %d of them late", c.stage, got.Scheduled, got.Shed, got.Late)
		}
	}
}

// tour is three calls of 10 ms, each followed by a pause.
func tour(pause time.Duration) Play {
	var from func(call int) Play
	from = func(call int) Play {
		return func(a *Agent) (int, error) {
			if call == 3 {
				return 0, nil
			}
			if err := a.Call(0, taking(10*ms)); err != nil {
				return 0, err
			}
			return a.Rest(pause, from(call+1))
		}
	}
	return from(0)
}

func TestRestingAgentsShareAFewGoroutines(t *testing.T) {
	var mu sync.Mutex
	workers := map[*worker]bool{}
	got, _ := simulateAgents(t, Agents{Ramp: time.Second, Grace: time.Hour, Play: func(a *Agent) (int, error) {
		mu.Lock()
		workers[a.worker] = true
		mu.Unlock()
		return tour(time.Second)(a)
	}}, Stage{Concurrency: 1000, Duration: 4 * time.Second})
	if got.PeakAgents != 1000 || got.Journeys[0].Cancelled > 0 || len(workers) > 50 {
		t.Errorf("%d agents took %d workers: %+v", got.PeakAgents, len(workers), got.Journeys[0])
	}
}

func simulateAgents(t *testing.T, agents Agents, stage Stage) (totals Totals, took time.Duration) {
	t.Helper()
	agents.Journeys = []string{"tour"}
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		totals = RunAgents(t.Context(), agents, Options{Stages: []Stage{stage}, Timeout: time.Minute, Operations: []string{"step"}})
		took = time.Since(start)
	})
	return totals, took
}

func TestAgentSchedules(t *testing.T) {
	const s = time.Second
	for name, c := range map[string]struct {
		stage           Stage
		grace           time.Duration
		journeys, calls [4]int64
		peak            int64
		took            time.Duration
	}{
		"closed":          {Stage{Concurrency: 5, Duration: 4 * s}, 10 * s, [4]int64{10}, [4]int64{30}, 5, 6 * s},
		"open":            {Stage{Rate: 10, Duration: s}, 10 * s, [4]int64{10}, [4]int64{30}, 10, 3900 * ms},
		"capped":          {Stage{Rate: 10, Concurrency: 4, Duration: s}, 10 * s, [4]int64{4}, [4]int64{12, 0, 0, 6}, 4, 3300 * ms},
		"cut short":       {Stage{Concurrency: 5, Duration: s / 2}, s, [4]int64{0, 0, 5}, [4]int64{10}, 5, 1500 * ms},
		"only pause cut":  {Stage{Concurrency: 5, Duration: s / 2}, 2 * s, [4]int64{5}, [4]int64{15}, 5, 2500 * ms},
		"a number finish": {Stage{Concurrency: 2, Calls: 3}, ms, [4]int64{3}, [4]int64{9}, 2, 6 * s},
	} {
		got, took := simulateAgents(t, Agents{Play: tour(990 * ms), Grace: c.grace}, c.stage)
		if counts(got.Journeys[0]) != c.journeys || counts(got.Operations[0]) != c.calls || got.PeakAgents != c.peak || took != c.took || got.Late > 0 {
			t.Errorf("%s: journeys %v, calls %v, peak %d, after %s", name, counts(got.Journeys[0]), counts(got.Operations[0]), got.PeakAgents, took)
		}
		if slowest := hist.Millis(got.Latency, 100); int(slowest) != 10 {
			t.Errorf("%s: a call took %v ms, so a pause was counted in it", name, slowest)
		}
	}
}

func TestAgentsStartApart(t *testing.T) {
	var mu sync.Mutex
	var starts []time.Duration
	simulateAgents(t, Agents{Ramp: time.Hour, Grace: time.Hour, Play: func(a *Agent) (int, error) {
		mu.Lock()
		starts = append(starts, a.worker.now())
		mu.Unlock()
		a.Pause(time.Minute)
		return 0, nil
	}}, Stage{Concurrency: 4, Duration: 16 * time.Second})
	if want := []time.Duration{0, time.Second, 2 * time.Second, 3 * time.Second}; !slices.Equal(starts, want) {
		t.Errorf("they started at %v, want %v", starts, want)
	}
}

func TestAFailedBranchFailsTheJourney(t *testing.T) {
	got, took := simulateAgents(t, Agents{Play: func(a *Agent) (int, error) {
		return 0, a.Parallel(3, func(i int, a *Agent) error {
			return a.Call(0, callerFunc(func(ctx context.Context, _ int64) error {
				return errors.Join(wait(ctx, time.Second), []error{ErrCancelled, errors.New("refused"), nil}[i])
			}))
		})
	}}, Stage{Calls: 1})
	if counts(got.Journeys[0]) != [4]int64{0, 1} || counts(got.Operations[0]) != [4]int64{1, 1, 1} || got.PeakInFlight != 3 || took != time.Second {
		t.Errorf("got %+v after %s", got, took)
	}
}
