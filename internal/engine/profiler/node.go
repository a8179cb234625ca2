package profiler

import (
	"cmp"
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/pprof/profile"
)

//go:embed preload.cjs
var preload []byte

// v8Period is V8's default.
const v8Period = time.Millisecond

// Prepare returns env with what lets a Node server be profiled later. Other runtimes pass it over.
// dir is a folder of the caller's, which must outlive the server.
func Prepare(dir string, env []string) ([]string, error) {
	script := filepath.Join(dir, "preload.cjs")
	options := os.Getenv("NODE_OPTIONS")
	for _, pair := range env {
		if value, found := strings.CutPrefix(pair, "NODE_OPTIONS="); found {
			options = value
		}
	}
	quoted := strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(script)
	return append(slices.Clone(env), "NODE_OPTIONS="+options+` --require "`+quoted+`"`), os.WriteFile(script, preload, 0o600)
}

func forNode(dir string) *Profiler {
	return &Profiler{
		Name: "V8's profiler",
		record: func(ctx context.Context, pid int, window time.Duration) (*profile.Profile, error) {
			return askNode(ctx, filepath.Join(dir, strconv.Itoa(pid)), window)
		},
		library: func(f *profile.Function) bool {
			return f.Filename == "" || strings.HasPrefix(f.Filename, "node:") || strings.Contains(f.Filename, "/node_modules/") ||
				strings.HasSuffix(f.Filename, filepath.Base(dir)+"/preload.cjs")
		},
	}
}

func askNode(ctx context.Context, stem string, window time.Duration) (*profile.Profile, error) {
	select {
	case <-time.After(window):
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if err := os.WriteFile(stem+".request", nil, 0o600); err != nil {
		return nil, err
	}
	tick := time.NewTicker(50 * time.Millisecond)
	defer tick.Stop()
	for {
		if data, err := os.ReadFile(stem + ".cpuprofile"); err == nil {
			return fromV8(data, window)
		}
		select {
		case <-tick.C:
		case <-ctx.Done():
			return nil, errors.New("no profile came from Node; whatever starts it must pass NODE_OPTIONS on")
		}
	}
}

// fromV8 reads a Profiler.Profile of the DevTools protocol, and keeps its last window.
func fromV8(data []byte, window time.Duration) (*profile.Profile, error) {
	var v8 struct {
		Nodes []struct {
			ID        int
			Children  []int
			CallFrame struct {
				FunctionName, URL string
				LineNumber        int64
			}
		}
		Samples []int
		// The times are in microseconds, and each delta is from the sample before.
		StartTime, EndTime float64
		TimeDeltas         []float64
	}
	if err := json.Unmarshal(data, &v8); err != nil {
		return nil, fmt.Errorf("cannot read V8's profile: %w", err)
	}
	frames, callers, samples := map[int]frame{}, map[int]int{}, map[int]int64{}
	for _, n := range v8.Nodes {
		file := n.CallFrame.URL
		if address, err := url.Parse(file); err == nil && address.Scheme == "file" {
			file = address.Path
		}
		frames[n.ID] = frame{cmp.Or(n.CallFrame.FunctionName, "(anonymous)"), file, n.CallFrame.LineNumber + 1}
		for _, child := range n.Children {
			callers[child] = n.ID
		}
	}
	at := v8.StartTime
	for i, id := range v8.Samples[:min(len(v8.Samples), len(v8.TimeDeltas))] {
		at += v8.TimeDeltas[i]
		if v8.EndTime-at <= float64(window.Microseconds()) {
			samples[id]++
		}
	}
	c := newConverter(v8Period, window)
	for _, n := range v8.Nodes {
		if samples[n.ID] == 0 || n.CallFrame.FunctionName == "(idle)" {
			continue
		}
		var stack []frame
		// Only the root, which is no function, has no caller.
		for id := n.ID; callers[id] != 0 && len(stack) < len(frames); id = callers[id] {
			stack = append(stack, frames[id])
		}
		c.add(stack, samples[n.ID])
	}
	return c.Profile, nil
}
