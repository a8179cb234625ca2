package audittest

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/mcpquake/mcpquake/internal/cli"
	"github.com/mcpquake/mcpquake/internal/engine/run"
	"github.com/mcpquake/mcpquake/internal/tests/turns"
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
	// says is a part of the report.
	says string
}

// Audits mostly wait, so more of them run at once than there are cores.
const atOnce = 4

var starved = regexp.MustCompile("this machine was too busy|if it is slow to start")

func judge(t *testing.T, examples []example) {
	seeds, err := strconv.Atoi(cmp.Or(os.Getenv("MCPQUAKE_SEEDS"), "1"))
	if err != nil || seeds < 1 {
		t.Fatalf("MCPQUAKE_SEEDS must be a positive number")
	}
	var running sync.WaitGroup
	slots := make(chan struct{}, atOnce)
	for seed := 1; seed <= seeds; seed++ {
		for _, e := range examples {
			slots <- struct{}{}
			running.Go(func() {
				defer func() { <-slots }()
				t.Run(fmt.Sprintf("%s/seed=%d", e.name, seed), func(t *testing.T) { e.check(t, seed) })
			})
		}
	}
	running.Wait()
}

func (e example) check(t *testing.T, seed int) {
	flags, command := append(strings.Fields(e.flags), "--seed", strconv.Itoa(seed)), commandOf(t, e.subject)
	var code int
	var stdout []byte
	var screen string
	turns.Try(t, false, func() bool {
		code, stdout, screen = audit(t, flags, command...)
		return e.undecided(code, stdout, screen)
	})
	defer func() {
		if t.Failed() {
			t.Log(screen)
		}
	}()
	var result results.Result
	if err := json.Unmarshal(stdout, &result); err != nil || len(result.Arms) != 1 {
		t.Fatalf("exit %d, with no result: %v", code, err)
	}
	if want := min(len(e.fails), 1); code != want {
		t.Errorf("exit %d, want %d", code, want)
	}
	checks := map[string]results.Check{}
	for _, check := range result.Arms[0].Checks {
		checks[check.Name] = check
		if e.falselyAccuses(check) {
			t.Errorf("%s is a false accusation: %s", check.Name, check.Summary)
		}
	}
	for _, name := range strings.Fields(e.passes) {
		if check := checks[name]; check.Verdict != results.Pass {
			t.Errorf("%s: %s, want a pass", name, check.Verdict)
		}
	}
	for _, name := range strings.Fields(e.fails) {
		if check := checks[name]; check.Verdict != results.Fail || len(check.Evidence) == 0 {
			t.Errorf("%s: %s with %d lines of evidence, want a failure with some", name, check.Verdict, len(check.Evidence))
		}
	}
	if !strings.Contains(string(stdout), e.says) {
		t.Errorf("the result does not say %q", e.says)
	}
	if !strings.Contains(result.Repeat, "--seed "+strconv.Itoa(seed)) {
		t.Errorf("the command that repeats it lacks the seed: %s", result.Repeat)
	}
}

// undecided is true if the run blames the machine for a verdict that it lacks. A false accusation is never set aside.
func (e example) undecided(code int, stdout []byte, screen string) bool {
	var result results.Result
	if code != 1 || json.Unmarshal(stdout, &result) != nil || len(result.Arms) != 1 {
		return code == 3 && starved.MatchString(string(stdout)+screen)
	}
	checks := result.Arms[0].Checks
	return !slices.ContainsFunc(checks, e.falselyAccuses) && slices.ContainsFunc(checks, func(c results.Check) bool {
		return slices.Contains(strings.Fields(e.fails), c.Name) && starved.MatchString(c.Summary)
	})
}

func (e example) falselyAccuses(c results.Check) bool {
	return c.Verdict == results.Fail && !slices.Contains(strings.Fields(e.fails+" "+e.may), c.Name)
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

func audit(t *testing.T, flags []string, command ...string) (code int, stdout []byte, stderr string) {
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, os.Args[0], slices.Concat([]string{"audit", "--json", "--out", t.TempDir()}, flags, []string{"--"}, command)...)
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
