package capacity

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/loadgen"
	"github.com/mcpquake/mcpquake/results"
)

// gaveOut says what ended the search, by the lowest trial that broke and the CPU of those above it.
func (s *search) gaveOut(rig Rig) string {
	b := s.breaks
	if b.RatePerS == 0 || b.unsettled {
		return ""
	}
	var cores float64
	for _, t := range s.trials {
		if t.RatePerS >= b.RatePerS {
			cores = max(cores, t.cores)
		}
	}
	at := fmt.Sprintf("At %s, %s", s.word(b), b.broke)
	commonest := rig.Arm(b.Slice).Errors
	switch {
	case b.limit != "":
		return fmt.Sprintf("Perhaps not the server: %s. %s.", b.limit, at)
	case b.Failed*100 > b.OK && len(commonest) > 0:
		return fmt.Sprintf("Calls failed, most often with %q. %s.", text.Line(commonest[0].Text, 160), at)
	case b.UpstreamCPU < leastCPU && b.UpstreamRSS == 0:
		return at + ". The server's CPU could not be seen."
	case cores > 1.3:
		return fmt.Sprintf("Probably its CPU: it kept up to %s cores busy. %s.", text.Figure(cores), at)
	case cores > 0.7:
		return fmt.Sprintf("Its CPU: it kept %s cores busy, and one thread can use only one. %s.", text.Figure(cores), at)
	}
	return fmt.Sprintf("Not its CPU, of which it used at most %s cores: calls wait for something, such as a pool, a lock or a backend. %s.", text.Figure(cores), at)
}

// pricingEach is how long one operation is run apart, for at most mostPriced of them.
const pricingEach, mostPriced = 500 * time.Millisecond, 12

// pricingTakes is 0 where there is nothing to tell apart, or no time for it.
func (s *search) pricingTakes() time.Duration {
	if len(s.idle.Operations) < 2 || s.idle.UpstreamRSS == 0 || s.budget < 20*time.Second {
		return 0
	}
	return min(pricingEach*time.Duration(min(len(s.idle.Operations), mostPriced)), s.budget/10)
}

// priceOperations shares out the server's CPU at the answer, by what each operation costs alone and how often it came.
func (s *search) priceOperations(ctx context.Context, rig Rig) error {
	if s.pricingTakes() == 0 || s.answer.CPUMicrosPerCall == nil {
		return nil
	}
	made := slices.DeleteFunc(slices.Clone(s.holds.Operations), func(op loadgen.Tally) bool { return op.OK == 0 })
	// Those in which most time was spent can have used most CPU.
	spent := func(op loadgen.Tally) float64 {
		if op.Latency.Histogram == nil {
			return 0
		}
		return float64(op.OK) * op.Latency.Mean()
	}
	slices.SortStableFunc(made, func(a, b loadgen.Tally) int { return cmp.Compare(spent(b), spent(a)) })
	priced := made[:min(len(made), mostPriced)]
	var costs []results.Cost
	var total float64
	var unknown []string
	for i, op := range made {
		micros, ok := 0.0, false
		if i < len(priced) {
			var err error
			if micros, ok, err = priceOne(ctx, rig, op.Name, s.pricingTakes()/time.Duration(len(priced))); err != nil {
				return err
			}
		}
		if !ok {
			unknown = append(unknown, op.Name)
			continue
		}
		costs = append(costs, results.Cost{Name: op.Name, CPUMicros: micros, Share: micros * float64(op.OK)})
		total += micros * float64(op.OK)
	}
	if total == 0 {
		return nil
	}
	for i := range costs {
		costs[i].Share /= total
	}
	slices.SortStableFunc(costs, func(a, b results.Cost) int { return cmp.Compare(b.Share, a.Share) })
	s.answer.Costs = costs
	if len(unknown) > 0 {
		s.note("The shares of CPU leave out %s that could not be measured apart, such as %s.", text.Count(len(unknown), "operation"), unknown[0])
	}
	return nil
}

// priceOne takes the difference between one call and many, which cancels the steps that lead to it.
func priceOne(ctx context.Context, rig Rig, name string, within time.Duration) (micros float64, ok bool, err error) {
	began := time.Now()
	one, err := rig.Apart(ctx, name, loadgen.Stage{Concurrency: 1, Calls: 1})
	if err != nil || one.Failed > 0 {
		return 0, false, err
	}
	each := max(one.Wall, time.Microsecond)
	for calls := int64(0); calls < 10_000; {
		next := min(int64((within-time.Since(began))/each), 8*max(calls, 2))
		if calls > 0 && next <= calls {
			break
		}
		calls = max(next, 3)
		many, err := rig.Apart(ctx, name, loadgen.Stage{Concurrency: 1, Calls: calls})
		if err != nil || many.Failed > 0 {
			return 0, false, err
		}
		micros, each = float64(max(many.UpstreamCPU-one.UpstreamCPU, 0).Microseconds())/float64(calls-1), max(many.Wall/time.Duration(calls), time.Microsecond)
	}
	return micros, true, nil
}
