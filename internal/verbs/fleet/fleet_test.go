//go:build linux

package fleet

import (
	"bytes"
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	history "go.temporal.io/api/history/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/results"
)

func TestTheServersOwnCountAgreesAcrossAKill(t *testing.T) {
	l, book := newLab(t), newLedger(t)
	rate := int64(600)
	// Under the race detector, a machine that is busy besides cannot make that many calls.
	if build, _ := debug.ReadBuildInfo(); slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		rate = 60
	}
	r := l.fleet(nil, "run --workers 3 --rate "+fmt.Sprint(rate)+" --duration 10s --arms chaos --fault kill,count=1 --json --timeout 30s --recover-within 30s",
		book.owned()...).wantResult(t, 0)
	arm := r.Arms[0]
	// A load is held until its fault has healed, which a slow machine can put past the duration.
	healed := arm.Faults[0].AtMS + arm.Faults[0].ForMS + *arm.Faults[0].RecoveryMS
	if arm.Calls.Scheduled < 10*rate || arm.Calls.Scheduled > 10*rate && healed < 8000 {
		t.Errorf("%d calls were scheduled, with the fault healed at %.0f ms", arm.Calls.Scheduled, healed)
	}
	if served := book.calls(t); served < arm.Calls.OK || served > arm.Calls.OK+arm.Calls.Failed {
		t.Errorf("the server counted %d calls, and the report %+v", served, arm.Calls)
	}
	if book.count("initialize") != 6 || book.count("start") != 2 || arm.Wire.Initializes != 6 || arm.Wire.Processes != 2 || len(arm.Faults) != 1 {
		t.Errorf("the server counted %d handshakes and %d starts; the report has %+v and %d faults", book.count("initialize"), book.count("start"), arm.Wire, len(arm.Faults))
	}
	if check := checkNamed(t, arm, "one-initialize-per-restart"); check.Verdict != results.Pass {
		t.Errorf("%+v", check)
	}
	if left := l.strays(); left != nil {
		t.Errorf("left running: %q", left)
	}
}

func TestLosingTheOwnerBlamesNobodyElse(t *testing.T) {
	l, book := newLab(t).withTemporal(), newLedger(t)
	workers := l.workers(2, "--allow-commands")
	submitter := l.fleet(nil, "run --id r --workers 2 --rate 40 --duration 10m --arms chaos --fault none --assert errors<1% --lost-after 2s --json", book.owned()...)
	eventually(t, "the load is under way", func() bool { return book.count("call") > 40 })
	l.workerOf(workers, "r", 1).kill()

	r := submitter.wantResult(t, 3)
	if check := checkNamed(t, r.Arms[0], "assert errors<1%"); check.Verdict != results.Inconclusive || !strings.Contains(check.Summary, "owned the server was lost") {
		t.Errorf("%+v", check)
	}
}

func TestWorkersKeepTheirTokensAndRefuseCommands(t *testing.T) {
	const key = "k3y-that-stays-on-the-worker"
	l, book := newLab(t).withTemporal(), newLedger(t)
	c := l.client()
	defer c.Close()
	for _, queue := range []string{defaultQueue, defaultQueue + "@0.0.1"} {
		older := worker.New(c, queue, worker.Options{})
		older.RegisterWorkflowWithOptions(func(workflow.Context, job) error {
			t.Error("a worker of another version got a task")
			return nil
		}, workflow.RegisterOptions{Name: runKind})
		must(t, older.Start())
		defer older.Stop()
	}
	l.fleet(nil, "run --workers 1 --wait 1s").wantExit(t, 3, "0 of 1 idle worker joined")
	l.workers(1, "", "MCP_TOKEN="+key, "PLAIN="+key)
	server := l.running(book, "WANT_KEY="+key)

	l.fleet(nil, "run --workers 1", book.owned()...).wantExit(t, 2, "--allow-commands")
	l.fleet(nil, "run --workers 1 --token-env UNSET_TOKEN", server...).wantExit(t, 2, "UNSET_TOKEN is not set")
	l.fleet(nil, "run --workers 1 --header X-Api-Key:"+key, server...).wantExit(t, 2, "stored in Temporal's history")
	l.fleet(nil, "attach nothing").wantExit(t, 2, "has no run nothing")
	if book.count("start") != 1 || book.count("initialize") != 0 {
		t.Error("a run that was refused did something")
	}

	// The file's variable is filled in by the submitter, and must be taken out again.
	file := filepath.Join(t.TempDir(), "load.yaml")
	must(t, os.WriteFile(file, []byte("headers: {X-Api-Key: '${PLAIN}'}\ntoken-env: MCP_TOKEN\n"), 0o600))
	r := l.fleet([]string{"PLAIN=" + key}, "run "+file+" --id r --workers 1 --calls 150 --rate 50 --arms chaos --fault none --json", server...).wantResult(t, 0)
	if r.Arms[0].Calls.OK != 150 {
		t.Errorf("%+v", r.Arms[0].Calls)
	}
	stored := storedIn(t, c, "r") + storedIn(t, c, "r/shard-1") + storedIn(t, c, "r/start-1")
	if strings.Contains(stored, key) || !strings.Contains(stored, "${env:PLAIN}") || !strings.Contains(stored, "counting 1") {
		t.Errorf("history holds the key, or lacks the scenario or the result: %s", text.Line(stored, 5000))
	}
	l.fleet(nil, "run --id r --workers 1").wantExit(t, 2, "there is a run r already")
	l.fleet(nil, "run --workers 2 --wait 3s").wantExit(t, 3, "of 2 idle workers joined")
}

// storedIn is a workflow's history as text, with reports unpacked.
func storedIn(t *testing.T, c client.Client, id string) string {
	var all strings.Builder
	must(t, walk(context.Background(), c, id, func(e *history.HistoryEvent) bool {
		raw, err := e.Marshal()
		must(t, err)
		all.Write(raw)
		for _, payload := range e.GetActivityTaskCompletedEventAttributes().GetResult().GetPayloads() {
			if r, err := gzip.NewReader(bytes.NewReader(payload.GetData())); err == nil {
				_, _ = io.Copy(&all, r)
			}
		}
		return true
	}))
	return all.String()
}

func TestBadUsageIsRefusedBeforeAnythingStarts(t *testing.T) {
	l := &lab{t: t, tag: "MCPQUAKE_LAB=usage"}
	env := []string{"MCPQUAKE_TEMPORAL=" + filepath.Join(t.TempDir(), "absent")}
	for line, words := range map[string]string{
		"run":                                    "--workers takes",
		"run --workers 1001":                     "from 1 to 1,000",
		"run --workers 3 --calls 2":              "too few for 3",
		"run --workers 2 --shard 1/2":            "remove --shard",
		"run --workers 2 --id a/b":               "--id takes",
		"capacity --workers 2 --transport stdio": "stdio server of its own",
		"attach":                                 "takes the ID",
	} {
		l.fleet(slices.Clone(env), line).wantExit(t, 2, words)
	}
	l.fleet(env, "run --workers 2").wantExit(t, 3, "conda-forge temporalio-cli")
}
