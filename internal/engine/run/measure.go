package run

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/mcpquake/mcpquake/internal/base/hist"
	"github.com/mcpquake/mcpquake/loadgen"
	"github.com/mcpquake/mcpquake/results"
)

// A user's server may be slow to spawn, so its default load is lighter and longer.
const (
	builtInConcurrency, builtInLength = 32, 3 * time.Second
	foreignConcurrency, foreignLength = 8, 6 * time.Second
	// holdable is the share of the slower arm's throughput at which latency is compared.
	holdable = 0.4
)

// contender is a measured arm.
type contender struct {
	*Rig
	*follower
	// asked is under the load that was asked for, or at saturation; paced at a rate that every arm can hold.
	asked, paced Slice
}

// measure runs the arms against the same upstream processes, with no tap.
func (r *runner) measure(ctx context.Context, arms []string) (err error) {
	s, err := r.Fleet.openSite(ctx, r.sc)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.close()) }()
	stages := stagesOf(r.sc, foreignConcurrency, foreignLength)
	if r.sc.Upstreams[0].BuiltIn() {
		stages = stagesOf(r.sc, builtInConcurrency, builtInLength)
	}
	var all []*contender
	var twin *Rig
	for _, arm := range arms {
		c := &contender{}
		if c.Rig, err = s.measuredRig(ctx, arm, twin); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, c.Close()) }()
		if c.follower, err = r.follow(arm, stages); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, c.close()) }()
		all, twin = append(all, c), cmp.Or(twin, c.Rig)
	}
	r.learn(twin)

	pace, err := r.contend(ctx, all, stages)
	for _, c := range all {
		if c.asked.Scheduled > 0 || ctx.Err() != nil {
			r.result.Arms = append(r.result.Arms, r.armOf(c, stages, pace))
		}
	}
	return err
}

// contend runs the load that was asked for. If none was, it finds each arm's
// throughput at saturation, and then compares latency at one rate, which it returns.
func (r *runner) contend(ctx context.Context, all []*contender, stages []loadgen.Stage) (pace loadgen.Stage, err error) {
	for _, c := range all {
		if err := r.warmUp(ctx, c, stages); err != nil {
			return pace, err
		}
		c.OnInterval = c.interval
	}
	if !r.loadIsOurs() {
		return pace, r.alternate(ctx, all, stages, func(c *contender) *Slice { return &c.asked })
	}
	half := stages[0]
	half.Duration /= 2
	if err := r.alternate(ctx, all, []loadgen.Stage{half}, func(c *contender) *Slice { return &c.asked }); err != nil {
		return pace, err
	}
	slowest := slices.MinFunc(all, func(a, b *contender) int { return cmp.Compare(a.asked.Throughput(), b.asked.Throughput()) })
	if slowest.asked.OK == 0 {
		return pace, nil
	}
	pace = loadgen.Stage{Rate: roundRate(holdable * slowest.asked.Throughput()), Duration: half.Duration}
	return pace, r.alternate(ctx, all, []loadgen.Stage{pace}, func(c *contender) *Slice { return &c.paced })
}

func (r *runner) loadIsOurs() bool {
	sc := r.sc
	return sc.Rate == 0 && sc.Concurrency == 0 && sc.Calls == 0 && len(sc.Stages) == 0
}

// roundRate keeps two significant digits.
func roundRate(rate float64) float64 {
	unit := math.Pow(10, math.Floor(math.Log10(rate))-1)
	return math.Round(rate/unit) * unit
}

func (r *runner) warmUp(ctx context.Context, c *contender, stages []loadgen.Stage) error {
	warm := stages[0]
	warm.Duration, warm.Calls = min(time.Second, lengthOf(stages)/5), 0
	if r.sc.Warmup != nil {
		warm.Duration = *r.sc.Warmup
	} else if r.sc.Calls > 0 {
		return nil
	}
	if warm.Duration == 0 {
		return nil
	}
	_, err := c.Slice(ctx, warm)
	return err
}

// alternate gives the arms turns in the order ABBA, so that drift hits both. Turns
// are few and long, as each ends by draining, which spares a stalled server the calls that would have come.
func (r *runner) alternate(ctx context.Context, all []*contender, stages []loadgen.Stage, sum func(*contender) *Slice) error {
	rounds := 1
	if length := lengthOf(stages); len(all) > 1 && len(stages) == 1 && (length >= time.Second || stages[0].Calls >= 100) {
		rounds = min(2*(1+int(length/(10*time.Second))), 10)
	}
	order := slices.Clone(all)
	for round := range rounds {
		turn := slices.Clone(stages)
		turn[0].Duration /= time.Duration(rounds)
		turn[0].Calls = (turn[0].Calls + int64(rounds-1-round)) / int64(rounds)
		for _, c := range order {
			if err := r.ready(ctx); err != nil {
				return err
			}
			slice, err := c.Slice(ctx, turn...)
			sum(c).Add(slice)
			if err = cmp.Or(err, c.err); err != nil {
				return err
			}
		}
		slices.Reverse(order)
	}
	return nil
}

func (r *runner) armOf(c *contender, stages []loadgen.Stage, pace loadgen.Stage) results.Arm {
	var whole Slice
	whole.Add(c.asked)
	whole.Add(c.paced)
	arm := c.Arm(whole)
	arm.LatencyBasis, arm.ThroughputBasis = basisOf(stages), basisOf(stages)
	if !r.loadIsOurs() {
		arm.Load = loadOf(r.sc, stages)
		return arm
	}
	arm.ThroughputPerS, arm.ThroughputBasis = c.asked.Throughput(), "at saturation, "+describeStage(stages[0])
	arm.Generator.Limit = cmp.Or(c.asked.Limit(), c.paced.Limit())
	if r.sc.Upstreams[0].BuiltIn() {
		arm.Generator.Limit = cmp.Or(arm.Generator.Limit, c.asked.builtInLimit())
	}
	if c.paced.OK > 0 {
		arm.Latency, arm.LatencyBasis = results.LatencyOf(c.paced.Latency), "at "+describeStage(pace)
		arm.Histograms.Latency, arm.Histograms.Service = hist.Encode(c.paced.Latency), hist.Encode(c.paced.Service)
	}
	return arm
}
