package capacity

import (
	"context"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/internal/engine/load"
	"github.com/mcpquake/mcpquake/internal/engine/run"
	"github.com/mcpquake/mcpquake/loadgen"
	"github.com/mcpquake/mcpquake/results"
)

const ms = time.Millisecond

// queue is a server of so many workers, on a clock that the test owns. The real load generator calls it.
type queue struct {
	workers int
	service time.Duration
	// refuses turns a call away when no worker is free, and hiccup is the slice, from 1, in which the server freezes.
	refuses bool
	hiccup  int

	sc     *scenario.Scenario
	busy   chan struct{}
	slices int
}

func (q *queue) Result() *results.Result      { return load.NewResult(q.sc) }
func (q *queue) Arm(s load.Slice) results.Arm { return s.Arm(scenario.Pooled) }
func (q *queue) Usage() load.Usages           { return load.Usages{} }
func (q *queue) Close() error                 { return nil }

func (q *queue) Call(_ context.Context, n int64) error {
	if q.refuses && len(q.busy) == q.workers {
		return fmt.Errorf("all %d workers are busy", q.workers)
	}
	q.busy <- struct{}{}
	defer func() { <-q.busy }()
	if q.slices == q.hiccup && n < int64(q.workers) {
		time.Sleep(400 * ms)
	}
	time.Sleep(q.service)
	return nil
}

func (q *queue) Slice(ctx context.Context, stages ...loadgen.Stage) (load.Slice, error) {
	q.slices++
	began := time.Now()
	options := loadgen.Options{Stages: stages}
	if q.sc.Poisson {
		options.Pacer = loadgen.Poisson(int64(q.slices))
	}
	totals := loadgen.Run(ctx, q, options)
	return load.Slice{Totals: totals, Wall: time.Since(began)}, nil
}

// search has the time that a default budget leaves beside the kill and the cost of a session.
func (q queue) search(t *testing.T, sc scenario.Scenario, slo string) (got *results.Result) {
	t.Helper()
	sc.Arms, sc.Upstreams, sc.Capacity.SLO = []string{scenario.Pooled}, []scenario.Upstream{{URL: "simulated"}}, strings.Fields(slo)
	if sc.Duration == 0 {
		sc.Duration = defaultBudget - killTakes - sessionsTake
	}
	synctest.Test(t, func(t *testing.T) {
		q.sc, q.busy = &sc, make(chan struct{}, q.workers)
		var err error
		got, err = Search(t.Context(), &sc, run.Options{}, Generators{Open: func(context.Context, *scenario.Scenario, string) (Rig, error) { return &q, nil }})
		if err != nil {
			t.Fatal(err)
		}
	})
	if got.DurationMS > 1050*sc.Duration.Seconds()+load.Millis(q.service) {
		t.Errorf("a budget of %s took %v ms", sc.Duration, got.DurationMS)
	}
	for _, step := range got.Capacity.Curve {
		if step.Held && step.RatePerS > got.Capacity.MaxRatePerS && !strings.Contains(fmt.Sprint(got.Notes), "held for") {
			t.Errorf("%v calls/s held, and nothing says why the answer is %v", step.RatePerS, got.Capacity.MaxRatePerS)
		}
	}
	return got
}

func TestQueuesAreConfirmedNearWhatTheyServe(t *testing.T) {
	for _, c := range []struct {
		queue
		// slo is in service times.
		slo float64
	}{
		{queue{workers: 1, service: 50 * ms}, 1.5},
		{queue{workers: 4, service: 200 * ms}, 10},
		{queue{workers: 20, service: 500 * ms}, 3},
		{queue{workers: 6, service: 50 * ms}, 5},
		{queue{workers: 4, service: 20 * ms}, 1.5},
		{queue{workers: 2, service: 4 * ms}, 10},
		{queue{workers: 100, service: 100 * ms}, 2},
		{queue{workers: 50, service: 20 * ms}, 10},
		{queue{workers: 50, service: 10 * ms}, 1.5},
		{queue{workers: 6, service: 50 * ms, refuses: true}, 5},
		{queue{workers: 6, service: 50 * ms, hiccup: 2}, 5},
		{queue{workers: 6, service: 50 * ms, hiccup: 3}, 5},
		{queue{workers: 6, service: 50 * ms, hiccup: 4}, 5},
		{queue{workers: 6, service: 50 * ms, hiccup: 6}, 5},
		{queue{workers: 6, service: 50 * ms, hiccup: 5}, 5},
		{queue{workers: 6, service: 50 * ms, hiccup: 7}, 5},
		{queue{workers: 2, service: 50 * ms}, 1000},
	} {
		got := c.search(t, scenario.Scenario{}, fmt.Sprintf("p99<%s errors<1%%", time.Duration(c.slo*float64(c.service)).Truncate(ms)))
		share := got.Capacity.MaxRatePerS * c.service.Seconds() / float64(c.workers)
		if got.Verdict != results.Pass || !got.Capacity.Confirmed || share < 0.9 || share > 1.02 || got.Capacity.LimitedBy != "upstream" {
			t.Errorf("%+v: %s (%s) at %.2f of what it serves: %v", c, got.Verdict, got.Reason, share, got.Capacity.Curve)
		}
	}
}

func TestRandomArrivalsHoldLess(t *testing.T) {
	got := queue{workers: 20, service: 50 * ms}.search(t, scenario.Scenario{Poisson: true}, "p99<100ms")
	if c := got.Capacity; !c.Confirmed || c.MaxRatePerS < 0.8*400 || c.MaxRatePerS > 0.96*400 {
		t.Errorf("got %+v", c)
	}
}

func TestARarePercentileSaysHowLongItNeeds(t *testing.T) {
	q := queue{workers: 1, service: 50 * ms}
	got := q.search(t, scenario.Scenario{}, "p99.9<200ms")
	named := regexp.MustCompile(`needs 1,000 successful calls.*--duration (\S+)`).FindStringSubmatch(got.Reason)
	if got.Verdict != results.Inconclusive || got.Capacity.Confirmed || named == nil {
		t.Fatalf("%s: %s", got.Verdict, got.Reason)
	}
	budget, _ := time.ParseDuration(named[1])
	if again := q.search(t, scenario.Scenario{Duration: budget}, "p99.9<200ms"); again.Verdict != results.Pass || budget > 3*time.Minute {
		t.Errorf("in %s: %s", budget, again.Reason)
	}
}

func TestNoRateIsNeverAPass(t *testing.T) {
	for _, c := range []struct {
		queue
		budget time.Duration
		want   results.Verdict
	}{
		{queue{workers: 2, service: 500 * ms}, 0, results.Fail},
		{queue{workers: 2, service: 50 * ms}, ms, results.Inconclusive},
		{queue{refuses: true}, 0, results.Inconclusive},
	} {
		got := c.search(t, scenario.Scenario{Duration: c.budget, Capacity: scenario.Capacity{PlanRate: 100}}, "p99<100ms")
		if got.Verdict != c.want || got.Capacity.MaxRatePerS != 0 || got.Capacity.Plan != nil {
			t.Errorf("%+v: %s, %+v", c, got.Verdict, got.Capacity)
		}
	}
}

func (q *queue) Apart(ctx context.Context, _ string, stage loadgen.Stage) (load.Slice, error) {
	return q.Slice(ctx, stage)
}
