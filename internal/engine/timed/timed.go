// Package timed runs the arms that are only timed: in turns, against the same server processes, with no tap.
package timed

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/mcpquake/mcpquake/internal/base/hist"
	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/internal/engine/load"
	"github.com/mcpquake/mcpquake/internal/engine/upstream"
	"github.com/mcpquake/mcpquake/loadgen"
	"github.com/mcpquake/mcpquake/results"
)

// Options are how a run takes part in its timed arms.
type Options struct {
	load.Output
	Servers upstream.Options
	// Ready is called before each stretch of load.
	Ready func(context.Context) error
}

// comparison is the arms that take turns on one set of servers.
type comparison struct {
	Options
	sc      *scenario.Scenario
	servers *upstream.Set
}

type arm struct {
	*load.Generator
	follower *load.Follower
	// asked is under the load that was asked for, or at saturation; paced at pace.
	asked, paced load.Slice
	pace         loadgen.Stage
	turns        []turn
}

// Run returns the arms that got any load, also beside an error.
func Run(ctx context.Context, sc *scenario.Scenario, names []string, opts Options) (outcome load.Outcome, err error) {
	c := &comparison{Options: opts, sc: sc}
	opts.Servers.Folder, opts.Servers.Arms = opts.Folder, "timed"
	if c.servers, err = upstream.Open(ctx, sc, opts.Servers); err != nil {
		return outcome, err
	}
	defer func() { err = errors.Join(err, c.servers.Close()) }()
	stages := load.Stages(sc, upstream.DefaultsFor(sc).Timed)
	var all []*arm
	var twin *load.Generator
	for _, name := range names {
		a := &arm{}
		if a.Generator, err = load.Direct(ctx, c.servers, name, twin); err != nil {
			return outcome, err
		}
		defer func() { err = errors.Join(err, a.Close()) }()
		if a.follower, err = c.Follow(name, stages); err != nil {
			return outcome, err
		}
		defer func() { err = errors.Join(err, a.follower.Close()) }()
		all, twin = append(all, a), cmp.Or(twin, a.Generator)
	}
	outcome = twin.Outcome()

	err = c.compare(ctx, all, stages)
	for _, a := range all {
		if a.asked.Scheduled > 0 || len(a.Crashes()) > 0 || ctx.Err() != nil {
			saved, notes := c.armOf(a, stages)
			outcome.Arms, outcome.Notes = append(outcome.Arms, saved), append(outcome.Notes, notes...)
		}
	}
	return outcome, err
}

// compare runs the load that was asked for. If none was, it finds each arm's
// throughput at saturation, and then its latency at a rate that it can hold.
func (c *comparison) compare(ctx context.Context, all []*arm, stages []loadgen.Stage) error {
	for _, a := range all {
		if err := c.warmUp(ctx, a, stages); err != nil {
			return err
		}
		a.OnInterval = a.follower.Interval
	}
	if !c.loadIsOurs() {
		return c.alternate(ctx, all, stages, func(a *arm) *load.Slice { return &a.asked })
	}
	half := stages[0]
	half.Duration /= 2
	if err := c.alternate(ctx, all, []loadgen.Stage{half}, func(a *arm) *load.Slice { return &a.asked }); err != nil {
		return err
	}
	var throughputs []float64
	for _, a := range all {
		throughputs = append(throughputs, a.asked.Throughput())
	}
	if slices.Contains(throughputs, 0) {
		return nil
	}
	longest := patience
	if c.sc.Duration > 0 {
		longest = half.Duration
	}
	paced, each := func(a *arm) *load.Slice { return &a.paced }, paces(throughputs, half.Duration, longest)
	for i, a := range all {
		a.pace = each[i]
	}
	if len(slices.Compact(each)) == 1 {
		return c.alternate(ctx, all, each[:1], paced)
	}
	for _, a := range all {
		if err := c.alternate(ctx, []*arm{a}, []loadgen.Stage{a.pace}, paced); err != nil {
			return err
		}
	}
	return nil
}

