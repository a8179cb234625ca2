package scenario

import (
	"encoding/json"
	"encoding/pem"
	"net/http/httptest"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/spf13/pflag"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

// parse only reads: nothing in this package starts a process or opens a connection.
func parse(words ...string) (*Flags, *Scenario, error) {
	set := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags := Bind(set, words[0])
	if err := set.Parse(words[1:]); err != nil {
		return nil, nil, err
	}
	line := Line{Program: "mcpquake", Operands: set.Args()}
	if dash := set.ArgsLenAtDash(); dash >= 0 {
		line.Operands, line.Command = set.Args()[:dash], append([]string{}, set.Args()[dash:]...)
	}
	sc, err := flags.Scenario(line)
	return flags, sc, err
}

func build(t *testing.T, words ...string) *Scenario {
	t.Helper()
	_, sc, err := parse(words...)
	if err != nil {
		t.Fatalf("%q: %v", words, err)
	}
	return sc
}

func split(t *testing.T, line string) []string {
	t.Helper()
	var c command
	must(t, c.split(line))
	return c.words
}

func typed(t *testing.T, line string) *Scenario {
	t.Helper()
	return build(t, split(t, line)...)
}

func refused(t *testing.T, line, want string) {
	t.Helper()
	if _, _, err := parse(split(t, line)...); err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("%s\n got %v\nwant %s", line, err, want)
	}
}

// inFolder moves to a new folder that holds the files, given as name and content in turn.
func inFolder(t *testing.T, files ...string) string {
	t.Helper()
	dir := t.TempDir()
	t.Chdir(dir)
	for i := 0; i < len(files); i += 2 {
		must(t, os.MkdirAll(filepath.Dir(files[i]), 0o755))
		must(t, os.WriteFile(files[i], []byte(files[i+1]), 0o755))
	}
	return dir
}

func certificate() string {
	server := httptest.NewTLSServer(nil)
	defer server.Close()
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
}

func TestDefaults(t *testing.T) {
	sc := typed(t, "run --seed 0")
	equal(t, "server", sc.Upstreams, []Upstream{{Name: "built-in", Shown: "the built-in server", Transport: HTTP, Protocol: "2025-11-25"}})
	equal(t, "run", []any{sc.Repeat, sc.ChosenLoad, sc.Timeout, sc.RecoverWithin, sc.Arms, sc.Faults == nil, sc.Gate.Margin, sc.Shard.Index, sc.Shard.Count},
		[]any{"mcpquake run --seed 0", true, 10 * time.Second, 5 * time.Second, []string{Pooled, PerCall, Chaos}, true, 0.05, 1, 1})
	equal(t, "soak", typed(t, "soak").Arms, []string{Chaos})
	equal(t, "capacity", typed(t, "capacity").Capacity, Capacity{SLO: []string{"p99<100ms", "errors<1%"}, Headroom: 0.3})
	equal(t, "no fault", typed(t, "run --fault none").Faults, []Fault{})
	equal(t, "margin", typed(t, "compare a b --margin 10%").Gate.Margin, 0.1)
	if seed := typed(t, "run").Seed; seed < 1 || seed > 99_999 {
		t.Errorf("seed %d", seed)
	}
}

