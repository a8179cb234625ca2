package profiler

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/pprof/profile"
	"github.com/shirou/gopsutil/v4/process"

	"github.com/mcpquake/mcpquake/internal/base/text"
)

const pySpyRate = 200

var (
	pythonLibrary = regexp.MustCompile(`(?i)/(site|dist)-packages/|/lib(64)?/python\d|/python\d*/lib/|^<`)
	eventLoop     = regexp.MustCompile(`/(asyncio/(runners|base_events)|trio/_core/_run)\.py$`)
)

func forPython(dir string, run Runner) *Profiler {
	return &Profiler{
		Name: "py-spy",
		record: func(ctx context.Context, pid int, window time.Duration) (*profile.Profile, error) {
			return runPySpy(ctx, run, pid, filepath.Join(dir, strconv.Itoa(pid)+".speedscope"), window)
		},
		library: func(f *profile.Function) bool { return pythonLibrary.MatchString(filepath.ToSlash(f.Filename)) },
	}
}

// findPySpy also looks beside the server's python, since a virtual environment need not be active.
func findPySpy(pid int) (string, error) {
	places := []string{"py-spy"}
	if command, _ := (&process.Process{Pid: int32(pid)}).CmdlineSlice(); len(command) > 0 {
		places = append(places, filepath.Join(filepath.Dir(command[0]), "py-spy"))
	}
	for _, place := range places {
		if found, err := exec.LookPath(place); err == nil {
			return found, nil
		}
	}
	return "", errors.New("it runs on Python, and py-spy is not on PATH; get it with: pip install py-spy")
}

func runPySpy(ctx context.Context, run Runner, pid int, output string, window time.Duration) (*profile.Profile, error) {
	pySpy, err := findPySpy(pid)
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, pySpy, "record", "--pid", strconv.Itoa(pid), "--duration", strconv.Itoa(int(window.Seconds())),
		"--rate", strconv.Itoa(pySpyRate), "--nonblocking", "--function", "--full-filenames", "--format", "speedscope", "--output", output)
	var said strings.Builder
	cmd.Stdout, cmd.Stderr = &said, &said
	err = run(cmd)
	if words := strings.ToLower(said.String()); err != nil && (strings.Contains(words, "permission denied") || strings.Contains(words, "root")) {
		return nil, errors.New("py-spy may not read its process; run as root, or on Linux allow it with: sudo sysctl kernel.yama.ptrace_scope=0")
	}
	if err != nil {
		return nil, fmt.Errorf("py-spy failed (%w): %s", err, text.Line(said.String(), 300))
	}
	data, err := os.ReadFile(output)
	if err != nil {
		return nil, err
	}
	return fromSpeedscope(data, window)
}

// fromSpeedscope reads py-spy's output, which has one list of samples for each thread.
func fromSpeedscope(data []byte, window time.Duration) (*profile.Profile, error) {
	var file struct {
		Profiles []struct{ Samples [][]uint }
		Shared   struct {
			Frames []struct {
				Name, File string
				Line       int64
			}
		}
	}
	if err := json.Unmarshal(data, &file); err != nil {
		return nil, fmt.Errorf("cannot read py-spy's profile: %w", err)
	}
	c := newConverter(time.Second/pySpyRate, window)
	for _, thread := range file.Profiles {
		for _, sample := range thread.Samples {
			var stack []frame
			for _, i := range slices.Backward(sample) {
				if i >= uint(len(file.Shared.Frames)) {
					return nil, errors.New("cannot read py-spy's profile: a sample names a frame that it lacks")
				}
				f := file.Shared.Frames[i]
				stack = append(stack, frame{f.Name, f.File, f.Line})
				// The function that started the event loop would be charged with all that runs on it.
				if eventLoop.MatchString(filepath.ToSlash(f.File)) {
					break
				}
			}
			c.add(stack, 1)
		}
	}
	return c.Profile, nil
}
