package gate

import (
	"cmp"
	"context"
	"math"
	"runtime"
	"slices"
	"time"

	"github.com/mcpquake/mcpquake/internal/engine/load"
	"github.com/mcpquake/mcpquake/loadgen"
)

const (
	// A busy neighbour hits both turns of a pair only if they are short: at 250 ms the intervals are twice as wide.
	turn = 40 * time.Millisecond
	// callsPerTurn is what a turn at a fixed rate should hold, if the round allows.
	callsPerTurn = 10
	// mostInFlight is the heaviest load that the gate chooses by itself.
	mostInFlight = 32
	// leastCPU, for each call, is less than any server can answer with: the processes that we see only launch it.
	leastCPU = 2 * time.Microsecond
	// waiting is how many times its CPU a call must last, for it to count as mostly waiting.
	waiting = 8
	// mostDriverCPU is more than a driver spends on a call. The rest is for starting each slice, which a slow server's few calls would bear.
	mostDriverCPU = 200 * time.Microsecond
)

// view is one way of loading both sides.
type view struct {
	pairing  pairing
	rate     float64
	inFlight int
	// pace is the calls a second that the slower side made in the last pair.
	pace float64
}

// stage lasts about so long. A closed loop is a number of calls rather than a time, so that
// both sides draw the same operations and arguments, and their compilers and heaps age in step.
func (v *view) stage(length time.Duration) loadgen.Stage {
	if v.rate > 0 {
		// A slice of less than one gap would send faster than the rate.
		return loadgen.Stage{Rate: v.rate, Concurrency: v.inFlight, Duration: max(length, time.Duration(2/v.rate*float64(time.Second)))}
	}
	waves := max(1, math.Round(v.pace*length.Seconds()/float64(v.inFlight)))
	return loadgen.Stage{Concurrency: v.inFlight, Calls: int64(waves) * int64(v.inFlight), Duration: 3*length + time.Second}
}

func (g *gate) word(v *view) string {
	return load.Basis(g.sc, []loadgen.Stage{{Rate: v.rate, Concurrency: v.inFlight}})
}

// repeat takes pairs of about the given length until span is spent: at least one, unless the budget is
// spent and there is something to report.
func (g *gate) repeat(ctx context.Context, v *view, length, span time.Duration, keep func([2]load.Slice)) error {
	for end := time.Now().Add(span); time.Now().Before(g.deadline) || g.rounds == 1 && g.sides[0].turns.Wall == 0; {
		began, stage := time.Now(), v.stage(min(length, max(time.Until(end), turn)))
		var pair [2]load.Slice
		err := v.pairing(func(i int, s *side) (err error) {
			pair[i], err = s.slice(ctx, stage)
			return err
		})
		if err != nil {
			return err
		}
		keep(pair)
		v.pace = float64(stage.Calls) / max(pair[0].Elapsed, pair[1].Elapsed, time.Microsecond).Seconds()
		if max(pair[0].Elapsed, pair[1].Elapsed) >= stage.Duration {
			v.pace = 0 // not all of its calls were made
		}
		if time.Until(end) < time.Since(began)/2 {
			break
		}
	}
	return nil
}

// choose settles the views from what the builds do with one call, and then with more and more.
func (g *gate) choose(ctx context.Context) error {
	sc := g.sc
	turns := &view{pairing: g.inTurns, rate: sc.Rate, inFlight: sc.Concurrency}
	if sc.Rate == 0 {
		turns.inFlight = cmp.Or(sc.Concurrency, 1)
	}
	var last, all [2]load.Slice
	try := func(v *view) error {
		return g.repeat(ctx, v, min(turn*5/4, g.span/40), g.span/8, func(pair [2]load.Slice) {
			last = pair
			for i, slice := range pair {
				all[i].Add(slice)
			}
		})
	}
	if err := try(turns); err != nil {
		return err
	}
	g.turns, g.warm = turns, &view{pairing: g.atOnce, rate: turns.rate, inFlight: turns.inFlight, pace: turns.pace}
	g.broken = all[0].OK == 0 || all[1].OK == 0
	g.unseen = g.gatesServers() && slices.ContainsFunc(all[:], func(s load.Slice) bool { return s.UpstreamCPU <= leastCPU*time.Duration(s.OK) })
	// Two sides on one CPU might not hold a rate that each holds alone.
	if sc.Rate > 0 {
		return nil
	}
	idle := min(idleness(all[0]), idleness(all[1]))
	spreads := slices.ContainsFunc(all[:], func(s load.Slice) bool { return s.UpstreamCPU > s.Wall*11/10 })
	if !g.unseen {
		g.shared, g.computes = &view{pairing: g.atOnce, inFlight: turns.inFlight}, idle < waiting
	}
	if sc.Concurrency > 0 {
		return nil
	}

	if g.broken {
		// Calls that time out take as long however many they are, and many are the better proof.
		turns.inFlight, g.warm.inFlight = mostInFlight/2, mostInFlight/2
		g.parallel = &view{pairing: g.inTurns, inFlight: turns.inFlight}
		return nil
	}

	// More in flight is worth having for as long as either side serves more with it.
	most := mostInFlight
	if idle < waiting {
		most = min(most, 4*runtime.NumCPU())
	}
	for gains := true; gains && g.warm.inFlight < most && time.Now().Before(g.deadline); {
		before := last
		g.warm.inFlight = min(4*g.warm.inFlight, most)
		if err := try(g.warm); err != nil {
			return err
		}
		gains = last[0].Throughput() > 1.5*before[0].Throughput() || last[1].Throughput() > 1.5*before[1].Throughput()
	}
	g.parallel = &view{pairing: g.inTurns, inFlight: g.warm.inFlight, pace: g.warm.pace}
	// A server that mostly waits can take several calls without queueing them, which gives more samples.
	turns.inFlight = max(1, min(int(idle/waiting), g.warm.inFlight/4))
	if g.shared != nil {
		g.shared.inFlight, g.turnsFitOneCPU = turns.inFlight, !spreads
	}
	return nil
}

// idleness is how many times its CPU a call lasts, once it is its turn. It goes by the quicker
// calls, since the others may have waited for a neighbour.
func idleness(s load.Slice) float64 {
	if s.OK == 0 {
		return 0
	}
	cpu := float64(max(s.UpstreamCPU+min(s.DriverCPU, mostDriverCPU*time.Duration(s.OK)), 1)) / float64(s.OK)
	return float64(s.Latency.ValueAtQuantile(10)) / cpu / float64(max(s.PeakInFlight, 1))
}
