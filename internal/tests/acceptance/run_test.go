//go:build linux

package acceptance

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

func onBothTransports(t *testing.T, test func(t *testing.T, transport string)) {
	t.Parallel()
	for _, transport := range []string{"http", "stdio"} {
		t.Run(transport, func(t *testing.T) {
			t.Parallel()
			test(t, transport)
		})
	}
}

func requireOrderedJournal(t *testing.T, path string) {
	file, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	var last journal.Event
	for e, err := range journal.Read(file) {
		if err != nil || e.At < last.At {
			t.Fatalf("%+v follows %+v (%v)", e, last, err)
		}
		last = e
	}
	if last.Kind != journal.ArmEnded {
		t.Errorf("the journal ends with %+v", last)
	}
}

func TestTheServerAndTheReportAgreeOnHandshakes(t *testing.T) {
	onBothTransports(t, func(t *testing.T, transport string) {
		log := filepath.Join(t.TempDir(), "log")
		i := mcpquake(t, 0, "run", append(words("--arms chaos --fault kill,count=2 --duration 3s --concurrency 8"), stranger(transport, "-log", log)...)...)
		arm := i.result().Arms[0]
		if logged := linesIn(log, "initialize"); logged != 3 || arm.Wire.Initializes != 3 {
			t.Errorf("the server logged %d handshakes and the report has %d; want 3", logged, arm.Wire.Initializes)
		}
		if ran := int64(linesIn(log, "tools/call")); ran < arm.Calls.OK || ran > arm.Calls.OK+arm.Calls.Failed {
			t.Errorf("the server ran %d calls; the report has %+v", ran, arm.Calls)
		}
		i.says("the calls go to look")
		requireVerdict(t, arm, results.Pass, "one-initialize-per-restart")
		requireOrderedJournal(t, filepath.Join(i.out, "chaos.journal.jsonl"))
	})
}

func TestAFreezeShowsInTheLatency(t *testing.T) {
	onBothTransports(t, func(t *testing.T, transport string) {
		i := mcpquake(t, 1, "run", append(words("--arms pooled --rate 50 --duration 4s --warmup 0s --assert p90<1s"), stranger(transport, "-freeze-at", "50")...)...)
		if arm := i.result().Arms[0]; arm.Latency.P90 <= 1000 || arm.Calls.Scheduled != 200 {
			t.Errorf("p90 is %.0f ms over %d calls; want above 1 s over 200", arm.Latency.P90, arm.Calls.Scheduled)
		}
	})
}

func TestCallsAreCountedExactly(t *testing.T) {
	onBothTransports(t, func(t *testing.T, transport string) {
		log := filepath.Join(t.TempDir(), "log")
		i := mcpquake(t, 0, "run", append(words("--arms pooled,per-call --calls 21 --concurrency 2 --timeout 1m"), stranger(transport, "-log", log)...)...)
		for _, arm := range i.result().Arms {
			if arm.Calls.OK != 21 {
				t.Errorf("%s: %+v", arm.Name, arm.Calls)
			}
		}
		if probes := linesIn(log, "server/discover"); probes > 1 {
			t.Errorf("the revision was probed for %d times", probes)
		}
		if calls, handshakes := linesIn(log, "tools/call"), linesIn(log, "initialize"); calls != 42 || handshakes != 22 {
			t.Errorf("the server saw %d calls and %d handshakes; want 42 and 22", calls, handshakes)
		}
	})
}

func TestTimeoutsInOurOwnQueueOfProcessesAreNotTheServers(t *testing.T) {
	t.Parallel()
	slowStart := []string{"--", "sh", "-c", `sleep 1; exec "$0" server`, self}
	i := prepare(t, "run", append(words("--arms per-call --rate 100 --duration 1s --warmup 0s --timeout 2500ms"), slowStart...)...)
	_ = i.Run()
	if r := i.result(); r.Verdict == results.Fail || r.Arms[0].Calls.Failed == 0 || !strings.Contains(r.Arms[0].Generator.Limit, "stdio servers at once") {
		t.Errorf("want timeouts, and our limit named for them:\n%s", &i.stderr)
	}
}

func TestAPerCallClientIsJudgedByItsOwnPromise(t *testing.T) {
	t.Parallel()
	arm := mcpquake(t, 0, "run", append(words("--arms per-call-chaos --duration 3s --concurrency 4"), stranger("http")...)...).result().Arms[0]
	requireVerdict(t, arm, results.Pass, "one-initialize-per-restart", "no-session-leak", "no-goroutine-leak")
	requireVerdict(t, arm, results.Skipped, "connections-reused")
}

func TestNothingToJudgeIsNoPass(t *testing.T) {
	t.Parallel()
	arm := mcpquake(t, 0, "run", append(words("--arms chaos --fault none --duration 1s --concurrency 4"), stranger("http")...)...).result().Arms[0]
	requireVerdict(t, arm, results.Skipped, "one-initialize-per-restart", "recovers", "every-call-ends", "no-stale-token", "cancel-isolated")

	i := mcpquake(t, 0, "run", append(words("--arms chaos --fault kill --duration 2s --concurrency 4"), stranger("http", "-stateless")...)...)
	requireVerdict(t, i.result().Arms[0], results.Skipped, "one-initialize-per-restart")
	if !strings.Contains(i.stdout.String(), "zero new initializes is right") {
		t.Errorf("the result does not say why:\n%s", &i.stdout)
	}

	mcpquake(t, 3, "run", words("--arms pooled --tool fail --calls 20")...)
}

func TestServerEverything(t *testing.T) {
	modules := os.Getenv("MCPQUAKE_NODE_MODULES")
	if modules == "" {
		t.Skip("MCPQUAKE_NODE_MODULES is not set")
	}
	program := filepath.Join(modules, ".bin", "mcp-server-everything")
	common := append(words("--duration 3s --timeout 30s --recover-within 30s --rate 40 --arms chaos --fault kill --env"),
		fmt.Sprintf("NODE_OPTIONS=--require %s/../loopback.cjs", modules))
	onBothTransports(t, func(t *testing.T, transport string) {
		choice := []string{"--", program, "stdio"}
		if transport == "http" {
			choice = []string{"--url", "http://127.0.0.1:{port}/mcp", "--env", "PORT={port}", "--", program, "streamableHttp"}
		}
		i := mcpquake(t, 0, "run", slices.Concat(common, choice)...)
		requireVerdict(t, i.result().Arms[0], results.Pass, "one-initialize-per-restart", "recovers", "no-crossed-reply", "no-process-leak")
		if transport == "http" {
			requireVerdict(t, i.result().Arms[0], results.Warn, "lost-session-gets-404")
		}
	})
}
