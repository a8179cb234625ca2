//go:build linux

package acceptance

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/shirou/gopsutil/v4/process"

	"github.com/mcpquake/mcpquake/internal/engine/load"
	"github.com/mcpquake/mcpquake/results"
)

// saved joins the files of the run's folder whose names match.
func (i *invocation) saved(pattern string) string {
	paths, _ := filepath.Glob(filepath.Join(i.out, pattern))
	var all []byte
	for _, path := range paths {
		data, _ := os.ReadFile(path)
		all = append(all, data...)
	}
	return string(all)
}

func (i *invocation) start() {
	i.t.Helper()
	if err := i.Start(); err != nil {
		i.t.Fatal(err)
	}
	i.t.Cleanup(func() { _, _ = i.Process.Kill(), i.Wait() })
}

func TestACrashIsNamedInEveryKindOfArm(t *testing.T) {
	t.Parallel()
	for _, c := range [][2]string{{"http", "pooled"}, {"http", "chaos"}, {"stdio", "pooled"}, {"stdio", "chaos"}} {
		t.Run(c[0]+"/"+c[1], func(t *testing.T) {
			t.Parallel()
			i := mcpquake(t, 1, "run", append(words("--rate 20 --duration 1s --fault none --arms "+c[1]), stranger(c[0], "-crash-at", "8")...)...)
			i.says("FAIL", "exit status 9", "out of cheese")
			requireVerdict(t, i.result().Arms[0], results.Fail, "server-stays-up")
			if log := i.saved("*.stderr.log"); !strings.Contains(log, "ended unasked (exit status 9)\nfatal: out of cheese") {
				t.Errorf("the folder keeps %q", log)
			}
		})
	}
}

func TestARunOfHopelessCallsStops(t *testing.T) {
	t.Parallel()
	i := prepare(t, "run", words("--tool fail --rate 50 --duration 1h")...)
	_ = i.Run()
	i.expect(3)
	i.says("stopped early", "all got the same error")
}

func TestRunningOutOfDescriptorsIsOurLimit(t *testing.T) {
	t.Parallel()
	i := prepare(t, "run", words(`--arms pooled,per-call --rate 100 --duration 500ms --warmup 0s --assert errors<1% --tool wait --args {"ms":600} --url http://127.0.0.1:{port}/mcp --`)...)
	i.Args = append(i.Args, self, "mcpquake", "serve", "--addr", "127.0.0.1:{port}")
	limited := filepath.Join(t.TempDir(), "driver")
	if err := os.WriteFile(limited, []byte("#!/bin/sh\nulimit -n 32\nexec '"+self+"' \"$@\"\n"), 0o700); err != nil {
		t.Fatal(err)
	}
	i.Args = slices.Insert(i.Args, 3, "--driver", limited)
	_ = i.Run()
	i.expect(3)
	i.says("ran out of descriptors", "no ratio is shown")
	if strings.Contains(i.stderr.String(), "pooling gains") {
		t.Errorf("a ratio is shown:\n%s", &i.stderr)
	}
}

func TestAFinishedArmOutlivesAKill(t *testing.T) {
	t.Parallel()
	// The second arm waits for the end of an outage of an hour.
	i := prepare(t, "run", words("--arms pooled,chaos --rate 20 --duration 300ms --fault kill,at=200ms,for=1h")...)
	i.start()
	eventually(t, "a checkpoint", func() bool { return i.saved("result.json") != "" })
	_ = i.Process.Kill()
	got, err := results.LoadOne(i.out)
	if err != nil || len(got.Arms) != 1 || got.Arms[0].Calls.OK == 0 || got.Verdict != results.Inconclusive {
		t.Errorf("saved %+v, %v", got, err)
	}
	eventually(t, "the watchdog", func() bool { return len(i.survivors()) == 0 })
}

func TestNoFileHoldsASecretThatTheServerRepeats(t *testing.T) {
	t.Parallel()
	const script = `echo "$SHOP_API_KEY $1 {\"t\":\"$(echo "$SHOP_TOKEN" | sed 's/"/\\"/')\"}" >&2; exec "$0" server -crash-at 3`
	i := prepare(t, "run", append(words("--arms chaos --fault none --rate 20 --duration 400ms --"), "sh", "-c", script, self, "postgres://app:hush-three@db/shop")...)
	i.Env = append(i.Env, "SHOP_API_KEY=hush-one-0123", `SHOP_TOKEN=a"b-hush-two`)
	_ = i.Run()
	i.expect(1)
	if all := i.saved("*") + i.stderr.String(); strings.Contains(all, "hush") || !strings.Contains(i.saved("*.stderr.log"), `[redacted] postgres://app:[redacted]@db/shop {"t":"[redacted]"}`) {
		t.Errorf("secrets: %q; stderr: %q", regexp.MustCompile(`.{0,40}hush.{0,10}`).FindAllString(all, -1), i.saved("*.stderr.log"))
	}
}

func TestCtrlZPausesTheLoad(t *testing.T) {
	t.Parallel()
	log := filepath.Join(t.TempDir(), "log")
	i := prepare(t, "run", append(words("--arms pooled --rate 20 --duration 1h"), stranger("http", "-log", log)...)...)
	i.start()
	drivers := func(state string) bool {
		children, _ := (&process.Process{Pid: int32(i.Process.Pid)}).Children()
		return slices.ContainsFunc(children, func(child *process.Process) bool {
			command, _ := child.Cmdline()
			status, _ := child.Status()
			return strings.HasSuffix(command, load.DriverRole) && slices.Contains(status, state)
		})
	}
	eventually(t, "a call", func() bool { return linesIn(log, "tools/call") > 0 })
	_ = i.Process.Signal(syscall.SIGTSTP)
	eventually(t, "both to stop", func() bool {
		status, _ := (&process.Process{Pid: int32(i.Process.Pid)}).Status()
		return drivers(process.Stop) && slices.Contains(status, process.Stop)
	})
	before := linesIn(log, "tools/call")
	_ = i.Process.Signal(syscall.SIGCONT)
	eventually(t, "more calls", func() bool { return linesIn(log, "tools/call") > before+2 })
	_ = i.Process.Signal(os.Interrupt)
	_ = i.Wait()
	i.expect(130)
}
