package observe

import (
	"bytes"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mcpquake/mcpquake/analysis"
	"github.com/mcpquake/mcpquake/internal/base/secret"
	"github.com/mcpquake/mcpquake/internal/engine/driver"
	"github.com/mcpquake/mcpquake/results/journal"
)

const calls = 5 * window

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// observeArm has a driver report its calls out of order, of which the last gets another's reply.
func observeArm(t testing.TB, full bool) (live analysis.Report, saved []byte) {
	path := filepath.Join(t.TempDir(), "journal")
	writer, err := journal.Create(path)
	must(t, err)
	var secrets secret.Set
	secrets.Add("open-sesame-token")
	o := New(Options{Origin: time.Now().Add(-time.Minute), Secrets: &secrets, Journal: writer, Full: full,
		Setup: analysis.Setup{Upstreams: []analysis.Upstream{{BuiltIn: true}}, Policy: analysis.Shared, Users: 1, Timeout: time.Second}})
	news := driver.News{Until: o.Now(), Events: []journal.Event{{At: 1, Kind: journal.LoadBegan}}}
	for call := int64(1); call <= calls; call++ {
		at := time.Duration(call) * time.Millisecond
		news.Events = append(news.Events, journal.Event{At: at + 1, Kind: journal.CallEnded, Call: call, Outcome: journal.OK, Echo: min(call, calls-1)},
			journal.Event{At: at, Kind: journal.CallStarted, Call: call})
	}
	must(t, o.Fold(&news))
	o.Record(journal.Event{Kind: journal.LoadEnded})
	o.Record(journal.Event{Kind: journal.ProcessLeft, Text: "server --key open-sesame-token"})
	o.Record(journal.Event{Kind: journal.ArmEnded, Outcome: journal.OK})
	must(t, o.FoldAll())
	must(t, o.Close())
	saved, err = os.ReadFile(path)
	must(t, err)
	return o.Report(), saved
}

func TestAFullJournalGivesTheLiveVerdicts(t *testing.T) {
	live, saved := observeArm(t, true)
	replayed, err := Replay(bytes.NewReader(saved))
	must(t, err)
	if !reflect.DeepEqual(replayed.Arm.Checks, live.Checks) || replayed.Arm.Calls.OK != calls || !replayed.Ended {
		t.Errorf("live: %+v\nreplayed: %+v", live.Checks, replayed)
	}
	if bytes.Contains(saved, []byte("sesame")) {
		t.Error("the journal holds a secret")
	}
}

func TestASampleKeepsTheCallsAroundAViolation(t *testing.T) {
	_, saved := observeArm(t, false)
	var ended []int64
	for e, err := range journal.Read(bytes.NewReader(saved)) {
		if must(t, err); e.Kind == journal.CallEnded {
			ended = append(ended, e.Call)
		}
	}
	if len(ended) > window || !slices.Contains(ended, calls) || !slices.IsSorted(ended) {
		t.Errorf("the sample holds the calls %v", ended)
	}
}

// Whatever a journal holds, judging it ends, with a verdict or an error.
func FuzzReplay(f *testing.F) {
	const header = `{"mcpquake_journal":2,"full":true,"setup":{"upstreams":[{},{"stdio":true}],"users":2,"subscribers":1}}` + "\n"
	f.Add(header + `{"kind":"reply","method":"initialize","session":1,"outcome":"ok"}` + "\n" + `{"at_ns":300000000000000000,"kind":"call-ended","call":1}`)
	f.Add(header + `{"kind":"fault-ended","n":1,"effects":"stops-client","upstream":1}` + "\n" + `{"kind":"stalled","n":-5}`)
	f.Add(header + `{"kind":"probe-began"}` + "\n" + `{"kind":"arm-ended","upstream":2}`)
	f.Add(header + header)
	f.Fuzz(func(t *testing.T, content string) {
		if replayed, err := Replay(strings.NewReader(content)); (replayed == nil) == (err == nil) {
			t.Errorf("got %v and %v", replayed, err)
		}
	})
}
