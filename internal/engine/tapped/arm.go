// Package tapped runs an arm that is judged: a tap before each server, faults beside the load, and a look at what is left.
package tapped

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/internal/engine/churn"
	"github.com/mcpquake/mcpquake/internal/engine/driver"
	"github.com/mcpquake/mcpquake/internal/engine/gateway"
	"github.com/mcpquake/mcpquake/internal/engine/load"
	"github.com/mcpquake/mcpquake/internal/engine/observe"
	"github.com/mcpquake/mcpquake/internal/engine/subject"
	"github.com/mcpquake/mcpquake/internal/engine/upstream"
	"github.com/mcpquake/mcpquake/loadgen"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
	"github.com/mcpquake/mcpquake/targets"
	"github.com/mcpquake/mcpquake/targets/tap"
)

// Options are how a run takes part in a tapped arm. All but Ready are optional.
type Options struct {
	load.Output
	Fleet *upstream.Fleet
	// Ready is called before the load.
	Ready func(context.Context) error
	// Watch gets the arm so far about once a second. Its error ends the arm.
	Watch func(load.Outcome) error
	// Probe reads the upstream's goroutines and heap, or returns zeros. port is the first upstream's.
	Probe func(ctx context.Context, port string) (goroutines, heapBytes int64)
	// Driver, with DriverEnv, replaces the driver by a program that holds someone else's client.
	Driver, DriverEnv []string
	// Sustained is for an arm that is watched for trends: its faults come round in cycles, and it is sampled more often.
	Sustained bool
}

// foreign is true if the client that is judged is not ours.
func (o Options) foreign(sc *scenario.Scenario) bool { return sc.Audit != nil || o.Driver != nil }

type arm struct {
	Options
	sc        *scenario.Scenario
	name      string
	stages    []loadgen.Stage
	servers   *upstream.Set
	plan      driver.Plan
	observer  *observe.Observer
	taps      []*tap.Tap
	generator *load.Generator
	// subject is nil unless a program is audited.
	subject *subject.Subject
	sampler sampler
	churns  []*churn.Churn
	// baseline is the driver's descriptors before its first call.
	baseline int64
	// notes are complete before the load begins.
	notes []string
}

// Refuse returns the error that the arm would end in, if that can be known before anything runs.
func Refuse(sc *scenario.Scenario, name string, opts Options) error {
	return cmp.Or(refuseImpossibleFaults(sc, opts.foreign(sc)), load.RequireDescriptors(sc, stagesOf(sc, name), true))
}

// Run returns the arm once any load has run, also beside an error.
func Run(ctx context.Context, sc *scenario.Scenario, name string, opts Options) (outcome load.Outcome, err error) {
	a := &arm{Options: opts, sc: sc, name: name, stages: stagesOf(sc, name)}
	if a.servers, err = upstream.Open(ctx, sc, upstream.Options{Fleet: opts.Fleet, ForeignClient: a.foreign(), Deploys: !a.foreign(), Folder: opts.Folder, Arms: name}); err != nil {
		return outcome, err
	}
	defer func() { err = a.servers.Scrubbed(errors.Join(err, a.close())) }()
	if err := a.open(ctx); err != nil {
		return outcome, err
	}
	if err := a.generator.Discover(ctx, a.callLength()); err != nil {
		return outcome, a.explain(err)
	}
	outcome = a.generator.Outcome()
	plan, err := a.faultPlan(ctx)
	if err != nil {
		return outcome, err
	}
	if err := a.prepareChurn(ctx); err != nil {
		return outcome, err
	}
	follower, err := a.Follow(name, a.stages)
	if err != nil {
		return outcome, err
	}
	follower.Faults = func() (n int) { a.observer.Look(func(s *observe.State) { n = s.Faults }); return n }
	follower.Memory = a.sampler.memory
	a.generator.OnInterval = follower.Interval
	if err := a.Ready(ctx); err != nil {
		return outcome, errors.Join(err, follower.Close())
	}

	slice, err := a.runLoad(ctx, plan)
	if limit := load.Hampered(sc, slice); limit != "" {
		a.observer.Record(journal.Event{Kind: journal.Hampered, Text: limit})
	}
	err = errors.Join(err, follower.Close(), a.inspect(ctx, err))
	if err == nil {
		err = a.probeGateway(ctx)
	}
	if errors.Is(err, load.ErrStuck) {
		// every-call-ends has said so.
		err = nil
	}
	return a.outcome(slice), err
}

func stagesOf(sc *scenario.Scenario, name string) []loadgen.Stage {
	switch {
	case gateway.Suffice(sc) && sc.Faults == nil:
		return load.Stages(sc, loadgen.Stage{Concurrency: 1, Duration: 100 * time.Millisecond})
	// A few calls at full speed would be over before the second fault.
	case sc.Calls > 0 && sc.Calls < 20_000 && sc.Rate == 0 && sc.Concurrency == 0 && (sc.Faults == nil || len(sc.Faults) > 0):
		return []loadgen.Stage{load.ShardOf(sc, loadgen.Stage{Rate: float64(sc.Calls) / nominal.Seconds(), Calls: sc.Calls})}
	case name == scenario.PerCallChaos:
		return load.Stages(sc, loadgen.Stage{Concurrency: upstream.UsersDefaults.Timed.Concurrency, Duration: nominal})
	}
	return load.Stages(sc, upstream.DefaultsFor(sc).Tapped)
}

// callLength is Long only for a closed loop that is meant to keep thousands in flight.
func (a *arm) callLength() upstream.CallLength {
	if sc := a.sc; sc.Audit != nil || a.Sustained || sc.Rate > 0 || sc.Concurrency > 0 && sc.Concurrency < 500 {
		return upstream.Short
	}
	return upstream.Long
}