func (c *comparison) loadIsOurs() bool {
	sc := c.sc
	return sc.Rate == 0 && sc.Concurrency == 0 && sc.Calls == 0 && len(sc.Stages) == 0
}

func (c *comparison) warmUp(ctx context.Context, a *arm, stages []loadgen.Stage) error {
	warm := stages[0]
	warm.Duration, warm.Calls = min(time.Second, load.LengthOf(stages)/5), 0
	if c.sc.Warmup != nil {
		warm.Duration = *c.sc.Warmup
	} else if c.sc.Calls > 0 || len(c.sc.Journeys) > 0 {
		return nil
	}
	if warm.Duration == 0 {
		return nil
	}
	slice, err := a.Slice(ctx, warm)
	if load.IsHalt(err) {
		// These are then the only calls that there are to show.
		a.asked = slice
	}
	a.asked.Shortage = slice.Shortage
	return err
}

// alternate gives the arms turns in the order ABBA, so that drift hits both. Turns
// are few and long, as each ends by draining, which spares a stalled server the calls that would have come.
func (c *comparison) alternate(ctx context.Context, all []*arm, stages []loadgen.Stage, sum func(*arm) *load.Slice) error {
	rounds := 1
	// Agents take long to arrive and to leave, so they get one turn.
	if length := load.LengthOf(stages); len(all) > 1 && len(c.sc.Journeys) == 0 && len(stages) == 1 && (length >= time.Second || stages[0].Calls >= 100) {
		rounds = min(2*(1+int(length/(10*time.Second))), 10)
	}
	order := slices.Clone(all)
	for round := range rounds {
		part := slices.Clone(stages)
		part[0].Duration /= time.Duration(rounds)
		part[0].Calls = (part[0].Calls + int64(rounds-1-round)) / int64(rounds)
		for _, a := range order {
			if err := c.Ready(ctx); err != nil {
				return err
			}
			slice, err := a.Slice(ctx, part...)
			sum(a).Add(slice)
			if err == nil {
				a.turns = append(a.turns, turnOf(slice, c.loadIsOurs() && stages[0].Rate == 0))
			}
			if err = cmp.Or(err, a.follower.Err()); err != nil {
				return err
			}
		}
		slices.Reverse(order)
	}
	return nil
}

func (c *comparison) armOf(a *arm, stages []loadgen.Stage) (_ results.Arm, notes []string) {
	var whole load.Slice
	whole.Add(a.asked)
	whole.Add(a.paced)
	for i, op := range a.paced.Operations {
		if a.paced.OK > 0 {
			whole.Operations[i].Latency = op.Latency
		}
	}
	saved := a.Arm(whole)
	saved.Unsteady = disagreement(a.turns)
	saved.LatencyBasis, saved.ThroughputBasis = load.Basis(c.sc, stages), load.Basis(c.sc, stages)
	if c.loadIsOurs() {
		c.describeOurLoad(&saved, a, stages)
	} else {
		saved.Load = load.Describe(c.sc, stages)
	}
	report := a.Judge(saved, whole)
	report.Book(&saved)
	saved.Checks = report.Checks
	return saved, report.Notes
}

// describeOurLoad takes the throughput from the saturated half, and the latency from the paced one.
func (c *comparison) describeOurLoad(saved *results.Arm, a *arm, stages []loadgen.Stage) {
	saved.ThroughputPerS, saved.ThroughputBasis = a.asked.Throughput(), "at saturation, "+load.DescribeStage(stages[0])
	saved.Generator.Limit = cmp.Or(a.asked.Limit(), a.paced.Limit())
	if c.servers.Servers[0].Traits.BuiltIn {
		saved.Generator.Limit = cmp.Or(saved.Generator.Limit, a.asked.BuiltInLimit())
	}
	if a.paced.OK > 0 {
		saved.Latency, saved.LatencyBasis = results.LatencyOf(a.paced.Latency), "at "+load.DescribeStage(a.pace)
		saved.Histograms.Latency, saved.Histograms.Service = hist.Encode(a.paced.Latency), hist.Encode(a.paced.Service)
	}
}
