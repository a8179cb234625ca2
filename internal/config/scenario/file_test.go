package scenario

import (
	_ "embed"
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/spf13/pflag"
)

// fullFile is a scenario as the first release reads it. Every later one must too, so it is never edited.
//
//go:embed testdata/format1.yaml
var fullFile string

func TestFileWithSeveralUpstreams(t *testing.T) {
	dir := filepath.Join(inFolder(t, "sub/s.yaml", fullFile), "sub")
	sc := typed(t, "run sub/s.yaml --protocol 2025-06-18")
	equal(t, "upstreams", sc.Upstreams, []Upstream{
		{Name: "local", Shown: "./bin/srv --fast", Command: []string{filepath.Join(dir, "bin/srv"), "--fast"},
			Env: []string{"MODE=quick"}, Dir: dir, Transport: Stdio, Protocol: "2025-06-18"},
		{Name: "web", Shown: "http://localhost:1/mcp", URL: "http://localhost:1/mcp",
			Headers: []string{"X-Team: search"}, Transport: HTTP, Protocol: "2025-06-18"},
	})
	echo := json.RawMessage(`{"message":"{{id}}"}`)
	equal(t, "mix", sc.Mix, []Operation{
		{Upstream: 1, Tool: "search", Weight: 3,
			Args: json.RawMessage(`{"userID":12345678901234567890,"price":1.50,"zip":"01234","day":"2026-01-31"}`)},
		{Upstream: 0, Tool: "echo", Args: echo, Weight: 0.5, Idempotent: true},
		{Upstream: 1, Tool: "echo", Args: echo, Weight: 0.5, Idempotent: true},
		{Resource: "a://b", Weight: 1},
	})
	equal(t, "subscriptions", sc.Subscriptions, []Subscription{{Resource: "a://t", Subscribers: 2}})
	equal(t, "stages", sc.Stages, []Stage{{Rate: 10, Duration: 2 * time.Second}, {Concurrency: 4, Duration: 3 * time.Second}})
	equal(t, "faults", sc.Faults, []Fault{{Kind: "kill", Count: 2}, {Kind: "cancel", At: new(4 * time.Second), Share: 0.1, Upstream: -1}})
	refused(t, "run sub/s.yaml --header 'A: b'", "the scenario has 2 servers, and this fits only one")
	refused(t, "run sub/s.yaml -- srv", "the scenario has 2 servers")
	refused(t, "gate sub/s.yaml --base a --head b", "gate takes one server")
}

func TestEveryRowIsWhole(t *testing.T) {
	for _, o := range options() {
		for name := range strings.FieldsSeq(o.tag("verbs")) {
			if verbsByName[strings.TrimPrefix(name, "-")] == 0 {
				t.Errorf("%s: unknown verb %s", o.field.Key, name)
			}
		}
		if o.verbs == 0 || o.tag("doc") == "" {
			t.Errorf("%s needs verbs and a doc", o.field.Key)
		}
		if o.name == "-" {
			continue
		}
		if isSwitch := o.zero().Kind() == reflect.Bool; isSwitch != (o.value == "") {
			t.Errorf("--%s: a flag names its value unless it is a switch", o.name)
		}
		for verb, bit := range verbsByName {
			set := pflag.NewFlagSet("", pflag.ContinueOnError)
			Bind(set, verb)
			if o.verbs&bit != 0 && set.Lookup(o.name) == nil {
				t.Errorf("%s lacks --%s; its group is %q", verb, o.name, o.tag("group"))
			}
		}
	}
}

func TestStartTimeout(t *testing.T) {
	for line, want := range map[string]time.Duration{
		"audit -- srv":                              time.Minute,
		"run --timeout 2s":                          time.Minute,
		"run --timeout 5m":                          5 * time.Minute,
		"run --start-timeout 2s":                    2 * time.Second,
		"run --start-timeout 2s --timeout 3s":       3 * time.Second,
		"contract c.yaml --start-timeout 2m -- srv": 2 * time.Minute,
	} {
		equal(t, line, typed(t, line).StartTimeout, want)
	}
}

func TestFlagsWin(t *testing.T) {
	const file = "upstreams: [{name: mine, command: [srv], env: [A=1, B=2]}]\ntool: a\nargs: {x: 1}\nduration: 5s\nrate: 9\nfaults: [kill]\njson: true\n"
	inFolder(t, "s.yaml", file, "stages.yaml", "mix: [{tool: a}]\nstages: [{rate: 1, duration: 1s}]")
	sc := typed(t, "run s.yaml --calls 7 --env B=3 --tool a --fault cancel --json=false")
	equal(t, "overridden", []any{sc.Calls, sc.Duration, sc.Rate, sc.Upstreams[0].Env, string(sc.Mix[0].Args), sc.Faults, sc.JSON},
		[]any{int64(7), time.Duration(0), 9.0, []string{"A=1", "B=3"}, `{"x":1}`, []Fault{{Kind: "cancel", Upstream: -1}}, false})
	equal(t, "another tool", typed(t, "run s.yaml --tool b").Mix, []Operation{{Tool: "b", Weight: 1}})
	equal(t, "another server", typed(t, "run s.yaml --url http://localhost:1 --fault none").Upstreams[0].Owned(), false)
	equal(t, "another command", typed(t, "run s.yaml -- ./b").Upstreams[0].Command, []string{"./b"})
	equal(t, "no chaos arm", typed(t, "run s.yaml --arms pooled").Notes, []string{"s.yaml:6: faults: not used, because --arms has no arm with faults"})
	equal(t, "another verb", typed(t, "capacity s.yaml").Notes, []string{"s.yaml:5: rate: not used by capacity", "s.yaml:6: faults: not used by capacity"})
	equal(t, "two sides", typed(t, "gate s.yaml --base a --head b").Gate.Head.Command, []string{"b"})
	sc = typed(t, "run stages.yaml --rate 3 --tool b")
	equal(t, "stages and mix", []any{len(sc.Stages), sc.Rate, sc.Mix}, []any{0, 3.0, []Operation{{Tool: "b", Weight: 1}}})
}

