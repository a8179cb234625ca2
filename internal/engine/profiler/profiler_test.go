//go:build linux

package profiler

import (
	"bufio"
	"net/http"
	"net/http/httptest"
	"net/http/pprof"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/mcpquake/mcpquake/analysis/hotspot"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// requireOwn records the process, and wants the function among its own code.
func requireOwn(t *testing.T, pid int, dir, function string) {
	p, err := For(pid, dir, (*exec.Cmd).Run)
	if err != nil {
		t.Fatal(err)
	}
	recorded, err := p.Record(t.Context(), []int{pid}, time.Second)
	if err != nil {
		t.Fatal(err)
	}
	own := func(f hotspot.Frame) bool { return strings.HasSuffix(f.Function, function) && !f.Library && f.Line > 0 }
	stacks := p.Stacks(recorded)
	if !slices.ContainsFunc(stacks, func(s hotspot.Stack) bool { return slices.ContainsFunc(s.Frames, own) }) {
		t.Errorf("%s is not in %v", function, stacks)
	}
}

func TestNodeIsProfiledThroughItsPreload(t *testing.T) {
	dir := filepath.Join(t.TempDir(), `a "b"`)
	script := filepath.Join(dir, "server.js")
	if err := os.Mkdir(dir, 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(script, []byte(`console.log(); setInterval(function spin() { for (let i = 0; i < 1e7; i++); }, 10)`), 0o600); err != nil {
		t.Fatal(err)
	}
	env, err := Prepare(dir, nil)
	if err != nil {
		t.Fatal(err)
	}
	node := exec.Command("node", script)
	node.Env = append(os.Environ(), env...)
	out, _ := node.StdoutPipe()
	if err := node.Start(); err != nil {
		t.Skip(err)
	}
	t.Cleanup(func() {
		_ = node.Process.Kill()
		_ = node.Wait()
	})
	if _, err := bufio.NewReader(out).ReadString('\n'); err != nil {
		t.Fatal(err)
	}
	requireOwn(t, node.Process.Pid, dir, "spin")
}

func spin(stop *atomic.Bool) {
	for !stop.Load() {
		_ = strings.Repeat("x", 1000)
	}
}

func TestGoIsProfiledOnItsOwnPort(t *testing.T) {
	if _, err := askGo(t.Context(), os.Getpid(), time.Second); err == nil || !strings.Contains(err.Error(), "net/http/pprof") {
		t.Errorf("with no pprof: %v", err)
	}
	other, server := httptest.NewServer(http.NotFoundHandler()), httptest.NewServer(http.HandlerFunc(pprof.Profile))
	defer other.Close()
	defer server.Close()
	var stop atomic.Bool
	var spinning sync.WaitGroup
	defer spinning.Wait()
	defer stop.Store(true)
	spinning.Go(func() { spin(&stop) })
	requireOwn(t, os.Getpid(), "", ".spin")
}

func TestPythonStacksEndAtTheEventLoop(t *testing.T) {
	recorded, err := fromSpeedscope([]byte(`{"profiles":[{"samples":[[0,1,2,3]]}],"shared":{"frames":[{"name":"main","file":"/app/s.py"},
		{"name":"_run_once","file":"/usr/lib/python3.12/asyncio/base_events.py"},{"name":"search","file":"/app/s.py","line":7},
		{"name":"get","file":"/app/.venv/lib/python3.12/site-packages/httpx/_api.py"}]}}`), time.Second)
	if err != nil {
		t.Fatal(err)
	}
	frames := forPython("", nil).Stacks(recorded)[0].Frames
	if len(frames) != 3 || !frames[0].Library || frames[1] != (hotspot.Frame{Function: "search", File: "/app/s.py", Line: 7}) || !frames[2].Library {
		t.Errorf("got %+v", frames)
	}
	t.Setenv("PATH", t.TempDir())
	if _, err := findPySpy(os.Getpid()); err == nil || !strings.Contains(err.Error(), "pip install py-spy") {
		t.Errorf("with no py-spy: %v", err)
	}
}