func TestWaysToChooseTheUpstream(t *testing.T) {
	t.Setenv("KEY", "s3cret")
	inFolder(t, "mcp.json", `{"mcpServers": {
		"files": {"command": "srv", "args": ["${KEY}"], "env": {"A": "1", "B": "2"}},
		"web": {"url": "http://localhost:1/x?key=${KEY}", "type": "sse", "headers": {"X-Key": "${KEY}"}}}}`)
	const builtIn = "the built-in server"
	for line, want := range map[string]Upstream{
		"--transport SSE": {Name: "built-in", Shown: builtIn, Transport: SSE, Protocol: "2024-11-05"},
		"--http2":         {Name: "built-in", Shown: builtIn, Transport: HTTP, Protocol: "2025-11-25", TLS: true, HTTP2: true},
		"-- ./srv --rate 'a b'": {Name: "srv", Shown: "./srv --rate 'a b'", Command: []string{"./srv", "--rate", "a b"},
			Transport: Stdio, Protocol: auto},
		"--url http://127.0.0.1:{port}/mcp --env P={port},x -- srv": {Name: "srv", Shown: "srv", Command: []string{"srv"},
			Env: []string{"P={port},x"}, URL: "http://127.0.0.1:{port}/mcp", Transport: HTTP, Protocol: auto},
		"--url 'http://[::1]:9/sse' --header 'Accept-Language: a, b'": {Name: "::1", Shown: "http://[::1]:9/sse",
			URL: "http://[::1]:9/sse", Transport: SSE, Protocol: auto, Headers: []string{"Accept-Language: a, b"}},
		"--config mcp.json --server files --env B=3": {Name: "files", Shown: "srv ${KEY}", Command: []string{"srv", "s3cret"},
			Env: []string{"A=1", "B=3"}, Transport: Stdio, Protocol: auto},
		"--config mcp.json --server web": {Name: "web", Shown: "http://localhost:1/x?key=***", URL: "http://localhost:1/x?key=s3cret",
			Transport: SSE, Protocol: auto, Headers: []string{"X-Key: s3cret"}},
	} {
		for _, verb := range []string{"run", "soak", "capacity", "contract", "init"} {
			equal(t, verb+" "+line, typed(t, verb+" "+line).Upstreams, []Upstream{want})
		}
	}
}

func TestWorkloadFlags(t *testing.T) {
	inFolder(t, "args.json", "\xef\xbb\xbf{\r\n \"ID\": 12345678901234567890, \"x\": 1.50\r\n}\r\n")
	sc := typed(t, `soak --tool Echo --args @args.json --idempotent --resource a://b,c --subscribe a://t --rate 0.5/s `+
		`--arrivals poisson --warmup 0 --duration 3d --arms Chaos,per_call --shard 2/3 --assert 'p99<1s' --assert 'errors<1%' `+
		`--fault 'KILL, at=0s,every=1h,count=2,for=1s,upstream=built-in' --fault cancel,share=10%`)
	equal(t, "mix", sc.Mix, []Operation{
		{Tool: "Echo", Args: json.RawMessage(`{"ID":12345678901234567890,"x":1.50}`), Weight: 1, Idempotent: true},
		{Resource: "a://b,c", Weight: 1},
	})
	equal(t, "subscriptions", sc.Subscriptions, []Subscription{{Resource: "a://t", Subscribers: 1}})
	equal(t, "faults", sc.Faults, []Fault{
		{Kind: "kill", At: new(time.Duration(0)), Every: time.Hour, Count: 2, For: time.Second},
		{Kind: "cancel", Share: 0.1, Upstream: -1},
	})
	equal(t, "the rest", []any{sc.Rate, sc.Poisson, *sc.Warmup, sc.Duration, sc.Arms, sc.Shard.Index, sc.Shard.Count, sc.Asserts},
		[]any{0.5, true, time.Duration(0), 72 * time.Hour, []string{Chaos, PerCallChaos}, 2, 3, []string{"p99<1s", "errors<1%"}})
}

func TestAudit(t *testing.T) {
	inFolder(t, "gw.json", `{"run": "{upstream_cmd}", "port": {port}}`)
	for line, want := range map[string][2]string{
		"-- gw {upstream_url}":                                                    {Stdio, HTTP},
		"--transport sse --env U={upstream_url} -- gw":                            {Stdio, SSE},
		"--url http://localhost:{port}/mcp --template gw.json -- gw {config}":     {HTTP, Stdio},
		"--url http://localhost:{port}/e --front sse -- gw {port} {upstream_cmd}": {SSE, Stdio},
	} {
		sc := typed(t, "audit --protocol 2025-03-26 "+line)
		equal(t, line, [2]string{sc.Audit.Subject.Transport, sc.Upstreams[0].Transport}, want)
		equal(t, line, []any{sc.Audit.Subject.Protocol, sc.Upstreams[0].Protocol, sc.Upstreams[0].BuiltIn(), sc.Audit.Policy, sc.Arms, len(sc.Notes)},
			[]any{"2025-03-26", "2025-11-25", true, "", []string{Chaos}, 0})
	}
}

