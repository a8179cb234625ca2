package audittest

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/mcpquake/mcpquake/internal/cli"
	"github.com/mcpquake/mcpquake/internal/engine/run"
	"github.com/mcpquake/mcpquake/internal/tests/recorded"
	"github.com/mcpquake/mcpquake/results"
)

// The test binary is also mcpquake and the Go gateway, so that both run under the race detector.
func TestMain(m *testing.M) {
	run.Reexec()
	switch {
	case len(os.Args) > 1 && os.Args[1] == "audit":
		os.Exit(cli.Main())
	case len(os.Args) > 1 && os.Args[1] == "gateway":
		gatewayMain(os.Args[2:])
	default:
		goleak.VerifyTestMain(m)
	}
}

// example is one audit, and the verdict that it must get.
type example struct {
	name  string
	flags string
	// subject is the command. "node" stands for the Node gateway, and "go" for the Go one.
	subject string
	// passes and fails name the checks that must have those verdicts. With no fails, the run must pass.
	passes, fails string
	// may names further checks that the defect may fail. No other may.
	may string
	// unclear names the checks that must be inconclusive, and with them the run.
	unclear string
	// says is a part of what the checks say, and spoke the revision at the subject's front.
	says, spoke string
	// whole leaves the audit's probes in, unless it is being recorded.
	whole bool
}

// judge replays each example, or runs it if the runs are to be live.
func judge(t *testing.T, examples []example) {
	t.Parallel()
	for seed := 1; seed <= recorded.Seeds(t); seed++ {
		for _, e := range examples {
			t.Run(fmt.Sprintf("%s/seed=%d", e.name, seed), func(t *testing.T) {
				t.Parallel()
				if recorded.Live() {
					recorded.Keep(t, e.name, e.checkLive(t, seed))
				} else {
					e.check(t, recorded.Replay(t, e.name))
				}
			})
		}
	}
}

// checkLive returns the folder of the results.
func (e example) checkLive(t *testing.T, seed int) string {
	flags := append(strings.Fields(e.flags), "--seed", strconv.Itoa(seed), "--journal", "full")
	if !e.whole || recorded.Recording() {
		flags = append(flags, "--no-probes")
	}
	out := t.TempDir()
	code, stdout, screen := audit(t, out, flags, commandOf(t, e.subject)...)
	defer func() {
		if t.Failed() {
			t.Log(screen)
		}
	}()
	var result results.Result
	if err := json.Unmarshal(stdout, &result); err != nil || len(result.Arms) == 0 {
		t.Fatalf("exit %d, with no result: %v", code, err)
	}
	if code != result.Verdict.ExitCode() {
		t.Errorf("the verdict is %s, with exit code %d", result.Verdict, code)
	}
	e.check(t, &result)
	recorded.RequireSameVerdicts(t, &result, out)
	if e.spoke != "" && result.Workload.Protocol != e.spoke {
		t.Errorf("the audit spoke %s, want %s", result.Workload.Protocol, e.spoke)
	}
	if !strings.Contains(result.Repeat, "--seed "+strconv.Itoa(seed)) {
		t.Errorf("the command that repeats it lacks the seed: %s", result.Repeat)
	}
	return out
}

func (e example) check(t *testing.T, result *results.Result) {
	want := results.Pass
	if e.fails != "" {
		want = results.Fail
	} else if e.unclear != "" {
		want = results.Inconclusive
	}
	if result.Verdict != want {
		t.Errorf("the verdict is %s (%s), want %s", result.Verdict, result.Reason, want)
	}
	checks := map[string]results.Check{}
	for _, check := range result.Arms[0].Checks {
		checks[check.Name] = check
		if check.Verdict == results.Fail && !slices.Contains(strings.Fields(e.fails+" "+e.may), check.Name) {
			t.Errorf("%s is a false accusation: %s", check.Name, check.Summary)
		}
	}
	for verdict, names := range map[results.Verdict]string{results.Pass: e.passes, results.Fail: e.fails, results.Inconclusive: e.unclear} {
		for _, name := range strings.Fields(names) {
			if check := checks[name]; check.Verdict != verdict || verdict == results.Fail && len(check.Evidence) == 0 {
				t.Errorf("%s is %s, %q, with %d lines of evidence; want %s", name, check.Verdict, check.Summary, len(check.Evidence), verdict)
			}
		}
	}
	if !strings.Contains(fmt.Sprint(result.Arms[0].Checks), e.says) {
		t.Errorf("no check says %q", e.says)
	}
}

func commandOf(t *testing.T, subject string) []string {
	words := strings.Fields(subject)
	switch words[0] {
	case "go":
		return append([]string{os.Args[0], "gateway"}, words[1:]...)
	case "node":
		needNode(t)
		return append([]string{"node", "testdata/gateway.cjs"}, words[1:]...)
	case "sh":
		needNode(t)
	}
	return words
}

// needNode takes the variable as the sign that Node is installed.
func needNode(t *testing.T) {
	if os.Getenv("MCPQUAKE_NODE_MODULES") == "" {
		t.Skip("MCPQUAKE_NODE_MODULES is not set")
	}
}

func audit(t *testing.T, out string, flags []string, command ...string) (code int, stdout []byte, stderr string) {
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, os.Args[0], slices.Concat([]string{"audit", "--json", "--out", out}, flags, []string{"--"}, command)...)
	// Under -race each process would otherwise sleep for a second as it exits.
	cmd.Env = append(os.Environ(), "GORACE=atexit_sleep_ms=0")
	var screen bytes.Buffer
	cmd.Stderr = &screen
	stdout, err := cmd.Output()
	if cmd.ProcessState == nil {
		t.Fatal(err)
	}
	return cmd.ProcessState.ExitCode(), stdout, screen.String()
}
