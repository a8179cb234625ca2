//go:build linux

package defects

import (
	"bytes"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/mcpquake/mcpquake/internal/cli"
	"github.com/mcpquake/mcpquake/internal/engine/driver"
	"github.com/mcpquake/mcpquake/internal/engine/load"
	"github.com/mcpquake/mcpquake/internal/engine/run"
	"github.com/mcpquake/mcpquake/internal/tests/turns"
	"github.com/mcpquake/mcpquake/results"
)

const (
	// clientEnv names the client that the driver holds.
	clientEnv = "MCPQUAKE_TEST_CLIENT"
	// seedsEnv is the number of seeds to try, from 1.
	seedsEnv = "MCPQUAKE_SEEDS"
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
	// Runs mostly wait, so more fit than there are cores. A -parallel on the command line still wins.
	_ = flag.Set("test.parallel", "4")
	goleak.VerifyTestMain(m)
}

func seeds(t *testing.T) int {
	given := os.Getenv(seedsEnv)
	if given == "" {
		return 1
	}
	n, err := strconv.Atoi(given)
	if err != nil || n < 1 {
		t.Fatalf("%s=%q is not a number of seeds", seedsEnv, given)
	}
	return n
}

// trial is a finished run of one chaos arm.
type trial struct {
	results.Arm
	verdict  results.Verdict
	workload results.Workload
	exitCode int
}

// try runs a scenario, and again alone if the run itself says that the machine was too busy for a verdict.
func try(t *testing.T, client defect, seed int, scenario string) trial {
	t.Helper()
	// Under the race detector, a TLS handshake for each call takes a small machine whole.
	heavy := client == sessionPerCall && strings.Contains(scenario, "http2")
	var tr trial
	turns.Try(t, heavy, func() bool {
		tr = runOnce(t, client, seed, scenario)
		starved := slices.IndexFunc(tr.Checks, func(c results.Check) bool {
			return c.Verdict == results.Inconclusive && strings.Contains(c.Summary, "too busy")
		})
		// A sound client's failure is never set aside.
		accused := tr.verdict == results.Fail && (client == soundPool || client == soundPlain)
		if starved < 0 || accused {
			return false
		}
		t.Log(show(tr.Checks[starved]))
		return true
	})
	return tr
}

// runOnce runs a scenario, in which SELF is this binary and FOLDER the run's own. A test that fails keeps that.
func runOnce(t *testing.T, client defect, seed int, scenario string) trial {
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
	cmd := exec.CommandContext(ctx, self, "run", file, "--arms", "chaos", "--seed", strconv.Itoa(seed), "--json", "--out", filepath.Join(folder, "run"))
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
	return trial{result.Arms[0], result.Verdict, result.Workload, cmd.ProcessState.ExitCode()}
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
		if check.Verdict != results.Pass && check.Verdict != results.Skipped {
			t.Error(show(check))
		}
	}
	for _, name := range judged {
		if check := tr.check(name); check.Verdict == results.Skipped || check.Verdict == "" {
			t.Error(show(check))
		}
	}
	if tr.verdict != results.Pass || tr.exitCode != 0 {
		t.Errorf("the verdict is %s, with exit code %d", tr.verdict, tr.exitCode)
	}
}

func show(check results.Check) string {
	return strings.TrimSpace(fmt.Sprintf("%s: %s: %s\n%s", check.Name, check.Verdict, check.Summary, strings.Join(check.Evidence, "\n")))
}