func (a *arm) foreign() bool { return a.Options.foreign(a.sc) }

// open starts the taps, the subject and the driver.
func (a *arm) open(ctx context.Context) (err error) {
	a.plan = load.PlanFor(a.servers, a.name)
	a.plan.Observed, a.plan.Foreign, a.plan.CancelFirst = true, a.sc.Audit != nil, !a.foreign() && a.mayCancel()
	watching := observe.Options{Setup: a.setup(), Origin: a.plan.Origin, Secrets: &a.servers.Secrets, Full: a.sc.FullJournal}
	if a.Folder != nil {
		if watching.Journal, err = a.Folder.Journal(a.name); err != nil {
			return err
		}
	}
	a.observer = observe.New(watching)
	for _, u := range a.servers.Servers {
		wire, server, err := Tap(a.servers, u, tap.Options{Record: a.observer.RecorderFor(u.Index), Marker: a.plan.Marker})
		if err != nil {
			return err
		}
		a.taps, a.plan.Servers = append(a.taps, wire), append(a.plan.Servers, server)
	}
	command := targets.Command{Argv: a.Driver, Env: a.DriverEnv}
	if a.sc.Audit != nil {
		if a.subject, err = subject.Start(ctx, a.servers, a.plan.Servers, a.observer.Record); err != nil {
			return err
		}
		a.plan.Servers, command.ExtraFiles = slices.Repeat([]driver.Server{a.subject.Front}, len(a.taps)), a.subject.Files()
		defer a.subject.ReleasePipes()
	}
	if a.generator, err = load.Start(a.servers, a.name, a.plan, command, witness{a.observer, &a.sampler, a.foreign()}); err != nil {
		return err
	}
	if a.subject != nil {
		a.generator.SubjectRunning = a.subject.Running
	}
	a.countDescriptors(journal.Baseline)
	return nil
}

// witness passes the driver's news on to the judge and the sampler.
type witness struct {
	*observe.Observer
	sampler *sampler
	foreign bool
}

func (w witness) News(news *driver.News) error {
	w.sampler.hear(news)
	return w.Fold(news)
}

func (w witness) ExpectsFailures() (faulted bool) {
	w.Look(func(s *observe.State) { faulted = s.Faults > 0 })
	return faulted || w.foreign
}

func (w witness) Handshakes() (n int64) {
	w.Look(func(s *observe.State) { n = s.Wire().Initializes })
	return n
}

// explain adds what only the tap or the subject's stderr knows of a failed discovery.
func (a *arm) explain(err error) error {
	if scenario.IsUsage(err) {
		return err
	}
	if a.subject != nil {
		return a.subject.Explain(err)
	}
	var refusal string
	a.observer.Look(func(s *observe.State) { refusal = s.Refusal })
	if refusal != "" {
		return fmt.Errorf("cannot reach %s: %s", a.servers.Servers[0].Title, refusal)
	}
	return err
}

// runLoad runs the load with the faults beside it. The load goes on past its
// duration if that is what it takes to inject every fault and see the recovery.
func (a *arm) runLoad(ctx context.Context, plan faultPlan) (load.Slice, error) {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	beside, loadEnded := context.WithCancel(ctx)
	var helpers sync.WaitGroup
	helpers.Go(func() {
		if err := a.inject(ctx, plan); err != nil {
			fail(err)
		}
		_ = a.generator.Call("Release", nil, nil)
	})
	helpers.Go(func() {
		if err := a.watch(beside); err != nil {
			fail(err)
		}
	})
	for _, c := range a.churns {
		helpers.Go(func() { c.Run(beside, a.sc.Soak.Churn/float64(max(a.sc.Shard.Count, 1))) })
	}
	if a.subject != nil {
		helpers.Go(func() { a.subject.Watch(beside, func() { _ = a.generator.Call("Stop", nil, nil) }) })
	}
	slice, err := a.generator.Hold(ctx, a.stages)
	if errors.Is(err, load.ErrStuck) {
		a.observer.Record(journal.Event{Kind: journal.LoadEnded})
		_ = a.observer.FoldAll()
	}
	if err != nil {
		fail(err)
	}
	loadEnded()
	helpers.Wait()
	return slice, context.Cause(ctx)
}

// close ends whatever open got as far as starting.
func (a *arm) close() error {
	var errs []error
	if a.generator != nil {
		errs = append(errs, a.generator.Close())
	}
	if a.subject != nil {
		a.subject.Stop()
	}
	for _, wire := range a.taps {
		wire.Close()
	}
	errs = append(errs, a.servers.Close())
	if a.observer != nil {
		errs = append(errs, a.observer.Close())
	}
	return errors.Join(errs...)
}

func (a *arm) outcome(slice load.Slice) load.Outcome {
	saved := a.generator.Arm(slice)
	saved.LatencyBasis, saved.ThroughputBasis, saved.Load = load.Basis(a.sc, a.stages), load.Basis(a.sc, a.stages), load.Describe(a.sc, a.stages)
	saved.Resources, saved.Sessions = a.sampler.list(), a.sessions()
	report := a.observer.Report()
	a.observer.Look(func(s *observe.State) { saved.Wire = new(s.Wire()) })
	saved.Wire.Processes += a.servers.BorrowedProcesses()
	saved.Checks, saved.Faults = report.Checks, report.Faults
	report.Book(&saved)
	outcome := a.generator.Outcome()
	a.observer.Look(func(s *observe.State) { outcome.Overhead, outcome.Depth = s.Costs() })
	outcome.Arms, outcome.Notes = []results.Arm{saved}, slices.Concat(outcome.Notes, a.notes, report.Notes)
	return outcome
}
