//go:build linux

package defects

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/mcpquake/mcpquake/internal/cli"
	"github.com/mcpquake/mcpquake/internal/engine/driver"
	"github.com/mcpquake/mcpquake/internal/engine/load"
	"github.com/mcpquake/mcpquake/internal/engine/run"
	"github.com/mcpquake/mcpquake/internal/tests/recorded"
	"github.com/mcpquake/mcpquake/results"
)

const (
	// clientEnv names the client that the driver holds.
	clientEnv = "MCPQUAKE_TEST_CLIENT"
	// runLimit ends a run that hangs. Its watchdog then ends what it started.
	runLimit = 4 * time.Minute
)

// TestMain also makes this binary mcpquake itself, with a driver that can hold any client of this package.
func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == load.DriverRole {
		driver.Main(defect(os.Getenv(clientEnv)).newClient)
		return
	}
	run.Reexec()
	if len(os.Args) > 1 && os.Args[1] == "run" {
		os.Exit(cli.Main())
	}
	goleak.VerifyTestMain(m)
}

// trial is a finished run of one chaos arm.
type trial struct {
	results.Arm
	verdict results.Verdict
	// protocol is "" in a replay.
	protocol string
}

// try replays the recording of that name, or runs the scenario if the runs are to be live.
func try(t *testing.T, name string, client defect, seed int, scenario string) trial {
	t.Helper()
	if !recorded.Live() {
		result := recorded.Replay(t, name)
		return trial{Arm: result.Arms[0], verdict: result.Verdict}
	}
	tr, out := runLive(t, client, seed, scenario)
	recorded.Keep(t, name, out)
	return tr
}

// runLive runs a scenario, in which SELF is this binary and FOLDER the run's own. A test that fails keeps that.
func runLive(t *testing.T, client defect, seed int, scenario string) (_ trial, out string) {
	t.Helper()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	folder, err := os.MkdirTemp("", "mcpquake-defects")
	if err != nil {
		t.Fatal(err)
	}
	file := filepath.Join(folder, "scenario.yaml")
	if err := os.WriteFile(file, []byte(strings.NewReplacer("SELF", self, "FOLDER", folder).Replace(scenario)), 0o600); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), runLimit)
	defer cancel()
	out = filepath.Join(folder, "run")
	cmd := exec.CommandContext(ctx, self, "run", file, "--arms", "chaos", "--seed", strconv.Itoa(seed), "--journal", "full", "--json", "--out", out)
	// By default, each process of a race build sleeps for a second as it exits.
	cmd.Env = append(os.Environ(), clientEnv+"="+string(client), "GORACE=atexit_sleep_ms=0 log_path="+filepath.Join(folder, "race"))
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the scenario and its journal are kept in %s", folder)
		} else {
			_ = os.RemoveAll(folder)
		}
	})
	stdout, exit := cmd.Output()
	if races, _ := filepath.Glob(filepath.Join(folder, "race.*")); len(races) > 0 {
		t.Errorf("the race detector wrote %s", races)
	}
	var result results.Result
	if err := json.Unmarshal(stdout, &result); err != nil || len(result.Arms) != 1 || result.Partial != "" {
		t.Fatalf("no whole result (%v):\n%s", exit, &stderr)
	}
	if code := cmd.ProcessState.ExitCode(); code != result.Verdict.ExitCode() {
		t.Errorf("the verdict is %s, with exit code %d", result.Verdict, code)
	}
	recorded.RequireSameVerdicts(t, &result, out)
	return trial{result.Arms[0], result.Verdict, result.Workload.Protocol}, out
}

func (tr trial) check(name string) results.Check {
	for _, check := range tr.Checks {
		if check.Name == name {
			return check
		}
	}
	return results.Check{Name: name, Summary: "it is not in the result"}
}

// requireSound wants a pass, and one in which the named checks had something to judge.
func (tr trial) requireSound(t *testing.T, judged ...string) {
	t.Helper()
	for _, check := range tr.Checks {
		if check.Verdict == results.Fail || check.Verdict == results.Inconclusive {
			t.Error(show(check))
		}
	}
	for _, name := range judged {
		if check := tr.check(name); check.Verdict == results.Skipped || check.Verdict == "" {
			t.Error(show(check))
		}
	}
	if tr.verdict != results.Pass {
		t.Errorf("the verdict is %s", tr.verdict)
	}
}

func show(check results.Check) string {
	return strings.TrimSpace(fmt.Sprintf("%s: %s: %s\n%s", check.Name, check.Verdict, check.Summary, strings.Join(check.Evidence, "\n")))
}
