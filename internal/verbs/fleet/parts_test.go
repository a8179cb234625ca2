package fleet

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spf13/pflag"

	"github.com/mcpquake/mcpquake/internal/base/hist"
	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/results"
)

// soakReport is a shard's after a long soak, with every list full and every figure as random as it can be.
func soakReport(faults, evidence int) report {
	random := rand.New(rand.NewPCG(1, 2))
	everywhere := hist.New()
	for d := float64(time.Microsecond); d < float64(hist.Longest); d *= 1.0004 {
		_ = everywhere.RecordValues(int64(d), 1+random.Int64N(100_000))
	}
	encoded := hist.Encode(everywhere)
	arm := results.Arm{Name: scenario.Chaos, Calls: results.Calls{Scheduled: 7, OK: 7}, Histograms: results.Histograms{Latency: encoded},
		Checks: []results.Check{{Name: "recovers", Verdict: results.Fail}}}
	arm.Histograms.Service, arm.Histograms.Failed = encoded, encoded
	figure := func() float64 { return float64(random.Int64N(1e12)) / 1e6 }
	arm.Resources = []results.Series{{Who: "driver"}, {Who: "runner"}, {Who: "upstream"}}
	for range 600 {
		arm.Timeline = append(arm.Timeline, results.Point{AtMS: figure(), ForMS: figure(), OK: random.Int64N(1e7), P50MS: figure(), P99MS: figure()})
		for i := range arm.Resources {
			arm.Resources[i].Samples = append(arm.Resources[i].Samples, results.Sample{AtMS: figure(), RSSBytes: random.Int64N(1e9),
				Descriptors: random.Int64N(1e4), Threads: random.Int64N(100), Goroutines: random.Int64N(1e4), HeapBytes: random.Int64N(1e9)})
		}
	}
	for range faults {
		arm.Faults = append(arm.Faults, results.Fault{Kind: "kill", AtMS: figure(), ForMS: figure(), RecoveryMS: new(figure()),
			Detail: fmt.Sprintf("pid %d ended by SIGKILL", random.IntN(4e6))})
	}
	for range evidence {
		line := make([]byte, 1024)
		for i := range line {
			line[i] = byte(random.Uint32())
		}
		arm.Checks[0].Evidence = append(arm.Checks[0].Evidence, base64.StdEncoding.EncodeToString(line))
	}
	return report{Result: &results.Result{Arms: []results.Arm{arm}}}
}

func TestAThreeDaySoaksReportFitsWhole(t *testing.T) {
	// Four default faults, every five minutes.
	sent := soakReport(4*72*12, 10)
	parcel, err := sent.parcel()
	var got report
	if err != nil || unpack(parcel, &got) != nil || !reflect.DeepEqual(got, sent) || len(parcel) > 400<<10 {
		t.Errorf("it changed on the way, or is too large: %v", err)
	}
	t.Logf("%d KiB", len(parcel)>>10)
}

func TestAnOversizedReportKeepsItsCountsAndVerdicts(t *testing.T) {
	sent := soakReport(0, 1100)
	parcel, err := sent.parcel()
	var got report
	if err != nil || unpack(parcel, &got) != nil || len(parcel) > mostBytes {
		t.Fatalf("%d bytes: %v", len(parcel), err)
	}
	before, after := sent.Result.Arms[0], got.Result.Arms[0]
	if after.Calls != before.Calls || after.Histograms != before.Histograms || after.Checks[0].Verdict != results.Fail || len(got.Result.Notes) == 0 {
		t.Error("it lost what matters, or does not say that it lost anything")
	}
	if len(before.Checks[0].Evidence) == 0 || len(before.Timeline) == 0 {
		t.Error("the shard's own result was changed")
	}
}

func TestSecretsTravelByName(t *testing.T) {
	t.Setenv("MCP_TOKEN", "first-hidden-value")
	t.Setenv("PLAIN", "second-hidden-value")
	given := func() *scenario.Scenario {
		return &scenario.Scenario{Repeat: "run -- server first-hidden-value", Upstreams: []scenario.Upstream{{
			Command:  []string{"server", "first-hidden-value", "--api-key", "third-hidden-value", "${HOME}"},
			Env:      []string{"DB=postgres://u:first-hidden-value@db", "SERVICE_KEY=second-hidden-value", "MAX_TOKENS=500", "AUTH="},
			Headers:  []string{"Authorization: Bearer second-hidden-value", "Cookie: a=fourth-hidden-value; b=1", "Accept-Language: en"},
			URL:      "http://u:fifth-hidden-value@127.0.0.1:{port}/mcp?v=2&api_key=sixth-hidden-value",
			TokenCmd: `sign first-hidden-value "${MCPQUAKE_USER}"`,
		}}}
	}
	if _, err := conceal(given(), false); err == nil || strings.Contains(err.Error(), "hidden-value") {
		t.Errorf("a secret with no variable, for remote workers: %v", err)
	}

	sc := given()
	env, err := conceal(sc, true)
	stored, _ := json.Marshal(sc)
	if err != nil || strings.Contains(string(stored), "hidden-value") || len(env) != 4 {
		t.Fatalf("%v, with %d variables: %s", err, len(env), stored)
	}
	for _, line := range env {
		name, value, _ := strings.Cut(line, "=")
		t.Setenv(name, value)
	}
	if _, err := reveal(sc); err != nil || !reflect.DeepEqual(sc.Upstreams, given().Upstreams) || strings.Contains(sc.Repeat, "hidden-value") {
		t.Errorf("%v: %+v", err, sc)
	}
}

