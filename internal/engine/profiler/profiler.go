// Package profiler takes a CPU profile of a running server, by its runtime's own means.
package profiler

import (
	"context"
	"debug/buildinfo"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/google/pprof/profile"
	"github.com/shirou/gopsutil/v4/process"
	"golang.org/x/sync/errgroup"

	"github.com/mcpquake/mcpquake/analysis/hotspot"
	"github.com/mcpquake/mcpquake/internal/base/text"
)

// patience is how long past its window a profiler may take.
const patience = 20 * time.Second

// A Runner runs a command to its end, and sees to it that it does not outlive us.
type Runner func(*exec.Cmd) error

// Profiler profiles the processes of one runtime.
type Profiler struct {
	Name   string
	record func(ctx context.Context, pid int, window time.Duration) (*profile.Profile, error)
	// library tells the runtime's functions and those of dependencies from the server's own.
	library func(*profile.Function) bool
}

// For chooses by the program that the process runs. dir is the folder that Prepare was given.
func For(pid int, dir string, run Runner) (*Profiler, error) {
	program, err := (&process.Process{Pid: int32(pid)}).Exe()
	if err != nil {
		return nil, fmt.Errorf("cannot tell what its process runs: %w", err)
	}
	if info, err := buildinfo.ReadFile(program); err == nil {
		return forGo(info.Main.Path), nil
	}
	switch name := strings.ToLower(filepath.Base(program)); {
	case strings.HasPrefix(name, "node"):
		return forNode(dir), nil
	case strings.HasPrefix(name, "python"):
		return forPython(dir, run), nil
	}
	return nil, fmt.Errorf("its work is done by %s, and only Node, Python and Go can be profiled", text.Line(filepath.Base(program), 60))
}

// Among leaves out the processes that another runtime runs.
func (p *Profiler) Among(pids []int, dir string) []int {
	return slices.DeleteFunc(slices.Clone(pids), func(pid int) bool {
		other, err := For(pid, dir, nil)
		return err != nil || other.Name != p.Name
	})
}

// Record samples the processes together, for a window of whole seconds.
func (p *Profiler) Record(ctx context.Context, pids []int, window time.Duration) (*profile.Profile, error) {
	ctx, cancel := context.WithTimeout(ctx, window+patience)
	defer cancel()
	profiles := make([]*profile.Profile, len(pids))
	var all errgroup.Group
	for i, pid := range pids {
		all.Go(func() (err error) {
			profiles[i], err = p.record(ctx, pid, window)
			return err
		})
	}
	if err := all.Wait(); err != nil {
		return nil, err
	}
	merged, err := profile.Merge(profiles)
	if err == nil && len(merged.Sample) == 0 {
		err = errors.New(p.Name + " never found it at work")
	}
	return merged, err
}

// Stacks reads a profile that Record gave.
func (p *Profiler) Stacks(recorded *profile.Profile) (stacks []hotspot.Stack) {
	for _, sample := range recorded.Sample {
		var frames []hotspot.Frame
		for i := len(sample.Location) - 1; i >= 0; i-- {
			// A location has several lines where calls were inlined.
			lines := sample.Location[i].Line
			for j := len(lines) - 1; j >= 0; j-- {
				f := lines[j].Function
				frames = append(frames, hotspot.Frame{Function: f.Name, File: filepath.ToSlash(f.Filename), Line: f.StartLine, Library: p.library(f)})
			}
		}
		if len(frames) > 0 {
			stacks = append(stacks, hotspot.Stack{Frames: frames, Samples: sample.Value[0]})
		}
	}
	return stacks
}
