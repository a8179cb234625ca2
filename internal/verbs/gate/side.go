package gate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/shirou/gopsutil/v4/cpu"

	"github.com/mcpquake/mcpquake/analysis"
	"github.com/mcpquake/mcpquake/analysis/ab"
	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/internal/engine/load"
	"github.com/mcpquake/mcpquake/internal/engine/upstream"
	"github.com/mcpquake/mcpquake/loadgen"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
	"github.com/mcpquake/mcpquake/targets"
)

// build is one start of one side, with its driver.
type build interface {
	Result() *results.Result
	Arm(load.Slice) results.Arm
	Judge(results.Arm, load.Slice) analysis.Report
	Slice(context.Context, ...loadgen.Stage) (load.Slice, error)
	Call(command string, args, reply any) error
	PIDs() []int
	Crashes() []journal.Event
	Close() error
}

// machine is where builds run.
type machine struct {
	start func(context.Context, *scenario.Scenario, upstream.Options) (build, error)
	pin   func(turn int, pids ...int) (release func() error, err error)
	// idle is the time that its CPUs have stood idle, together.
	idle func() time.Duration
}

func idleTime() time.Duration {
	times, _ := cpu.Times(false)
	if len(times) == 0 {
		return 0
	}
	return time.Duration((times[0].Idle + times[0].Iowait) * float64(time.Second))
}

var thisMachine = machine{pin: targets.Pin, idle: idleTime, start: func(ctx context.Context, sc *scenario.Scenario, options upstream.Options) (build, error) {
	return load.Open(ctx, sc, sc.Arms[0], options)
}}

// side is base or head, through all its starts.
type side struct {
	name string
	sc   *scenario.Scenario
	// build is the latest start, which still describes the side once it is closed.
	build
	running bool
	// all sums the measured slices; turns and parallel those of one view.
	all, turns, parallel load.Slice
	shapes               ab.Replies
}

func newSides(sc *scenario.Scenario) [2]*side {
	base := *sc
	base.Journeys = withoutPauses(sc.Journeys)
	head := base
	base.Driver = sc.Gate.BaseDriver
	head.Upstreams, head.Driver = []scenario.Upstream{sc.Gate.Head}, sc.Gate.HeadDriver
	return [2]*side{{name: sideNames[0], sc: &base, shapes: ab.Replies{}}, {name: sideNames[1], sc: &head, shapes: ab.Replies{}}}
}

// withoutPauses leaves only the steps that are nothing but a pause, which a later step may depend on.
func withoutPauses(journeys scenario.Journeys) scenario.Journeys {
	journeys = slices.Clone(journeys)
	for i := range journeys {
		journeys[i].Steps = hurried(journeys[i].Steps)
	}
	return journeys
}

func hurried(steps []scenario.Step) []scenario.Step {
	steps = slices.Clone(steps)
	for i := range steps {
		if step := &steps[i]; step.Label() != "" || step.Parallel != nil {
			step.Think, step.Parallel = scenario.Range[time.Duration]{}, hurried(step.Parallel)
		}
	}
	return steps
}

// slice passes over a driver that gives up because every call fails: that is what the errors are compared for.
func (s *side) slice(ctx context.Context, stage loadgen.Stage) (load.Slice, error) {
	slice, err := s.Slice(ctx, stage)
	switch {
	case load.IsHalt(err) && len(s.Crashes()) == 0:
		return slice, nil
	case err == nil && (slice.Shortage != 0 || slice.Late > 0):
		// Such errors are this machine's, and must not be held against a build.
		return slice, errors.New(slice.Limit())
	}
	return slice, err
}

func (s *side) start(ctx context.Context, m machine, folder *results.Folder) error {
	started, err := m.start(ctx, s.sc, upstream.Options{Folder: folder, Arms: s.name})
	if err == nil {
		s.build, s.running = started, true
	} else if gate := s.sc.Gate; s.name == sideNames[0] && gate.BaseRef != "" && gate.BuildCmd == "" && !scenario.IsUsage(err) {
		err = fmt.Errorf("%w\nThe copy of %s has only what is committed; install or build the rest with --build-cmd", err, gate.BaseRef)
	}
	return err
}

func (s *side) stop() error {
	if !s.running {
		return nil
	}
	s.running = false
	return s.Close()
}

// pairing does something to both sides, and names the side in its error.
type pairing func(do func(i int, s *side) error) error

func (g *gate) atOnce(do func(int, *side) error) error {
	var errs [2]error
	var both sync.WaitGroup
	for _, i := range g.random.Perm(2) {
		both.Go(func() { errs[i] = g.sides[i].blame(do(i, g.sides[i])) })
	}
	both.Wait()
	return cmp.Or(errs[:]...)
}

func (g *gate) inTurns(do func(int, *side) error) error {
	for _, i := range g.random.Perm(2) {
		if err := do(i, g.sides[i]); err != nil {
			return g.sides[i].blame(err)
		}
	}
	return nil
}

func (s *side) blame(err error) error {
	if err != nil {
		return fmt.Errorf("%s: %w", s.name, err)
	}
	return nil
}

// stretch is a slice as the statistics take it. Its CPU is that of what the gate is about.
func (g *gate) stretch(slice load.Slice) ab.Stretch {
	s := ab.Stretch{Slice: ab.Slice{Latency: slice.Latency, Errors: slice.Failed + slice.Shed, Elapsed: slice.Elapsed}}
	if g.sc.Gate.BaseDriver != "" {
		s.CPU = slice.DriverCPU
	}
	if g.gatesServers() && !g.unseen {
		s.CPU += slice.UpstreamCPU
	}
	if len(slice.Operations) > 1 {
		s.Operations = map[string]ab.Slice{}
		for _, op := range slice.Operations {
			s.Operations[op.Name] = ab.Slice{Latency: op.Latency.Histogram, Errors: op.Failed + op.Shed}
		}
	}
	return s
}

func (g *gate) gatesServers() bool {
	return g.sc.Gate.BaseDriver == "" || g.sc.Gate.Head.Shown != g.sc.Upstreams[0].Shown
}