func TestAWorkerFillsInOnlyWhatItMay(t *testing.T) {
	t.Setenv("THEIRS", "from-the-worker")
	t.Setenv("TEMPORAL_API_KEY", "not-for-scenarios")
	for name, want := range map[string]string{"THEIRS": "X-Key: from-the-worker", "UNSET_HERE": "", "TEMPORAL_API_KEY": ""} {
		sc := &scenario.Scenario{Upstreams: []scenario.Upstream{{Headers: []string{"X-Key: ${" + name + "}"}}}}
		if _, err := conceal(sc, false); err != nil {
			t.Fatal(err)
		}
		if _, err := reveal(sc); (err != nil) != (want == "") || err == nil && sc.Upstreams[0].Headers[0] != want {
			t.Errorf("%s: %v, %q", name, err, sc.Upstreams[0].Headers)
		}
	}
}

func TestFlagsWinOverTemporalsVariablesAndItsFile(t *testing.T) {
	file := filepath.Join(t.TempDir(), "temporal.toml")
	if err := os.WriteFile(file, []byte("[profile.lab]\naddress = 'file.invalid:1'\nnamespace = 'from-file'\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("TEMPORAL_NAMESPACE", "from-variable")
	t.Setenv("TEMPORAL_ADDRESS", "variable.invalid:1")
	set := pflag.NewFlagSet("", pflag.ContinueOnError)
	c := bindConnection(set)
	if err := set.Parse([]string{"--config-file", file, "--profile", "lab", "--address", "flag.invalid:1", "--tls", "--tls-server-name", "named", "--api-key", "k"}); err != nil {
		t.Fatal(err)
	}
	got, err := c.options()
	if tls := got.ConnectionOptions.TLS; err != nil || got.HostPort != "flag.invalid:1" || got.Namespace != "from-variable" ||
		got.Credentials == nil || tls == nil || tls.ServerName != "named" {
		t.Errorf("%v: %+v", err, got)
	}
}

func TestEveryWayToRunACommandNeedsTheFlag(t *testing.T) {
	for _, u := range []scenario.Upstream{{Command: []string{"x"}}, {Env: []string{"A=b"}}, {Dir: "/"}, {TokenCmd: "x"}, {RestartCmd: "x"}} {
		if !runsCommands(&scenario.Scenario{Upstreams: []scenario.Upstream{{}, u}}) {
			t.Errorf("%+v is allowed", u)
		}
	}
	if !runsCommands(&scenario.Scenario{Driver: "x"}) || runsCommands(&scenario.Scenario{Upstreams: []scenario.Upstream{{}, {URL: "http://a", TokenEnv: "T"}}}) {
		t.Error("a driver is allowed, or a plain URL is not")
	}
}

func TestTheVerdictOfTheWhole(t *testing.T) {
	part := func(shard int, verdict results.Verdict) standing {
		r := &results.Result{Verb: "run", Shard: &results.Shard{Index: shard, Count: 2}, Arms: []results.Arm{{Name: scenario.Chaos,
			Calls: results.Calls{Scheduled: 5, OK: 5}, Checks: []results.Check{{Name: "recovers", Verdict: verdict}}}}}
		r.Decide()
		// The second clock is an hour ahead.
		return standing{worker: "w", ended: true, report: report{Result: r, Starts: []time.Time{time.Unix(int64(3600*shard), 0)}}}
	}
	with := func(s standing, change func(*standing)) standing { change(&s); return s }
	good, bad := part(1, results.Pass), part(2, results.Fail)
	for name, c := range map[string]struct {
		first, second standing
		want          results.Verdict
	}{
		"both pass":                   {good, part(2, results.Pass), results.Pass},
		"one fails":                   {good, bad, results.Fail},
		"lost with a whole result":    {good, with(part(2, results.Pass), func(s *standing) { s.lost = true }), results.Inconclusive},
		"lost with none":              {good, standing{ended: true, lost: true}, results.Inconclusive},
		"still running":               {good, with(part(2, results.Pass), func(s *standing) { s.ended = false }), results.Inconclusive},
		"failed, and then lost":       {good, with(bad, func(s *standing) { s.lost = true }), results.Fail},
		"failed, with the owner lost": {with(good, func(s *standing) { s.lost = true }), bad, results.Inconclusive},
		"failed in a slow meeting":    {with(good, func(s *standing) { s.Doubt = "slow" }), bad, results.Inconclusive},
	} {
		w := &watcher{job: &job{Workers: 2, Scenario: scenario.Scenario{Upstreams: []scenario.Upstream{{}}}}, shards: []standing{c.first, c.second}}
		r, err := w.conclude(nil)
		if err != nil || r.Verdict != c.want {
			t.Fatalf("%s: %v, %+v", name, err, r)
		}
		if c.second.Result != nil && !slices.ContainsFunc(r.Notes, func(note string) bool { return strings.Contains(note, "within 3,600 s") }) {
			t.Errorf("%s: the clocks are not reported: %q", name, r.Notes)
		}
	}
}

func TestAnAnswerInACapacitySearchIsBoundedToo(t *testing.T) {
	noise := make([]byte, 2*mostBytes)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	for want, sent := range map[string]answer{"": {Result: soakReport(0, 1100).Result}, "over the limit": {Encoded: [4]string{fmt.Sprintf("%x", noise)}}} {
		parcel, err := sent.parcel()
		var got answer
		if err != nil || len(parcel) > mostBytes || unpack(parcel, &got) != nil || !strings.Contains(got.Error, want) || (got.Result == nil) != (want != "") {
			t.Errorf("%d bytes, with %q: %v", len(parcel), got.Error, err)
		}
	}
}
