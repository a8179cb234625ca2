//go:build unix

package cli

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// step runs a step of action.yml as a runner would, and returns its exit code, its outputs and the job's summary.
func step(t *testing.T, name, verb, args string, env ...string) (code int, outputs, summary string) {
	t.Helper()
	dir := t.TempDir()
	script, _ := filepath.Abs("../../scripts/action")
	cmd := exec.Command(script, name)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "RUNNER_TEMP="+dir, "RUNNER_OS=Linux", "RUNNER_ARCH=X64", "GITHUB_OUTPUT=outputs",
		"GITHUB_STEP_SUMMARY=summary", "MCPQUAKE_BINARY=mcpquake", "MCPQUAKE_VERB="+verb, "MCPQUAKE_ARGS="+args)
	cmd.Env = append(cmd.Env, env...)
	said, _ := cmd.CombinedOutput()
	t.Logf("%s", said)
	read := func(name string) string {
		content, _ := os.ReadFile(filepath.Join(dir, name))
		return string(content)
	}
	if _, err := os.Stat(filepath.Join(dir, "touched")); err == nil {
		t.Error("a shell ran part of the input")
	}
	return cmd.ProcessState.ExitCode(), read("outputs"), read("summary")
}

func TestTheActionKeepsItsInputAsDataAndAFailureAsOne(t *testing.T) {
	t.Parallel()
	const message = `{"message":"$(touch touched) $HOME *"}`
	code, outputs, summary := step(t, "run", "run", "--arms pooled --rate 50 --calls 5 --timeout 1m \\\n --assert max<1ns\n--tool echo --args '"+message+"'")
	folder := regexp.MustCompile(`(?m)^results=(.*)$`).FindStringSubmatch(outputs)
	if code != 1 || !strings.Contains(outputs, "verdict=fail\n") || !strings.Contains(summary, "touch touched") || folder == nil {
		t.Fatalf("exit %d, with the outputs %q and the summary %q", code, outputs, summary)
	}
	if junit, err := os.ReadFile(filepath.Join(folder[1], "junit.xml")); !strings.Contains(string(junit), "<failure") {
		t.Errorf("JUnit has %q, %v", junit, err)
	}
}

func TestTheActionsOtherEnds(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		step, verb, args string
		code             int
		outputs          string
	}{
		{"locate", "", "", 0, `^key=mcpquake-Linux-X64-[0-9a-f]{40}\nbinary=`},
		{"run", "list", "faults", 0, "^$"},
		{"run", "gate", "", 2, "^$"},
		{"run", "run; touch touched", "", 2, "^$"},
		{"run", "run", "--tool 'echo", 2, "^$"},
		{"run", "run", "--out=elsewhere", 2, "^$"},
	} {
		if code, outputs, _ := step(t, c.step, c.verb, c.args); code != c.code || !regexp.MustCompile(c.outputs).MatchString(outputs) {
			t.Errorf("%+v: exit %d, with the outputs %q", c, code, outputs)
		}
	}
}
