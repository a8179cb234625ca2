// Package capacity finds the highest rate at which an upstream holds an SLO, and what that rate costs.
package capacity

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	model "github.com/mcpquake/mcpquake/analysis/capacity"
	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/internal/engine/load"
	"github.com/mcpquake/mcpquake/internal/engine/run"
	"github.com/mcpquake/mcpquake/internal/engine/upstream"
	"github.com/mcpquake/mcpquake/loadgen"
	"github.com/mcpquake/mcpquake/results"
)

// defaultBudget is for each arm.
const defaultBudget = 40 * time.Second

// Rig is a load.Generator, or several that act as one.
type Rig interface {
	Result() *results.Result
	Arm(load.Slice) results.Arm
	Slice(context.Context, ...loadgen.Stage) (load.Slice, error)
	Apart(ctx context.Context, operation string, stage loadgen.Stage) (load.Slice, error)
	Usage() load.Usages
	Close() error
}

// Generators send a search's load.
type Generators struct {
	Open func(ctx context.Context, sc *scenario.Scenario, arm string) (Rig, error)
	Run  func(context.Context, *scenario.Scenario, run.Options) (*results.Result, error)
}

var thisMachine = Generators{Run: run.Run, Open: func(ctx context.Context, sc *scenario.Scenario, arm string) (Rig, error) {
	return load.Open(ctx, sc, arm, upstream.Options{})
}}

// Run is Search on this machine alone.
func Run(ctx context.Context, sc *scenario.Scenario, opts run.Options) (*results.Result, error) {
	return Search(ctx, sc, opts, thisMachine)
}

// Search searches each arm in turn. The first arm is the answer, and the others stand beside it.
func Search(ctx context.Context, sc *scenario.Scenario, opts run.Options, generators Generators) (*results.Result, error) {
	started := time.Now()
	arms := slices.Clone(sc.Arms)
	if i := slices.Index(arms, scenario.Pooled); i > 0 {
		arms[0], arms[i] = arms[i], arms[0]
	}
	objectives := make([]objective, len(arms))
	var err error
	for i, arm := range arms {
		if objectives[i], err = parseObjective(sc.Capacity.SLO, arm); err != nil {
			return nil, &scenario.UsageError{Message: err.Error()}
		}
	}
	budget := cmp.Or(sc.Duration, max(defaultBudget, journeysInBudget*sc.Journeys.Pauses())*time.Duration(len(arms)))
	deadline := started.Add(budget)
	// A short budget, or one for journeys, goes to the search alone, unless the kill was asked for.
	agents := len(sc.Journeys) > 0
	roomy := budget >= 20*time.Second && !agents
	kills := canKill(sc) && (roomy || len(sc.Faults) > 0 || objectives[0].boundsRecovery())
	sessions := roomy && seen(sc.Upstreams[0]) && len(sc.Upstreams) == 1
	if kills {
		deadline = deadline.Add(-min(killTakes, budget/3))
	}
	if sessions {
		deadline = deadline.Add(-sessionsTake)
	}

	var result *results.Result
	var searches []*search
	for i, arm := range arms {
		s := &search{sc: sc, budget: budget, arm: arm, objective: objectives[i], progress: opts.Progress, generators: generators}
		err = s.run(ctx, time.Now().Add(time.Until(deadline)/time.Duration(len(arms)-i)))
		if s.result != nil {
			result, searches = cmp.Or(result, s.result), append(searches, s)
		}
		if err != nil {
			break
		}
	}
	if result == nil {
		return nil, err
	}

	result.Notes = append(result.Notes, balancing(sc, result.Workload)...)
	first := searches[0]
	var kill results.Arm
	if err == nil && first.answer.MaxRatePerS > 0 {
		if sessions {
			err = first.priceSessions(ctx)
		}
		if kills && err == nil {
			kill, err = first.kill(ctx)
		} else if canKill(sc) && !kills && !agents {
			first.notes = append(first.notes, "Recovery and the cost of a session are measured with a --duration of 20s or more.")
		}
	}
	for i, s := range searches {
		s.report(result, kill, i == 0)
	}
	result.Started, result.DurationMS = started.UTC(), float64(time.Since(started).Milliseconds())
	switch {
	case ctx.Err() != nil:
		result.Partial, err = "interrupted", nil
	case err != nil:
		result.Partial = text.Line(err.Error(), 300)
	}
	result.Decide()
	return result, err
}