func TestGate(t *testing.T) {
	dir := inFolder(t, "old", "", "new", "")
	sc := typed(t, `gate --url http://127.0.0.1:{port}/ --base './old -p {port}' --head "SLOW=1 node 'my server.js' {port}"`)
	equal(t, "base", sc.Upstreams[0].Command, []string{"./old", "-p", "{port}"})
	equal(t, "head", []any{sc.Gate.Head.Command, sc.Gate.Head.Env, sc.Gate.Head.URL},
		[]any{[]string{"node", "my server.js", "{port}"}, []string{"SLOW=1"}, "http://127.0.0.1:{port}/"})
	sc = typed(t, "gate --base-driver ./old --head-driver ./new")
	equal(t, "drivers", sc.Gate, Gate{Head: sc.Upstreams[0], BaseDriver: filepath.Join(dir, "old"), HeadDriver: filepath.Join(dir, "new"), Margin: 0.05})
}

func TestRepeatGivesTheSameScenario(t *testing.T) {
	first := typed(t, `run --out x --json --tool e --args '{"m":"it'\''s $HOME; *"}' --url http://localhost:{port}/ --env P={port} -- srv '' 'a b'`)
	again := build(t, split(t, first.Repeat)[1:]...)
	first.Out = ""
	equal(t, first.Repeat, again, first)
}

func TestSecretsStayOutOfRepeatAndMessages(t *testing.T) {
	for _, line := range []string{
		"run --url 'http://me:s3cret@localhost:1/?k=s3cret' --header 'X-Key: s3cret' --token-cmd 'echo s3cret'",
		"run --env KEY=s3cret -- srv s3cret",
		"run --url http://localhost:1/s/s3cret0123456789abcdefghij/mcp",
		`run --tool t --args '{"api_key":"s3cret"}' -- srv --password "it's s3cret" --key=/s3cret --config '{"apiKey":"s3cret"}'`,
		"run --resource db://me:s3cret@host -- srv",
		`gate --base "srv --password 'a s3cret'" --head "TOKEN=s3cret srv"`,
		"run --url http://localhost:1 --token-env sk-s3cret",
		"run --url http://localhost:1 --header 'Bearer s3cret'",
		"run --url http://localhost:1 --header 'X: s3cret\nY: z'",
		"run --url 'ftp://me:s3cret@localhost'",
		"run --url 'http://localhost:1/?k=s3cret' --fault kill",
	} {
		shown := ""
		if _, sc, err := parse(split(t, line)...); err != nil {
			shown = err.Error()
		} else {
			shown = sc.Repeat + sc.Upstreams[0].Shown + sc.Upstreams[0].Name
			for _, op := range sc.Mix {
				shown += op.Label()
			}
		}
		if strings.Contains(shown, "s3cret") {
			t.Errorf("%s shows %s", line, shown)
		}
	}
}

func TestAFindingsCommandRunsOrNamesTheFlagsToAdd(t *testing.T) {
	for line, want := range map[string]string{
		"audit --seed 1 --only server-answers --env MS=100 -- srv": "mcpquake audit --env MS=100 --seed 1 --only X -- srv",
		"audit --seed 1 --env NAME=unknown -- srv":                 "your own command, with --seed 1 --only X",
		"audit --seed 1 -- srv --password abc":                     "your own command, with --seed 1 --only X",
	} {
		parts := typed(t, line).RepeatOnly
		equal(t, line, parts[0]+" --only X"+parts[1], want)
	}
}

