package soak

import (
	"bytes"
	"context"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
	"go.uber.org/goleak"

	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/internal/engine/run"
	"github.com/mcpquake/mcpquake/results"
)

func TestMain(m *testing.M) {
	run.Reexec()
	if len(os.Args) > 1 && os.Args[1] == "leak" {
		serveLeaks()
		return
	}
	// The race detector otherwise waits a second at each child's exit.
	os.Setenv("GORACE", "atexit_sleep_ms=0")
	goleak.VerifyTestMain(m)
}

// serveLeaks keeps 400 kB and a descriptor for each call.
func serveLeaks() {
	var mu sync.Mutex
	var held []any
	s := server.NewMCPServer("leaky", "1")
	s.AddTool(mcp.NewTool("leak", mcp.WithReadOnlyHintAnnotation(true)), func(context.Context, mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		mu.Lock()
		defer mu.Unlock()
		file, err := os.Open(os.DevNull)
		held = append(held, file, bytes.Repeat([]byte{1}, 400_000))
		return mcp.NewToolResultText("kept"), err
	})
	s.AddTool(mcp.NewTool("sound"), func(context.Context, mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return mcp.NewToolResultText("done"), nil
	})
	_ = server.ServeStdio(s, server.WithQueueSize(1000))
}

func soakOf(length time.Duration) *scenario.Scenario {
	return &scenario.Scenario{
		Verb: "soak", Arms: []string{scenario.Chaos}, Seed: 1, Faults: []scenario.Fault{}, Rate: 25, Duration: length,
		Timeout: time.Minute, RecoverWithin: time.Minute,
		Upstreams: []scenario.Upstream{{Name: "server", Transport: scenario.HTTP, Protocol: "2025-11-25"}},
	}
}

func verdictOf(r *results.Result, name string) results.Check {
	checks := r.Arms[0].Checks
	return checks[slices.IndexFunc(checks, func(c results.Check) bool { return c.Name == name })]
}

func TestShortSoakIsInconclusive(t *testing.T) {
	t.Parallel()
	got, err := Run(t.Context(), soakOf(3*time.Second), run.Options{})
	if err != nil {
		t.Fatal(err)
	}
	if c := verdictOf(got, "no-latency-drift"); got.Verdict != results.Inconclusive || !strings.Contains(c.Summary, "too short") {
		t.Errorf("%s: %+v", got.Verdict, c)
	}
}

func TestCheckpointsCanBeReadAndAFailedOneEndsTheRun(t *testing.T) {
	t.Parallel()
	dir, moved := filepath.Join(t.TempDir(), "out"), filepath.Join(t.TempDir(), "moved")
	folder, err := results.Create(dir)
	if err != nil {
		t.Fatal(err)
	}
	var takeAway sync.Once
	// The probe is asked twice a second, which makes it this test's clock.
	probe := func(context.Context, string) (int64, int64) {
		if _, err := os.Stat(filepath.Join(dir, "result.json")); err == nil {
			takeAway.Do(func() { _ = os.Rename(dir, moved) })
		}
		return 0, 0
	}
	got, err := Run(t.Context(), soakOf(2*time.Minute), run.Options{Folder: folder, Probe: probe})
	if err == nil || !strings.Contains(err.Error(), "cannot save") || got.Partial == "" {
		t.Fatalf("got %v", err)
	}
	saved, err := results.LoadAll(moved)
	if err != nil {
		t.Fatal(err)
	}
	if r := saved[0]; r.Partial != "still running" || r.Verdict != results.Inconclusive || verdictOf(r, "no-latency-drift").Verdict != results.Inconclusive {
		t.Errorf("the checkpoint is %s, and partial for %q", r.Verdict, r.Partial)
	}
}

func TestAWrongPprofURLEndsTheRunEarly(t *testing.T) {
	t.Parallel()
	nothing := httptest.NewServer(http.NotFoundHandler())
	defer nothing.Close()
	sc := soakOf(2 * time.Minute)
	sc.Soak.PprofURL = nothing.URL
	if _, err := Run(t.Context(), sc, run.Options{}); err == nil || !strings.Contains(err.Error(), "cannot read --pprof-url") {
		t.Errorf("got %v", err)
	}
}
