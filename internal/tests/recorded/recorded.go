// Package recorded lets a test judge a journal that was recorded earlier, in
// place of a live run. scripts/matrix runs those tests live, and scripts/record-journals saves what they saw.
package recorded

import (
	"bytes"
	"compress/gzip"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/mcpquake/mcpquake/internal/engine/observe"
	"github.com/mcpquake/mcpquake/internal/verbs/judge"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

// ClientChecks are the checks that the recordings are about. A replay reports no other, as it may lack their events.
var ClientChecks = strings.Fields(`one-initialize-per-restart recovers every-call-ends no-needless-failure no-goroutine-leak
	no-process-leak no-fd-leak no-session-leak connections-reused no-crossed-reply no-duplicate-effect no-stale-token
	cancel-isolated clean-handshake bounded-retries subscriptions-survive fresh-catalogue drains-on-shutdown`)

const (
	seedsEnv  = "MCPQUAKE_SEEDS"
	recordEnv = "MCPQUAKE_RECORD"
)

// Live reports whether the runs are to be made, not replayed.
func Live() bool { return os.Getenv(seedsEnv) != "" || Recording() }

// Recording reports whether their journals are to be saved.
func Recording() bool { return os.Getenv(recordEnv) != "" }

// Seeds is the number of seeds to try, from 1.
func Seeds(t testing.TB) int {
	given := os.Getenv(seedsEnv)
	if given == "" || Recording() {
		return 1
	}
	n, err := strconv.Atoi(given)
	if err != nil || n < 1 {
		t.Fatalf("%s=%q is not a number of seeds", seedsEnv, given)
	}
	return n
}

func path(name string) string {
	return filepath.Join("testdata", "journals", strings.NewReplacer("/", ".", " ", "-").Replace(name)+".jsonl.gz")
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Replay judges the recording of that name, as a run of one arm.
func Replay(t testing.TB, name string) *results.Result {
	t.Helper()
	file, err := os.Open(path(name))
	if err != nil {
		t.Fatalf("%v; run scripts/record-journals", err)
	}
	defer file.Close()
	content, err := gzip.NewReader(file)
	must(t, err)
	replayed, err := observe.Replay(content)
	must(t, err)
	if !replayed.Ended {
		t.Fatalf("%s stops before its arm's end", path(name))
	}
	arm := replayed.Arm
	arm.Checks = slices.DeleteFunc(arm.Checks, func(c results.Check) bool { return !slices.Contains(ClientChecks, c.Name) })
	result := &results.Result{Arms: []results.Arm{arm}, Notes: replayed.Report.Notes}
	result.Decide()
	return result
}

var (
	// folders matches the part of a path that tells of the recording machine.
	folders = regexp.MustCompile(`(\\t|[\s"(])/[\w@./+-]+/`)
	// nanoseconds matches the digits of a time that are noise, and a third of a recording's size.
	nanoseconds = regexp.MustCompile(`(?m)^(\{"at_ns":\d+)\d{4},`)
)

// Keep saves the journal of the chaos arm in dir under that name, if journals are being recorded and the test passes.
func Keep(t testing.TB, name, dir string) {
	t.Helper()
	if !Recording() {
		return
	}
	content, err := os.ReadFile(filepath.Join(dir, "chaos"+journal.Suffix))
	must(t, err)
	content = nanoseconds.ReplaceAll(folders.ReplaceAll(content, []byte("$1")), []byte("${1}0000,"))
	t.Cleanup(func() {
		if t.Failed() {
			return
		}
		var packed bytes.Buffer
		w, _ := gzip.NewWriterLevel(&packed, gzip.BestCompression)
		_, err := w.Write(content)
		must(t, errors.Join(err, w.Close(), os.MkdirAll(filepath.Dir(path(name)), 0o777)))
		must(t, os.WriteFile(path(name), packed.Bytes(), 0o666))
	})
}

// RequireSameVerdicts judges the full journal in dir again, and demands what the live run gave.
func RequireSameVerdicts(t testing.TB, live *results.Result, dir string) {
	t.Helper()
	again, err := judge.Folder(dir)
	must(t, err)
	if again.Verdict != live.Verdict || !reflect.DeepEqual(again.Arms, live.Arms) {
		t.Errorf("live, the run is %s:\n%+v\njudged again, it is %s:\n%+v", live.Verdict, live.Arms[0].Checks, again.Verdict, again.Arms[0].Checks)
	}
}