func TestHeavyLoadStaysOnLoopback(t *testing.T) {
	inFolder(t, "mcp.json", `{"servers": {"far": {"url": "https://far.invalid/mcp"}}}`,
		"stages.yaml", "stages: [{rate: 5, duration: 1s}]", "rate.yaml", "rate: 5")
	for _, host := range []string{"far.invalid", "192.0.2.1", "127.0.0.1.invalid", "localhost@far.invalid", "localhost.invalid"} {
		url := " --url http://" + host + "/mcp"
		for _, verb := range []string{"run", "soak", "capacity", "run --calls 100000", "capacity rate.yaml"} {
			refused(t, verb+url, "is not loopback, and the default load is heavy")
		}
		for _, verb := range []string{"run --rate 5", "capacity --concurrency 4", "run stages.yaml", "init", "contract"} {
			typed(t, verb+url)
		}
	}
	refused(t, "run --config mcp.json", `mcp.json: server "far": far.invalid is not loopback`)
	for _, host := range []string{"127.0.0.1", "127.9.9.9", "LOCALHOST", "[::1]"} {
		build(t, "run", "--url", "http://"+host+":1/")
	}
}

func TestRefusals(t *testing.T) {
	t.Setenv("TOKEN", "t")
	inFolder(t, "bad.json", "{\n\"a\": 1,\n}\n", "text.pem", "hello", "ca.pem", certificate(), "mcp.json", `{"servers": {"a": {"command": "a"}}}`)
	const url = "run --url https://localhost:1/mcp "
	typed(t, url+"--ca-cert ca.pem --token-env TOKEN --fault kill --restart-cmd true")
	for line, want := range map[string]string{
		"run --rate 0":                           "--rate: 0 is not above zero",
		"run --rate -5":                          "--rate: -5 is not above zero",
		"run --rate NaN":                         `--rate: "NaN" is not a number`,
		"run --rate inf":                         "is not a number",
		"run --rate 1,000":                       "write it like 2000",
		"run --rate 1e9":                         "beyond the limits",
		"run --concurrency 100001":               "over the limit of 100,000",
		"run --concurrency 1.5":                  "not a whole number",
		"run --users 10001":                      "over the limit of 10,000",
		"run --calls 0":                          "give 1 or more",
		"run --seed -1":                          "--seed: -1 is negative",
		"run --duration 10":                      `--duration: "10" has no unit; write 10s`,
		"run --timeout 0s":                       "--timeout: zero",
		"run --calls 5 --duration 1s":            "not both",
		"run --args {}":                          "--args: this is about a tool, but none is named; add --tool",
		"run --tool a --args {a:1}":              "--args: not valid JSON",
		"run --tool a --args ''":                 "--args: not valid JSON",
		"run --tool a --args [1]":                "not a JSON object",
		"run --tool a --args @none.json":         "cannot read none.json",
		"run --tool a --args @bad.json":          "--args: bad.json:3: not valid JSON",
		"run --tool a --tool b":                  "under mix",
		"run --tool ''":                          "--tool: the value is empty",
		"run --arrivals poisson --concurrency 2": "add --rate",
		"run --arms poled":                       `unknown arm "poled"; did you mean "pooled"?`,
		"run --arms chaos,chaos":                 "named twice",
		"run --arms pooled --fault kill":         "only the arms chaos and per-call-chaos get faults",
		"run --protocol 2025-11-05":              "did you mean",
		"run --assert p99":                       "--assert: ",
		"run --shard 3/2":                        "is not a shard",
		"run --shard 1/4 --concurrency 2":        "too few for 4",
		"run --driver ./none":                    "cannot run",
		"run --":                                 "it is empty",
		"run node":                               "put -- before it",
		"run node server.js":                     "put -- before a server's command",

		"run --fault kil":                                 `unknown fault "kil"; did you mean "kill"?`,
		"run --fault kill,cuont=2":                        `did you mean "count"?`,
		"run --fault kill,cancel":                         "give each fault separately",
		"run --fault kill,count=1,count=2":                "set twice",
		"run --fault kill,count=0":                        "--fault: count: 0 is too few",
		"run --fault kill,at=2":                           "has no unit",
		"run --fault cancel,share=10":                     "write 10%",
		"run --fault cancel,share=101%":                   "up to 100%",
		"run --fault kill,upstream=x":                     `unknown upstream "x"`,
		"run --fault none --fault kill":                   "none cannot go with other faults",
		"run --fault kill,at=5s --duration 5s":            "the load ends at 5s",
		"run --fault kill,at=3s --calls 20 --rate 10":     "the load ends at 2s",
		"run --fault kill,every=2s,count=3 --duration 6s": "do not fit in 6s",

		"run --url localhost:3000":                   "is not an HTTP URL",
		"run --url http://localhost:99999":           "port is out of range",
		"run --url http://localhost:{port}":          "give its command after --",
		"run -- srv {port}":                          "no URL has it",
		"run --url http://far.invalid:{port} -- srv": "is not loopback; use 127.0.0.1",
		"run --transport http -- srv":                "a command alone is a stdio server",
		"run --transport stdio --tls":                "--tls: this is for HTTP",
		"run --header 'A: b' -- srv":                 "--header: this is for HTTP",
		"run --restart-cmd true -- srv":              "restarts it too",
		"run --token-env TOKEN":                      "brings its own tokens",
		"run --env A -- srv":                         "NAME=value",
		"run --dir none -- srv":                      "no folder none",
		"run --server a":                             "add --config",
		"run --config mcp.json -- srv":               "use one or the other",
		"run --url http://localhost:1 --http2":       "needs TLS",
		url + "--fault kill":                         "add --restart-cmd",
		url + "--transport stdio":                    "a URL is not a stdio server",
		url + "--tls":                                "for the built-in server",
		url + "--env A=b":                            "starts no process",
		url + "--token-env NOT_SET_ANYWHERE":         "NOT_SET_ANYWHERE is not set",
		url + "--token-env TOKEN --token-cmd true":   "use one or the other",
		url + "--ca-cert none.pem":                   "--ca-cert: cannot read none.pem",
		url + "--ca-cert text.pem":                   "holds no certificate",
		url + "--header 'A: b\nC: d'":                "line break",
		url + "--header 'Mcp-Session-Id: 1'":         "sets Mcp-Session-Id itself",

		"audit":                                          "needs the program to audit",
		"audit --policy shared -- gw":                    "nothing points the subject",
		"audit -- gw {config} {upstream_url}":            "add --template",
		"audit --template text.pem -- gw {upstream_url}": "never handed this file",
		"audit --transport sse -- gw {upstream_cmd}":     "is a stdio server",
		"audit --arms pooled -- gw {upstream_url}":       "audit has no pooled arm",
		"gate":                                     "needs two sides",
		"gate --base a":                            "give both",
		"gate --base a --head 'b | c'":             "sh -c",
		"gate --base a --head 'b $(c)'":            "sh -c",
		"gate --base a --head '$NOT_SET_ANYWHERE'": "NOT_SET_ANYWHERE is not set",
		"gate --base a --head \"b 'c\"":            "--head: cannot split",
		"gate --base a --head b -- c":              "already give the servers",
		"gate --base a --head b --arms chaos":      "gate has no chaos arm",
		"gate --base a --head b --assert 'p99<1s'": "unknown flag",
		"compare a b --margin 5":                   "write 5%",
		"compare a b --margin 1":                   "write 1% or 100%",
		"capacity --headroom 100%":                 "less than 100%",
		"capacity --fault cancel":                  "one kill, or one backend fault",
		"soak --metrics-addr 9464":                 "a host and a port",
		"soak --pprof-url localhost":               "not an HTTP URL",
	} {
		refused(t, line, want)
	}
}

func FuzzFaultSpec(f *testing.F) {
	for _, seed := range []string{"kill", "none", "kill,at=1s,every=2s,count=3,for=1ms", "cancel,share=5%", ",", "=", "kill,<<=x", "kill,count=1e30"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, spec string) {
		_, sc, err := parse("run", "--duration", "1m", "--fault", spec)
		if err != nil {
			if !strings.HasPrefix(err.Error(), "--fault: ") {
				t.Errorf("no place in %q", err)
			}
			return
		}
		for _, got := range sc.Faults {
			if got.Kind == "" || got.Share < 0 || got.Share > 1 || min(got.Every, got.For) < 0 || got.At != nil && (*got.At < 0 || *got.At >= time.Minute) {
				t.Errorf("%q gives %+v", spec, got)
			}
		}
	})
}
