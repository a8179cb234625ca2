package contract

import (
	"context"
	"fmt"
	"io"
	"net/http/httptest"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spf13/pflag"

	engine "github.com/mcpquake/mcpquake/internal/engine/run"
	"github.com/mcpquake/mcpquake/internal/verbs/judge"

	"go.uber.org/goleak"

	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/targets/reference"
)

func TestMain(m *testing.M) {
	engine.Reexec()
	// regexp2's clock ends by itself, two seconds after the last match.
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/dlclark/regexp2.runClock"))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "c.yaml")
	must(t, os.WriteFile(path, []byte(content), 0o644))
	return path
}

// against is the scenario of a command line.
func against(t *testing.T, line []string) *scenario.Scenario {
	t.Helper()
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	bound := scenario.Bind(flags, "contract")
	must(t, flags.Parse(append([]string{"--timeout", "1m"}, line...)))
	var command []string
	if flags.NArg() > 0 {
		command = flags.Args()
	}
	sc, err := bound.Scenario(scenario.Line{Command: command})
	must(t, err)
	return sc
}

func read(t *testing.T, path string, update bool) *File {
	t.Helper()
	f, err := Load(path, update)
	must(t, err)
	return f
}

func run(t *testing.T, path string, update bool, line []string) *results.Result {
	t.Helper()
	result, err := Run(t.Context(), read(t, path, update), against(t, line), nil, nil)
	must(t, err)
	return result
}

// expect looks for a check with the run's verdict, whose words include want.
func expect(t *testing.T, result *results.Result, verdict results.Verdict, want string) {
	t.Helper()
	var all []string
	for _, c := range result.Arms[0].Checks {
		words := fmt.Sprintf("%s: %s: %s", c.Name, c.Summary, strings.Join(c.Evidence, "; "))
		if (result.Verdict == verdict || verdict == results.Warn && result.Verdict == pass) && c.Verdict == verdict && strings.Contains(words, want) {
			return
		}
		all = append(all, string(c.Verdict)+" "+words)
	}
	t.Errorf("got %s, want %s with %q:\n%s", result.Verdict, verdict, want, strings.Join(all, "\n"))
}

const (
	pass, fail, doubt = results.Pass, results.Fail, results.Inconclusive

	derived = `arguments: [{tool: "*"}]`
	reasons = `errors:
  - {tool: pay, args: {card: stolen}, reason: {error: {code: stolen}}}
  - {tool: pay, args: {card: expired}, reason: {error.code: expired}}`
	shapes  = `errors: [{tool: pay, args: {card: stolen}}, {tool: pay, args: {card: expired}}]`
	counted = `idempotency: {tool: order, args: {key: "{{id}}"}, count: {tool: orders, path: orders}}`
	byID    = `idempotency: {tool: order, args: {key: "{{id}}"}, same: id}`
	auth    = `auth: {tool: report}`
)

