// Package gate decides whether a head build is slower than a base build: live, or from saved runs.
package gate

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/mcpquake/mcpquake/analysis/ab"
	"github.com/mcpquake/mcpquake/internal/base/hist"
	"github.com/mcpquake/mcpquake/internal/base/progress"
	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/internal/engine/load"
	"github.com/mcpquake/mcpquake/internal/engine/run"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/targets"
)

const (
	defaultBudget = 40 * time.Second
	// longestSpan bounds the load in a round, so that a larger budget buys more starts.
	longestSpan = 3 * time.Second
)

// gate runs rounds. In each, both builds are started, warmed up, and put through each view.
type gate struct {
	sc      *scenario.Scenario
	machine machine
	folder  *results.Folder
	// keeper has the folder for copies and profiles. It is nil if there are to be none.
	keeper *targets.Keeper
	random *rand.Rand
	sides  [2]*side

	deadline     time.Time
	budget, span time.Duration

	// The views are chosen in the first round. parallel and shared may be nil.
	warm, turns, parallel, shared *view
	// unseen means that the server's process is not among ours, computes that its calls
	// are mostly CPU, and broken that a side had no successful call.
	unseen, computes, broken bool
	// turnsFitOneCPU means that pinning takes nothing from a build that has its turn.
	turnsFitOneCPU bool
	// unpinned is why the builds could not be held to one CPU.
	unpinned error
	// idle is the CPU time that nobody wanted, in the idleOver that the parallel view took.
	idle, idleOver time.Duration

	rounds, starts int
	// retried means that the outcome is that of a second trial.
	retried bool
	// startTakes includes the warm-up.
	startTakes time.Duration
	// measuring is how long the latest round took once its builds had started.
	measuring time.Duration
}

// Run compares the builds round after round, until the answer is certain or the budget is spent.
func Run(ctx context.Context, sc *scenario.Scenario, opts run.Options) (*results.Result, error) {
	return runOn(ctx, thisMachine, sc, opts)
}

func runOn(ctx context.Context, m machine, sc *scenario.Scenario, opts run.Options) (_ *results.Result, err error) {
	budget := cmp.Or(sc.Duration, defaultBudget)
	if sc.Warmup != nil && *sc.Warmup > budget*3/8 {
		return nil, scenario.Usagef("warming up both sides would take most of the budget of %s; raise --duration", budget)
	}
	g := &gate{sc: sc, machine: m, folder: opts.Folder, random: rand.New(rand.NewPCG(uint64(sc.Seed), 0)), budget: budget, span: min(budget/20, longestSpan)}
	if sc.Gate.BaseRef != "" || sc.Gate.Profile {
		if g.keeper, err = targets.NewKeeper(); err != nil {
			return nil, err
		}
		defer func() { err = errors.Join(err, g.keeper.Close()) }()
	}
	if sc.Gate.BaseRef != "" {
		if g.sc, err = withTrees(ctx, sc, g.keeper, opts.Progress); err != nil {
			return nil, err
		}
	}
	result, err := g.measure(ctx, opts)
	switch {
	case !sc.Gate.Profile || result == nil:
	case result.Partial != "" || g.broken:
		note(result, "There is no profile, since the builds did not both serve to the end.")
	case result.Verdict == results.Pass:
		note(result, "There is no profile, since head is not slower.")
	default:
		g.explain(ctx, result, opts.Progress)
	}
	return result, err
}

// measure spends the budget, which neither building nor profiling counts against.
func (g *gate) measure(ctx context.Context, opts run.Options) (*results.Result, error) {
	started := time.Now()
	g.sides, g.deadline = newSides(g.sc), started.Add(g.budget)
	bar := opts.Progress.Begin("gate", g.budget)
	defer bar.Done()

	outcome, err := g.decide(ctx, func() {
		head := g.sides[1].turns
		bar.Update(progress.Status{Elapsed: time.Since(started), RatePerS: head.Throughput(), P99MS: hist.Millis(head.Latency, 99), Failed: g.sides[1].all.Failed})
	})
	err = errors.Join(err, g.stop())
	if g.turns == nil {
		return nil, err
	}

	result := g.describe()
	result.Started, result.DurationMS = started.UTC(), float64(time.Since(started).Milliseconds())
	switch {
	case ctx.Err() != nil:
		result.Partial, err = "interrupted", nil
	case err != nil:
		result.Partial = text.Line(err.Error(), 300)
	case outcome.Verdict() == results.Inconclusive && min(g.sides[0].all.OK, g.sides[1].all.OK) > 0:
		result.Obstacle = g.doubt(outcome)
	}
	g.discountParallel(outcome)
	conclude(result, outcome, append(g.troubles(result.Arms[1]), ab.RepliesAgree(g.sides[0].shapes, g.sides[1].shapes))...)
	return result, err
}

// decide tries a narrow failure again on fresh processes, if its rounds shared theirs: one of them may just be slow.
func (g *gate) decide(ctx context.Context, report func()) (ab.Outcome, error) {
	began := time.Now()
	outcome, err := g.trial(ctx, report)
	shared := g.starts < g.rounds && g.sc.Upstreams[0].Owned()
	needs := g.startTakes + min(time.Since(began)-g.startTakes, 5*g.span)
	if err != nil || !shared || !outcome.FailsNarrowly() || time.Until(g.deadline) < needs {
		return outcome, err
	}
	g.startTakes, g.retried = 0, true
	return g.trial(ctx, report)
}

