package capacity

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/internal/engine/load"
	"github.com/mcpquake/mcpquake/internal/engine/run"
	"github.com/mcpquake/mcpquake/loadgen"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/targets"
)

// hall is a queue that holds so many sessions, of 200 kB each. Each agent makes three calls.
type hall struct {
	queue
	seats int64
	think time.Duration
	// children caps the agents as the driver does on stdio.
	children int
	open     atomic.Int64
	// calls replaces the three, and door, if set, makes an agent wait for a seat.
	calls int
	door  chan struct{}
}

func (h *hall) Usage() load.Usages {
	return load.Usages{Upstream: targets.Usage{RSS: 50e6 + 200e3*h.open.Load()}}
}

type handshake struct{ *hall }

func (h handshake) Call(context.Context, int64) error {
	if h.door != nil {
		h.door <- struct{}{}
	}
	if h.open.Add(1) > h.seats {
		h.open.Add(-1)
		return errors.New("full")
	}
	return nil
}

func (h *hall) play(a *loadgen.Agent) (_ int, err error) {
	if err := a.Call(0, handshake{h}); err != nil {
		return 0, err
	}
	if h.door != nil {
		defer func() { <-h.door }()
	}
	defer h.open.Add(-1)
	for i := 0; i < cmp.Or(h.calls, 3) && err == nil; i++ {
		err = a.Call(1, &h.queue)
		a.Pause(h.think)
	}
	return 0, err
}

func (h *hall) Slice(ctx context.Context, stages ...loadgen.Stage) (load.Slice, error) {
	for i := range stages {
		stages[i].Concurrency = min(stages[i].Concurrency, h.children)
	}
	began := time.Now()
	totals := loadgen.RunAgents(ctx, loadgen.Agents{Journeys: []string{"visit"}, Play: h.play, Ramp: h.sc.Journeys.Pauses() / 2, Grace: scenario.Grace},
		loadgen.Options{Stages: stages, Operations: []string{scenario.Handshake, "call"}})
	return load.Slice{Totals: totals, Wall: time.Since(began), UpstreamRSS: h.Usage().Upstream.RSS}, nil
}

func TestAgentsAtOnce(t *testing.T) {
	const many = 1 << 20
	for name, c := range map[string]struct {
		*hall
		first, least, most int
		budget             time.Duration
		limit              string
	}{
		"300 sessions":        {&hall{seats: 300, think: 300 * ms, children: many}, 0, 282, 300, 0, "upstream"},
		"long journeys":       {&hall{seats: 300, think: 2 * time.Second, children: many}, 0, 282, 300, 0, "upstream"},
		"in a short budget":   {&hall{seats: 300, think: time.Second, children: many}, 0, 255, 300, 40 * time.Second, "generator"},
		"from a guess":        {&hall{seats: 300, think: 300 * ms, children: many}, 1000, 282, 300, 0, "upstream"},
		"a few":               {&hall{seats: 3, think: 100 * ms, children: many}, 0, 3, 3, 0, "upstream"},
		"200 calls/s":         {&hall{seats: many, think: time.Second, children: many}, 0, 200, 240, 0, "upstream"},
		"each one is a child": {&hall{seats: many, think: 300 * ms, children: 32}, 0, 30, 32, 0, "generator"},
	} {
		t.Run(name, func(t *testing.T) {
			step := scenario.Step{Operation: scenario.Operation{Tool: "call"}, Think: scenario.Range[time.Duration]{Min: c.think, Max: c.think}, Repeat: scenario.Range[int]{Min: 3, Max: 3}}
			sc := &scenario.Scenario{Arms: []string{scenario.Pooled}, Upstreams: []scenario.Upstream{{URL: "simulated"}}, Concurrency: c.first, Duration: c.budget,
				Journeys: scenario.Journeys{{Weight: 1, Steps: []scenario.Step{step}}}, Capacity: scenario.Capacity{SLO: []string{"call.p99<200ms"}, PlanAgents: 1000}}
			synctest.Test(t, func(t *testing.T) {
				c.queue = queue{workers: 2, service: ms, hiccup: -1, sc: sc, busy: make(chan struct{}, 2)}
				if c.seats == many {
					c.service = 10 * ms
				}
				got, err := Search(t.Context(), sc, run.Options{}, Generators{Open: func(context.Context, *scenario.Scenario, string) (Rig, error) { return c.hall, nil }})
				if err != nil {
					t.Fatal(err)
				}
				a := got.Capacity
				if got.Verdict != results.Pass || a.MaxAgents < c.least || a.MaxAgents > c.most || a.LimitedBy != c.limit {
					t.Fatalf("%s (%s) after %v ms: %+v", got.Verdict, got.Reason, got.DurationMS, a)
				}
				if want := 1 + (1000+a.MaxAgents-1)/a.MaxAgents; a.Plan.Instances != want {
					t.Errorf("%+v, want %d instances", a.Plan, want)
				}
				if want := float64(a.MaxAgents) / c.think.Seconds(); a.MaxRatePerS > 1.05*want || a.MaxRatePerS < 0.85*want {
					t.Errorf("they make %v calls/s, want nearly %v", a.MaxRatePerS, want)
				}
				if b := a.BytesPerSession; c.seats == 300 && (b == nil || *b < 190e3 || *b > 210e3) {
					t.Errorf("a session takes %v bytes: %+v", b, a)
				}
			})
		})
	}
}