func TestEachDefectIsCaughtAndNothingElseIsAccused(t *testing.T) {
	for _, c := range []struct {
		defect, file string
		verdict      results.Verdict
		want         string
	}{
		{"", `discovery: {tools: [wipe, batch]}`, pass, "2 required tools, among the server's 8"},
		{"missing tool", `discovery: {tools: [wipe, batch]}`, fail, "not listed: wipe"},
		{"missing tool", `deadlines: {tool: wipe, within: 1m}`, doubt, "not run"},

		{"", derived, pass, "1 default applied"},
		{"required is not", derived, fail, "accepted an invalid call: without query"},
		{"optional is not", derived, fail, "refused its required arguments alone"},
		{"optional is not", `arguments: {tool: search, args: {query: a, limit: 1}}`, fail, "refused a valid call: without limit"},
		{"takes null", derived, fail, "null for limit"},
		{"refuses null", derived, fail, "refused a valid call: null for after"},
		{"takes fractions", derived, fail, "1.5 for limit"},
		{"unchecked items", derived, fail, "for tags[]"},
		{"unchecked members", derived, fail, "accepted an invalid call"},
		{"refuses arrays", derived, fail, "filled and empty: with tags"},
		{"refuses objects", derived, doubt, "made-up value: with range"},
		{"refuses objects", `arguments: {tool: search, args: {query: a, range: {from: 5}}}`, fail, "refused a valid call"},
		{"arrays as strings", derived, fail, "only as a string"},
		{"panics", derived, fail, "crashes or hangs on an invalid call: without ids"},
		{"other default", derived, fail, "leaving out limit"},
		{"invalid schema", derived, fail, "not valid JSON Schema"},
		{"foreign schema", derived, doubt, "cannot be read"},
		{"varying replies", derived, pass, "arguments: search"},
		{"echoing replies", derived, pass, "arguments: search"},
		{"real cursors", derived, doubt, "made-up value: with after"},
		{"real cursors", `arguments: {tool: search, skip: after}`, pass, "arguments: search"},
		{"tires", `arguments: {tool: search}`, doubt, "has stopped working"},
		{"", `arguments: {tool: search, args: {query: 1}}`, doubt, "do not fit"},
		{"", `arguments: {tool: search, derive: false, accepts: {query: a}, refuses: {query: "-"}}`, pass, "1 valid accepted, 1 invalid refused"},
		{"", `arguments: {tool: search, derive: false, refuses: {query: a}}`, fail, "entry 1 of refuses"},

		{"", reasons, pass, "2 errors, in structuredContent, with error.code"},
		{"flattened error", reasons, fail, `went wrong for [redacted]\x1b[2J`},
		{"error as success", reasons, fail, "must set isError"},
		{"other reason", reasons, fail, `error.code is "internal", not "expired"`},
		{"other shape", shapes, fail, "no field in common"},
		{"other channel", shapes, fail, "and as a JSON-RPC error"},
		{"", shapes + "\nenvelope: error.message", fail, "lacks error.message"},
		{"", `errors: {tool: pay, contains: declined}`, fail, "does not contain"},

		{"", counted, pass, "took effect once"},
		{"", byID, pass, "took effect once"},
		{"conflicts", counted, pass, "took effect once"},
		{"duplicates", counted, fail, "8 creates in turn took effect 8 times"},
		{"duplicates", byID, fail, "in turn, gave different records"},
		{"racy create", counted, fail, "8 creates at once took effect"},
		{"racy create", byID, fail, "at once, gave different records"},
		{"stuck count", counted, doubt, "from 0 to 0"},
		{"duplicates", strings.Replace(byID, "same: id", "same: ok", 1), doubt, "does not identify"},

		{"", auth, pass, "get 401"},
		{"", `auth: [{}]`, pass, "auth: tools/list"},
		{"bare 401", auth, results.Warn, "cannot find out where to sign in"},
		{"no auth", auth, fail, "no token succeeded"},
		{"any token", auth, fail, "a wrong token succeeded"},
		{"optional token", auth, fail, "no token succeeded"},
		{"auth at initialize", auth, fail, "no token in an open session succeeded"},
		{"403 for 401", auth, fail, "HTTP 403, not 401"},
		{"403 for 401", `auth: {status: 403}`, pass, "get 403"},
		{"auth is down", auth, doubt, "no answer"},
		{"", `auth: {header: X-Api-Key}`, doubt, "nothing is sent in X-Api-Key"},

		{"", `deadlines: {tool: report, within: 1m, times: 5}`, pass, "slowest of 5"},
		{"hangs", `deadlines: {tool: report, within: 50ms}`, fail, "no reply within 50ms"},
		{"fails fast", `deadlines: {tool: report, within: 1m}`, doubt, "says nothing"},
	} {
		t.Run(c.defect+" "+c.file[:strings.IndexByte(c.file, ':')], func(t *testing.T) {
			t.Parallel()
			s, target := openShop(t, c.defect)
			expect(t, run(t, write(t, c.file), false, target), c.verdict, c.want)
			if slices.Contains(s.called, "wipe") {
				t.Error("a tool that is neither named nor read-only was called")
			}
		})
	}
}

