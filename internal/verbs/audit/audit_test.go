//go:build linux

package audit

import (
	"context"
	"maps"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"
	"go.uber.org/goleak"

	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/internal/engine/run"
	"github.com/mcpquake/mcpquake/results"
)

func TestMain(m *testing.M) {
	run.Reexec()
	goleak.VerifyTestMain(m)
}

type verdicts = map[string]results.Verdict

func buildFlawed(t *testing.T) string {
	program := filepath.Join(t.TempDir(), "flawed")
	if out, err := exec.Command("go", "build", "-o", program, "../../tools/flawed").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return program
}

func scenarioOf(t *testing.T, verb string, flags []string, command ...string) *scenario.Scenario {
	t.Helper()
	set := pflag.NewFlagSet("", pflag.ContinueOnError)
	bound := scenario.Bind(set, verb)
	if err := set.Parse(flags); err != nil {
		t.Fatal(err)
	}
	sc, err := bound.Scenario(scenario.Line{Program: "mcpquake", Command: command})
	if err != nil {
		t.Fatal(err)
	}
	return sc
}

// audited runs the checks that are wanted, and requires their verdicts and no others.
func audited(t *testing.T, want verdicts, flags []string, command ...string) {
	t.Helper()
	flags = append(slices.Clip(flags), "--env", "GORACE=atexit_sleep_ms=0")
	for name := range want {
		flags = append(slices.Clip(flags), "--only", name)
	}
	result, err := Run(context.Background(), scenarioOf(t, "audit", flags, command...), run.Options{})
	if err != nil {
		t.Fatal(err)
	}
	got := verdicts{}
	for _, arm := range result.Arms {
		for _, c := range arm.Checks {
			got[c.Name] = c.Verdict
			if found := c.Verdict == results.Fail || c.Verdict == results.Warn; found && (strings.Count(c.Repeat, "--only") != 1 || !strings.Contains(c.Repeat, c.Name)) {
				t.Errorf("%s is repeated by %q", c.Name, c.Repeat)
			}
		}
	}
	if !maps.Equal(got, want) {
		var screen strings.Builder
		_ = results.Screen(&screen, result, false)
		t.Errorf("want %v:\n%s", want, &screen)
	}
}

func TestFlawsAtOnceAreEachNamedAndTheirAbsenceIsNot(t *testing.T) {
	flawed := buildFlawed(t)
	const fail, warn = results.Fail, results.Warn
	overHTTP := []string{"--url", "http://127.0.0.1:{port}/mcp", "--users", "2", "--token-cmd", "echo token-of-user-$1"}
	for name, c := range map[string]struct {
		flags []string
		flaws string
		want  verdicts
		// sound also tries the server without the flaws.
		sound bool
	}{
		"HTTP": {overHTTP, "lost-400 get-page gzip-length unstructured redirects ignores-cancel any-user no-drain mute", verdicts{
			"lost-session-gets-404": fail, "listening-stream-works": fail, "compression-works": fail, "replies-match-schema": fail, "direct-endpoint": warn,
			"cancel-stops-work": warn, "session-bound-to-user": warn, "drains-on-sigterm": warn, "refuses-unknown-methods": fail}, true},
		"one client": {overHTTP, "one-client ignores-delete bufferable", verdicts{
			"second-client-works": fail, "deleted-session-ends": fail, "streams-survive-proxies": warn}, true},
		"stdio": {nil, "greets cries-change dies-of-discover untyped-schema one-at-a-time", verdicts{
			"clean-stdout": fail, "quiet-catalogue": warn, "refuses-unknown-methods": warn, "replies-match-schema": fail, "stays-responsive": warn}, true},
		"under load": {append([]string{"--rate", "20", "--duration", "500ms", "--budget", "15s"}, overHTTP...), "dies-on-hang-up shared-variable", verdicts{
			"server-stays-up": fail, "replies-stay-apart": fail}, false},
	} {
		command := []string{flawed, "-work", "400ms"}
		if c.flags != nil {
			command = append(command, "-listen", "127.0.0.1:{port}")
		}
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			audited(t, c.want, c.flags, slices.Concat(command, strings.Fields(c.flaws))...)
		})
		if c.sound {
			t.Run(name+", sound", func(t *testing.T) {
				t.Parallel()
				passes := verdicts{}
				for check := range c.want {
					passes[check] = results.Pass
				}
				audited(t, passes, c.flags, command...)
			})
		}
	}
}