// trial takes rounds until the answer is certain, or the budget is spent.
func (g *gate) trial(ctx context.Context, report func()) (ab.Outcome, error) {
	var test *ab.Rounds
	for {
		began := time.Now()
		round, err := g.round(ctx)
		if test == nil {
			test = ab.NewRounds(g.sc.Gate.Margin, g.tight())
		}
		if err != nil {
			return test.Finish(), err
		}
		round.Took = time.Since(began)
		// Only the first round chooses the views, and a slow start is not repeated.
		next := g.measuring
		if g.startTakes <= g.budget/8 {
			next += g.startTakes
		}
		if outcome, certain := test.Add(round); certain {
			return outcome, nil
		}
		report()
		if time.Until(g.deadline) < next*4/5 || g.sides[0].all.OK == 0 {
			return test.Finish(), nil
		}
	}
}

// tight names the metric that the pairing measures well enough to hold within the margin.
func (g *gate) tight() string {
	if g.shared != nil && g.computes {
		return "cpu"
	}
	return "p50"
}

func (g *gate) round(ctx context.Context) (round ab.Round, err error) {
	// Starts that would leave no time to measure are not repeated.
	g.rounds++
	if g.startTakes <= g.budget/8 {
		if err := g.start(ctx); err != nil {
			return round, err
		}
	}
	started := time.Now()
	defer func() { g.measuring = time.Since(started) }()
	keep := func(pairs *[]ab.Pair, sum func(*side) *load.Slice) func([2]load.Slice) {
		return func(pair [2]load.Slice) {
			*pairs = append(*pairs, ab.Pair{g.stretch(pair[0]), g.stretch(pair[1])})
			for i, s := range g.sides {
				s.all.Add(pair[i])
				if sum != nil {
					sum(s).Add(pair[i])
				}
			}
		}
	}

	left := g.span
	if g.parallel != nil {
		left -= g.span / 4
		idle, began := g.machine.idle(), time.Now()
		if err := g.repeat(ctx, g.parallel, turn, g.span/4, keep(&round.Parallel, func(s *side) *load.Slice { return &s.parallel })); err != nil {
			return round, err
		}
		g.idle, g.idleOver = g.idle+g.machine.idle()-idle, g.idleOver+time.Since(began)
	}
	// The metric that is held tightly gets the more time, unless several operations have to share the turns.
	together := time.Duration(0)
	if g.shared != nil {
		together = g.span / 4
		if g.computes && len(g.sc.Mix) < 2 && len(g.sc.Journeys) == 0 {
			together = g.span * 2 / 5
		}
	}
	length := turn
	if g.sc.Rate > 0 {
		length = max(turn, time.Duration(min(callsPerTurn/g.sc.Rate, g.span.Seconds()/8)*float64(time.Second)))
	}

	var release func() error
	defer func() {
		if release != nil {
			err = cmp.Or(err, release())
		}
	}()
	if g.turnsFitOneCPU {
		release = g.pin()
	}
	if err := g.repeat(ctx, g.turns, length, left-together, keep(&round.Turns, func(s *side) *load.Slice { return &s.turns })); err != nil {
		return round, err
	}
	if release == nil {
		release = g.pin()
	}
	if g.shared == nil {
		return round, nil
	}
	g.shared.pace = cmp.Or(g.shared.pace, g.turns.pace/2)
	return round, g.repeat(ctx, g.shared, together, together, keep(&round.Shared, nil))
}

// pin holds both builds to one CPU, or gives up the view that needs that and returns nil. It comes late
// in a round, since a server that starts on one CPU may size itself for one. The drivers go
// there too: what a neighbour does to that CPU is then all that it does to either side.
func (g *gate) pin() (release func() error) {
	if g.shared != nil {
		release, g.unpinned = g.machine.pin(g.random.IntN(1<<16), append(g.sides[0].PIDs(), g.sides[1].PIDs()...)...)
		if g.unpinned != nil {
			g.shared = nil
		}
	}
	return release
}

// start replaces both builds by fresh processes, and warms them up.
func (g *gate) start(ctx context.Context) error {
	began := time.Now()
	if err := g.stop(); err != nil {
		return err
	}
	if err := g.atOnce(func(_ int, s *side) error { return s.start(ctx, g.machine, g.folder) }); err != nil {
		return err
	}
	g.starts++
	g.startTakes = time.Since(began)
	g.keepReplies(true)
	defer g.keepReplies(false)
	if g.turns == nil {
		if base, head := g.sides[0].Arm(load.Slice{}).Calling, g.sides[1].Arm(load.Slice{}).Calling; base != head {
			return scenario.Usagef("base would call %s and head %s; name one with --tool and --args", base, head)
		}
		if err := g.choose(ctx); err != nil {
			return err
		}
	}
	warmup := g.span * 3 / 10
	if g.sc.Warmup != nil {
		warmup = *g.sc.Warmup
	}
	g.startTakes += warmup
	if warmup == 0 || g.broken {
		return nil
	}
	return g.repeat(ctx, g.warm, min(warmup, time.Second), warmup, func([2]load.Slice) {})
}

func (g *gate) stop() error { return g.atOnce(func(_ int, s *side) error { return s.stop() }) }