func TestEachPointIsWhatTheServerServed(t *testing.T) {
	const many = 1 << 20
	for name, c := range map[string]struct {
		*hall
		workers     int
		slo         string
		least, most int
		gaveOut     string
	}{
		"no pauses, on a queue of 50 a second": {&hall{calls: 12, seats: many}, 1, "p90<5s", 4, 250, ""},
		"pauses, on a queue of 100 a second":   {&hall{calls: 4, think: 300 * ms, seats: many}, 2, "p90<200ms", 40, 50, "p90<200ms"},
		"agents that queue for 100 seats":      {&hall{calls: 4, think: 300 * ms, seats: 100}, 50, "call.p90<200ms", 90, 106, "to connect"},
		"an SLO that bounds no latency":        {&hall{calls: 4, think: 300 * ms, seats: many}, 2, "errors<1%", 40, 64, "a journey took"},
	} {
		t.Run(name, func(t *testing.T) {
			step := scenario.Step{Operation: scenario.Operation{Tool: "call"},
				Think: scenario.Range[time.Duration]{Min: c.think, Max: c.think}, Repeat: scenario.Range[int]{Min: c.calls, Max: c.calls}}
			sc := &scenario.Scenario{Arms: []string{scenario.Pooled}, Upstreams: []scenario.Upstream{{URL: "simulated"}},
				Journeys: scenario.Journeys{{Weight: 1, Steps: []scenario.Step{step}}}, Capacity: scenario.Capacity{SLO: []string{c.slo}}}
			synctest.Test(t, func(t *testing.T) {
				c.queue, c.children = queue{workers: c.workers, service: 20 * ms, hiccup: -1, sc: sc, busy: make(chan struct{}, c.workers)}, many
				if c.seats < many {
					c.door = make(chan struct{}, c.seats)
				}
				got, err := Search(t.Context(), sc, run.Options{}, Generators{Open: func(context.Context, *scenario.Scenario, string) (Rig, error) { return c.hall, nil }})
				if err != nil {
					t.Fatal(err)
				}
				a := got.Capacity
				if got.Verdict != results.Pass || a.MaxAgents < c.least || a.MaxAgents > c.most || !strings.Contains(a.GaveOut, c.gaveOut) {
					t.Errorf("%s (%s) after %v ms: %+v", got.Verdict, got.Reason, got.DurationMS, a)
				}
				for _, point := range a.Curve {
					served := min(float64(min(int64(point.Agents), c.seats))/(c.think+c.service).Seconds(), 50*float64(c.workers))
					if share := point.ThroughputPerS / served; share < 0.9 || share > 1.1 {
						t.Errorf("%d agents get %.1f calls/s, not %.1f", point.Agents, served, point.ThroughputPerS)
					}
				}
			})
		})
	}
}
