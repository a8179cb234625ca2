package results

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	hdr "github.com/HdrHistogram/hdrhistogram-go"

	"github.com/mcpquake/mcpquake/internal/base/hist"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func refused(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want an error with %q", err, want)
	}
}

func create(t *testing.T, dir string) *Folder {
	t.Helper()
	f, err := Create(dir)
	must(t, err)
	return f
}

func namesIn(t *testing.T, dir string) string {
	t.Helper()
	entries, err := os.ReadDir(dir)
	must(t, err)
	var names []string
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return strings.Join(names, " ")
}

func TestSavedResultLoadsAndIsNeverOverwritten(t *testing.T) {
	dir, saved := t.TempDir(), fullRun()
	must(t, os.WriteFile(filepath.Join(dir, "notes.txt"), nil, 0o644))
	must(t, create(t, dir).Save(saved))
	_, err := Create(dir)
	refused(t, err, "already holds results")
	if got := namesIn(t, dir); got != "notes.txt report.html result.json" {
		t.Errorf("the folder holds %s", got)
	}
	loaded, err := LoadOne(dir)
	must(t, err)
	for i := range 2 {
		saved.Arms[i].Faults, saved.Arms[i].Checks = []Fault{}, []Check{}
	}
	if !reflect.DeepEqual(loaded, saved) {
		t.Errorf("loaded\n%+v\nsaved\n%+v", loaded, saved)
	}
}

func TestOneOfRacingRunsGetsTheFolder(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "a", "b")
	var winners atomic.Int32
	var runs sync.WaitGroup
	for range 16 {
		runs.Go(func() {
			if f, err := Create(dir); err == nil && f.Checkpoint(&Result{}) == nil {
				winners.Add(1)
			}
		})
	}
	if runs.Wait(); winners.Load() != 1 {
		t.Fatalf("%d runs got the folder", winners.Load())
	}
}

func TestDefaultFoldersDiffer(t *testing.T) {
	t.Chdir(t.TempDir())
	a, b := create(t, "").Path(), create(t, "").Path()
	if a == b || filepath.Dir(a) != "mcpquake-results" {
		t.Fatalf("got %s and %s", a, b)
	}
}

func TestDiscardRemovesOnlyWhatIsOursAndUnsaved(t *testing.T) {
	parent := t.TempDir()
	unsaved := create(t, filepath.Join(parent, "unsaved"))
	journal, err := unsaved.Journal("../chaos")
	must(t, err)
	must(t, journal.Close())
	unsaved.Discard()

	saved := create(t, filepath.Join(parent, "saved"))
	must(t, saved.Checkpoint(&Result{}))
	saved.Discard()

	theirs := filepath.Join(parent, "theirs")
	must(t, os.Mkdir(theirs, 0o755))
	create(t, theirs).Discard()

	if got := namesIn(t, parent) + "/" + namesIn(t, saved.Path()) + "/" + namesIn(t, theirs); got != "saved theirs/result.json/" {
		t.Fatalf("left %s", got)
	}
}

func TestIntervalLogKeepsEverySampleInFewLines(t *testing.T) {
	const intervals, length = 3 * 24 * 6, 10 * time.Minute
	f := create(t, t.TempDir())
	started := time.Unix(1_800_000_000, 250e6)
	log, err := f.IntervalLog("chaos", started)
	must(t, err)
	h := hist.New()
	hist.Record(h, 3*time.Millisecond)
	for i := range time.Duration(intervals) {
		must(t, log.Append(i*length, length, h))
	}
	must(t, log.Close())

	file, err := os.Open(filepath.Join(f.Path(), "chaos.hlog"))
	must(t, err)
	defer file.Close()
	reader := hdr.NewHistogramLogReader(file)
	var lines, samples int64
	for end := started.UnixMilli(); ; lines++ {
		line, err := reader.NextIntervalHistogram()
		must(t, err)
		if line == nil {
			break
		}
		if line.StartTimeMs() != end || line.Max() != h.Max() {
			t.Fatalf("line %d starts at %d with a maximum of %d, want %d and %d", lines, line.StartTimeMs(), line.Max(), end, h.Max())
		}
		end, samples = line.EndTimeMs(), samples+line.TotalCount()
	}
	// Past the first linesPerAge intervals, two share a line.
	if want := int64(linesPerAge + 1 + (intervals-linesPerAge)/2); samples != intervals || lines != want {
		t.Fatalf("%d samples in %d lines, want %d in %d", samples, lines, intervals, want)
	}
}