func TestAFilesTransportStaysUnlessAFlagContradictsIt(t *testing.T) {
	inFolder(t, "sse.yaml", "transport: sse", "stdio.yaml", "transport: stdio")
	for line, want := range map[string]string{
		"run sse.yaml --url http://localhost:1/e":   SSE,
		"audit sse.yaml -- gw {upstream_url}":       SSE,
		"run sse.yaml -- srv":                       Stdio,
		"run stdio.yaml --url http://localhost:1/e": HTTP,
	} {
		equal(t, line, typed(t, line).Upstreams[0].Transport, want)
	}
}

func TestPathsAndVariablesInAFile(t *testing.T) {
	t.Setenv("KEY", "k")
	dir := inFolder(t, "sub/ca.pem", certificate(), "sub/a.json", `{"a": 1}`, "sub/s.yaml",
		"url: https://localhost:${NOT_SET_ANYWHERE:-1}/\nca-cert: ca.pem\nheaders: ['X-Key: ${KEY}']\ntool: t\nargs: '@a.json'\nout: here\ntoken-cmd: ./token")
	sc := typed(t, "run sub/s.yaml")
	u := sc.Upstreams[0]
	equal(t, "values", []any{u.URL, u.CACert, u.Headers, u.Dir, string(sc.Mix[0].Args), sc.Out},
		[]any{"https://localhost:1/", filepath.Join(dir, "sub/ca.pem"), []string{"X-Key: k"}, filepath.Join(dir, "sub"), `{"a":1}`, filepath.Join("sub", "here")})
}

func TestFileRefusals(t *testing.T) {
	inFolder(t)
	for content, want := range map[string]string{
		"rate: 1\n\ndurration: 5s":                   `s.yaml:3: unknown key "durration"; did you mean "duration"?`,
		"duration: 30":                               `s.yaml:1: duration: "30" has no unit; write 30s or 30ms`,
		"env:\n  MODE:\u00a0fast":                    "not a no-break one",
		"rate: .nan":                                 "s.yaml:1: rate: ",
		"faults:\n  - kill\n  - kind: kil":           `s.yaml:3: kind: unknown fault "kil"`,
		"faults: [kill,count=2]":                     "put quotes around it",
		"faults:\n  - at: 1s":                        "s.yaml:2: faults: the fault has no kind",
		"mix:\n  - weight: 2":                        "s.yaml:2: mix: an entry is one call or one read",
		"mix: [{tool: a, weight: 0}]":                "not above zero",
		"mix: [{tool: a, upstream: b}]":              `unknown upstream "b"`,
		"mix: [{resource: a, args: {}}]":             "takes no arguments",
		"tool: a\nmix: [{tool: b}]":                  "s.yaml:1: tool: the mix already says",
		"tool: a\nargs:\n  m: {{id}}":                "s.yaml:3: a key must be plain text",
		"stages: [{rate: 1}]":                        "a stage needs a duration",
		"rate: 1\nstages: [{rate: 1, duration: 1s}]": "s.yaml:1: rate: the stages already set the load",
		"upstreams: [{}, {}]":                        "two servers are called",
		"tls: true\nupstreams: [{name: a}]":          "move this into an entry",
		"command: []":                                "the command is empty",
		"env: {A: '${NOT_SET_ANYWHERE}'}":            "NOT_SET_ANYWHERE",
		"users: 10000\nsubscriptions: [{resource: a, subscribers: 11}]": "over the limit of 100,000 subscribers",
	} {
		must(t, os.WriteFile("s.yaml", []byte(content), 0o644))
		refused(t, "run s.yaml", want)
	}
}

func FuzzScenarioFile(f *testing.F) {
	for _, seed := range []string{fullFile, "faults: none", "a: &a [*a]", "command: 'a {1..3} \"b'", "<<: {rate: 1}", "upstreams: [~, {name: b}]"} {
		f.Add(seed)
	}
	file := filepath.Join(f.TempDir(), "s.yaml")
	f.Fuzz(func(t *testing.T, content string) {
		if strings.ContainsAny(content, "@") {
			t.Skip("it would read other files")
		}
		must(t, os.WriteFile(file, []byte(content), 0o644))
		_, sc, err := parse("run", file)
		if err != nil {
			return
		}
		encoded, err := json.Marshal(sc)
		must(t, err)
		var back Scenario
		must(t, json.Unmarshal(encoded, &back))
		if len(back.Upstreams) == 0 || len(back.Arms) == 0 || back.Timeout <= 0 || (back.Faults == nil) != (sc.Faults == nil) {
			t.Errorf("%q gives %s", content, encoded)
		}
		for i, op := range back.Mix {
			if (op.Args == nil) != (sc.Mix[i].Args == nil) || op.Weight <= 0 || op.Upstream >= len(back.Upstreams) {
				t.Errorf("%q gives %+v", content, op)
			}
		}
	})
}
