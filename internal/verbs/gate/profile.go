package gate

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/google/pprof/profile"
	"golang.org/x/sync/errgroup"

	"github.com/mcpquake/mcpquake/analysis/hotspot"
	"github.com/mcpquake/mcpquake/internal/base/progress"
	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/internal/engine/load"
	"github.com/mcpquake/mcpquake/internal/engine/profiler"
	"github.com/mcpquake/mcpquake/loadgen"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/targets"
)

// profileFor gives Go, which samples least often, some hundreds of samples.
const profileFor = 8 * time.Second

// profiled is one side's profile.
type profiled struct {
	hotspot.Profile
	profiler string
	pprof    *profile.Profile
}

// explain adds to a finished comparison where head's time went. Nothing that happens here changes the verdict.
func (g *gate) explain(ctx context.Context, result *results.Result, display *progress.Display) {
	bar := display.Begin("profile", 0)
	defer bar.Done()
	metrics := result.Comparison.Metrics
	cpu := slices.IndexFunc(metrics, func(d results.Difference) bool { return d.Metric == "cpu" && d.Base > 0 && d.Head > 0 })
	if cpu < 0 {
		note(result, "There is no profile, since the CPU of the builds could not be measured.")
		return
	}
	both, err := g.profileBoth(ctx)
	if err != nil {
		note(result, "There is no profile. %s", text.Line(cmp.Or(context.Cause(ctx), err).Error(), 500))
		return
	}
	// The paired rounds know the cost of a call far better than one profiled start does.
	both[0].CallMS, both[1].CallMS = metrics[cpu].Base, metrics[cpu].Head
	spots, flames := hotspot.Compare(both[0].Profile, both[1].Profile)
	saved := &results.Profile{Profiler: both[1].profiler, BaseMS: both[0].CallMS, HeadMS: both[1].CallMS, Flame: flames}
	result.Comparison.Hotspots, result.Comparison.Profile = spots, saved
	for i := range spots {
		spots[i].File = g.shorten(spots[i].File)
	}
	for i := range flames {
		flames[i].File = g.shorten(flames[i].File)
	}
	for i, side := range sideNames {
		if err := saveProfile(g.folder, side+".pprof", both[i].pprof); err != nil {
			note(result, "The profile of %s could not be saved: %v", side, err)
		} else {
			saved.Files = append(saved.Files, side+".pprof")
		}
	}
}

// profileBoth starts the builds afresh, and loads both at once, so that a neighbour slows them alike.
func (g *gate) profileBoth(ctx context.Context) (both [2]profiled, err error) {
	sides := newSides(g.sc)
	defer func() { err = errors.Join(err, sides[0].stop(), sides[1].stop()) }()
	dir := g.keeper.Dir()
	for _, s := range sides {
		s.sc.Arms, s.sc.Upstreams = []string{scenario.Pooled}, slices.Clone(s.sc.Upstreams)
		if s.sc.Upstreams[0].Env, err = profiler.Prepare(dir, s.sc.Upstreams[0].Env); err != nil {
			return both, err
		}
	}
	each := func(do func(ctx context.Context, i int, s *side) error) error {
		group, ctx := errgroup.WithContext(ctx)
		for i, s := range sides {
			group.Go(func() error { return s.blame(do(ctx, i, s)) })
		}
		return group.Wait()
	}
	// The servers live as long as the context that they are started with.
	if err := each(func(_ context.Context, _ int, s *side) error { return s.start(ctx, g.machine, g.folder) }); err != nil {
		return both, err
	}
	stage := loadgen.Stage{Rate: g.turns.rate, Concurrency: g.turns.inFlight, Duration: time.Second}
	if g.sc.Warmup != nil {
		stage.Duration = max(stage.Duration, *g.sc.Warmup)
	}
	var busy [2][]int
	err = each(func(ctx context.Context, i int, s *side) (err error) {
		busy[i], err = s.findBusy(ctx, stage)
		return err
	})
	if err != nil {
		return both, err
	}
	stage.Duration = profileFor
	err = each(func(ctx context.Context, i int, s *side) (err error) {
		both[i], err = s.profile(ctx, stage, busy[i], g.keeper)
		return err
	})
	return both, err
}

// findBusy warms the side up, and returns the server's processes that did the work.
func (s *side) findBusy(ctx context.Context, stage loadgen.Stage) ([]int, error) {
	pids := s.PIDs()
	before := profiler.TimesOf(pids...)
	delete(before, pids[0]) // the driver
	if _, err := s.slice(ctx, stage); err != nil {
		return nil, err
	}
	busy := before.Since().Busy()
	if len(busy) == 0 {
		return nil, errors.New("no process of it that can be seen serves the calls throughout, as when it is in a container, or each agent starts its own")
	}
	return busy, nil
}

func (s *side) profile(ctx context.Context, stage loadgen.Stage, pids []int, keeper *targets.Keeper) (p profiled, err error) {
	tool, err := profiler.For(pids[0], keeper.Dir(), keeper.Run)
	if err != nil {
		return p, err
	}
	var slice load.Slice
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		p.pprof, err = tool.Record(ctx, tool.Among(pids, keeper.Dir()), stage.Duration)
		return err
	})
	group.Go(func() (err error) {
		slice, err = s.slice(ctx, stage)
		return err
	})
	if err := group.Wait(); err != nil {
		return p, err
	}
	if slice.OK == 0 {
		return p, errors.New("no call succeeded while it was profiled")
	}
	p.profiler, p.Stacks = tool.Name, tool.Stacks(p.pprof)
	return p, nil
}

// shorten gives a file from the folder that head runs in, if it is below that.
func (g *gate) shorten(file string) string {
	dir, _ := filepath.Abs(g.sc.Gate.Head.Dir)
	real, _ := filepath.EvalSymlinks(dir)
	for _, prefix := range []string{dir, real, filepath.Join(g.keeper.Dir(), sideNames[1])} {
		if rest, found := strings.CutPrefix(file, filepath.ToSlash(prefix)+"/"); found && prefix != "" {
			return rest
		}
	}
	return file
}

// saveProfile never overwrites.
func saveProfile(folder *results.Folder, name string, p *profile.Profile) error {
	file, err := os.OpenFile(filepath.Join(folder.Path(), name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	return errors.Join(p.Write(file), file.Close())
}