// The window is an hour, which no loaded machine can outlast, and the wait for it is skipped.
func TestRateLimits(t *testing.T) {
	for _, c := range []struct {
		defect  string
		window  time.Duration
		verdict results.Verdict
		want    string
	}{
		{"", time.Hour, pass, "3 of 8 admitted"},
		{"window ends once", time.Hour, pass, "in 2 of 3 bursts"},
		{"no limit", time.Hour, fail, "8 of 8 admitted"},
		{"one too many", time.Hour, fail, "4 of 8 admitted"},
		{"one too few", time.Hour, fail, "only 2 of 8 admitted"},
		{"slow limiter", 10 * time.Millisecond, doubt, "may have refilled"},
	} {
		t.Run(c.defect, func(t *testing.T) {
			s, target := openShop(t, c.defect)
			waits := 0
			f := read(t, write(t, fmt.Sprintf("rate_limits: {tool: quote, limit: 3, window: %s}", c.window)), false)
			f.after = func(d time.Duration) <-chan time.Time {
				if d >= c.window {
					waits++
				}
				return time.After(0)
			}
			result, err := Run(t.Context(), f, against(t, target), nil, nil)
			must(t, err)
			expect(t, result, c.verdict, c.want)
			if len(s.called) != 8*waits {
				t.Errorf("%d calls came after %d quiet windows", len(s.called), waits)
			}
		})
	}
}

func TestSnapshot(t *testing.T) {
	path := write(t, `discovery: {snapshot: saved/tools.json}`)
	shop := func(defect string, update bool) *results.Result {
		_, target := openShop(t, defect)
		return run(t, path, update, target)
	}
	if written := shop("missing tool", true); written.Arms[0].Checks[0].Verdict != results.Skipped {
		t.Errorf("writing is no comparison: %+v", written.Arms[0].Checks)
	}
	expect(t, shop("", false), pass, "7 tools unchanged; not in the snapshot: wipe")
	shop("", true)
	expect(t, shop("reordered schema", false), pass, "8 tools unchanged")
	expect(t, shop("changed schema", false), fail, "search: inputSchema.$defs.Range.properties.from.minimum was 5, is 6")
	expect(t, shop("missing tool", false), fail, "wipe is no longer listed")
}