// report adds the arm and its answer to the result. Only the first arm is judged.
func (s *search) report(result *results.Result, kill results.Arm, first bool) {
	answer, arm := s.answer, s.shown
	answer.Arm, answer.SLO = s.arm, strings.Join(s.sc.Capacity.SLO, ", ")
	answer.BoundsMS = s.objective.bounds()
	if replicas := s.sc.Upstreams[0].Replicas; replicas > 1 {
		answer.Replicas = replicas
	}
	if n := s.sc.Capacity.PlanAgents; n > 0 {
		answer.Plan = model.PlanAgents(answer, n, s.sc.Capacity.Headroom)
	} else if s.sc.Capacity.PlanRate > 0 {
		answer.Plan = model.Plan(answer, s.sc.Capacity.PlanRate, s.sc.Capacity.Headroom)
	}
	if asked := s.sc.Capacity.PlanAgents > 0 || s.sc.Capacity.PlanRate > 0; asked && answer.Plan == nil && answer.MaxRatePerS > 0 {
		s.note("There is no plan for the %s arm, since its answer was not confirmed.", s.arm)
	}
	result.Notes = append(result.Notes, s.notes...)
	if !first {
		result.Arms = append(result.Arms, arm)
		result.Capacity.Others = append(result.Capacity.Others, answer)
		return
	}
	arm.Checks = []results.Check{s.check()}
	if arm.Checks[0].Verdict == results.Inconclusive && s.holds.RatePerS > 0 {
		result.Obstacle = arm.Checks[0].Summary
	}
	if answer.MaxRatePerS > 0 {
		arm.Checks = append(arm.Checks, s.objective.judge(arm, kill.Faults, answer.LimitedBy == "generator")...)
	}
	for _, check := range kill.Checks {
		if check.Name == "recovers" || check.Name == "backend-recovers" {
			arm.Checks = append(arm.Checks, check)
		}
	}
	result.Arms, result.Capacity = append(result.Arms, arm), &answer
	if answer.BackendFault != "" && kill.Name != "" {
		// It is there for its timeline. Its one verdict that holds at this load is above.
		kill.Checks = []results.Check{}
		result.Arms = append(result.Arms, kill)
	}
}

func (s *search) check() results.Check {
	check := results.Check{Name: "capacity", Verdict: results.Inconclusive, Rule: "some load holds the SLO in a long trial"}
	switch {
	case s.answer.Confirmed:
		check.Verdict, check.Summary = results.Pass, fmt.Sprintf("%s held for %s", s.word(s.holds), text.Duration(s.holds.Length))
	case s.holds.RatePerS > 0:
		why := cmp.Or(s.objective.unjudged(s.shown), "the time ran out before that was confirmed")
		check.Summary = fmt.Sprintf("%s held for %s, but %s; it needs about --duration %s", s.word(s.holds), text.Duration(s.holds.Length), why, s.needs)
	case s.shown.Calls.OK == 0 && s.shown.Calls.Failed > 0:
		check.Summary = "no call succeeded"
	case s.breaks.RatePerS == 0:
		check.Summary = "the time ran out before any rate was tried; raise --duration"
	case s.breaks.unsettled:
		check.Summary = fmt.Sprintf("at %s %s; raise --duration", s.word(s.breaks), s.breaks.broke)
	default:
		check.Summary = fmt.Sprintf("the SLO breaks even at %s: %s", s.word(s.breaks), s.breaks.broke)
		// A search that the time cut short has not seen that nothing holds.
		if s.breaks.limit == "" && !slices.ContainsFunc(s.trials, trial.held) {
			check.Verdict = results.Fail
		}
	}
	return check
}

func canKill(sc *scenario.Scenario) bool {
	u := sc.Upstreams[0]
	return len(sc.Faults) > 0 || sc.Faults == nil && (u.Owned() || u.RestartCmd != "")
}

// withRig runs use on a rig of its own.
func (s *search) withRig(ctx context.Context, sc *scenario.Scenario, arm string, use func(Rig) error) error {
	rig, err := s.generators.Open(ctx, sc, arm)
	if err != nil {
		return err
	}
	err = use(rig)
	return errors.Join(err, rig.Close())
}