func TestAServerThatCannotBeReachedIsAnError(t *testing.T) {
	f, err := Load(write(t, derived), false)
	must(t, err)
	gone := httptest.NewServer(nil)
	gone.Close()
	_, wrongToken := openShop(t, "")
	for want, line := range map[string][]string{"refused": {"--url", gone.URL}, "exit status 7": {"--", "sh", "-c", "exit 7"}, "401": wrongToken[:2]} {
		if result, err := Run(t.Context(), f, against(t, line), nil, nil); result != nil || err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestItsJournalGivesTheSameVerdicts(t *testing.T) {
	_, line := openShop(t, "flattened error")
	folder, err := results.Create(t.TempDir())
	must(t, err)
	live, err := Run(t.Context(), read(t, write(t, reasons+"\n"+counted), false), against(t, line), folder, nil)
	must(t, err)
	again, err := judge.Folder(folder.Path())
	must(t, err)
	if calls := live.Arms[0].Calls; again.Verdict != fail || !reflect.DeepEqual(again.Arms[0].Checks, live.Arms[0].Checks) || calls.Failed != 2 || calls.FailedBy.Input != 2 {
		t.Errorf("live: %+v\nagain: %+v", live.Arms, again.Arms)
	}
}

func TestAnInterruptedRunJudgesNothingFurther(t *testing.T) {
	f, err := Load(write(t, "discovery: {tools: order}\nrate_limits: {tool: quote, limit: 3, window: 1m}"), false)
	must(t, err)
	_, target := openShop(t, "")
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	f.after = func(time.Duration) <-chan time.Time {
		cancel()
		return nil
	}
	result, err := Run(ctx, f, against(t, target), nil, nil)
	must(t, err)
	expect(t, result, doubt, "rate-limit: quote: not judged")
	if result.Partial == "" || result.Arms[0].Checks[0].Verdict != pass {
		t.Errorf("%+v", result)
	}
}

func TestBadFilesAreRefusedWithTheirLine(t *testing.T) {
	for file, want := range map[string]string{
		"discovery: {}":                                           "has no case",
		"argumnets: []":                                           "arguments",
		"errors:\n  - args: {}":                                   "c.yaml:2",
		`errors: {tool: "*"}`:                                     "only for arguments",
		`arguments: {tool: "*", args: {}}`:                        "many tools",
		"envelope: [code]":                                        "there are none",
		"discovery: {snapshot: absent.json}":                      "--update-snapshot",
		"discovery: {snapshot: c.yaml}":                           "is not a snapshot",
		"idempotency: {tool: a, same: id}":                        "{{id}}",
		`idempotency: {tool: a, args: {k: "{{id}}"}}`:             "how to see the effect",
		"idempotency: {tool: a, times: 1}":                        "times must be from 2",
		"deadlines: {tool: a}":                                    "within",
		"rate_limits: {tool: a, limit: 5}":                        "window",
		"rate_limits: {tool: a, limit: 5, burst: 5, window: 1s}":  "burst must be from 6",
		"rate_limits: {tool: a, limit: 1000000000, window: 1s}\n": "limit must be from 1 to 10,000",
		"auth: {status: 200}":                                     "400 to 499",
	} {
		if _, err := Load(write(t, file), false); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", file, err, want)
		}
	}
	if _, err := Load(write(t, "discovery: {snapshot: c.yaml}"), true); err == nil {
		t.Error("an update would overwrite a file that is no snapshot")
	}
}

func builtIn(t *testing.T, transport, protocol string) []string {
	ctx, cancel := context.WithCancel(t.Context())
	printed, stdout := io.Pipe()
	done := make(chan error)
	go func() {
		err := reference.Serve(ctx, reference.Options{Transport: transport, TokenEnv: "TOKEN", Stdout: stdout})
		stdout.Close()
		done <- err
	}()
	t.Cleanup(func() { cancel(); must(t, <-done) })
	var address string
	_, err := fmt.Fscanln(printed, &address)
	must(t, err)
	return []string{"--url", address, "--protocol", protocol, "--token-env", "TOKEN"}
}

func TestTheBuiltInExample(t *testing.T) {
	t.Setenv("TOKEN", shopToken)
	const example = "../../../examples/contracts/built-in.yaml"
	update := os.Getenv("UPDATE") != ""
	// With a fixed token it has no issuer to name, which only the oldest revision lets pass.
	expect(t, run(t, example, update, builtIn(t, "http", "2025-11-25")), results.Warn, "auth: echo")
	expect(t, run(t, example, false, builtIn(t, "sse", "2024-11-05")), pass, "auth: echo")
	modern := builtIn(t, "http", "2026-07-28")
	expect(t, run(t, write(t, "auth: {tool: echo}\narguments: {tool: wait}"), false, modern), results.Warn, "auth: echo")
	expect(t, run(t, write(t, `idempotency: {tool: effect, args: {key: "{{id}}"}, same: .}`), false, modern), fail, "different records")
}

func TestTheServerEverythingExample(t *testing.T) {
	modules := os.Getenv("MCPQUAKE_NODE_MODULES")
	if modules == "" {
		t.Skip("MCPQUAKE_NODE_MODULES is not set")
	}
	preload, err := filepath.Abs("../../../scripts/node/loopback.cjs")
	must(t, err)
	target := []string{"--env", "NODE_OPTIONS=--require " + preload, "--", filepath.Join(modules, ".bin", "mcp-server-everything"), "stdio"}
	result := run(t, "../../../examples/contracts/everything.yaml", os.Getenv("UPDATE") != "", target)
	expect(t, result, pass, "arguments: get-sum: 1 valid accepted, 12 invalid refused")
}
