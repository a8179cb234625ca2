package journal

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func readAll(content string) (events []Event, err error) {
	for e, err := range Read(strings.NewReader(content)) {
		if err != nil {
			return events, err
		}
		events = append(events, e)
	}
	return events, nil
}

func contentOf(t testing.TB, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	must(t, err)
	return string(content)
}

// Every later release must read this file. Never write it again.
func format1(t testing.TB) string { return contentOf(t, "testdata/format1.journal.jsonl") }

var format1Events = []Event{
	{At: 1200 * time.Microsecond, Kind: Request, Method: "initialize", Conn: 1},
	{At: 2100 * time.Millisecond, Kind: FaultBegan, Fault: "kill", N: 1},
	{At: 2104 * time.Millisecond, Kind: CallEnded, Call: 811, User: 2, Outcome: Broken, Text: "connection reset by peer"},
}

func TestReadsFormat1AsEditorsSaveIt(t *testing.T) {
	clean := format1(t)
	for _, content := range []string{clean, "\uFEFF" + strings.ReplaceAll(clean, "\n", "\r\n\r\n"), strings.TrimSpace(clean)} {
		if got, err := readAll(content); err != nil || !slices.Equal(got, format1Events) {
			t.Errorf("%q gave %+v, %v", content, got, err)
		}
	}
}

func TestEventsAreStillWrittenAsInFormat1(t *testing.T) {
	path := filepath.Join(t.TempDir(), "journal")
	w, err := Create(path)
	must(t, err)
	for _, e := range format1Events {
		must(t, w.Write(e))
	}
	must(t, w.Close())
	if got, want := contentOf(t, path), strings.SplitAfterN(format1(t), "\n", 3)[2]; !strings.HasSuffix(got, want) {
		t.Errorf("got\n%swant it to end with\n%s", got, want)
	}
}

func TestAJournalCutAnywhereKeepsItsWholeLines(t *testing.T) {
	whole := format1(t)
	for cut := strings.Index(whole, "\n"); cut < len(whole); cut++ {
		want := format1Events[:strings.Count(whole[:cut], "}")-1]
		if got, err := readAll(whole[:cut]); err != nil || !slices.Equal(got, want) {
			t.Fatalf("cut at %d: %+v, %v", cut, got, err)
		}
	}
}

func TestReadSaysWhatIsWrong(t *testing.T) {
	const header = `{"mcpquake_journal":1}` + "\n"
	for content, want := range map[string]string{
		"":                                "not an mcpquake journal",
		`{"kind":"request"}` + "\n":       "not an mcpquake journal",
		`{"mcpquake_journal":3,"kind":7}`: "has format 3",
		header + `{"kind":"fault-began","effects":"melts"}` + "\n": `unknown effect "melts"`,
		header + "{\"at_ns\":\n{}\n":                               "line 2 is damaged",
		header + "{}\n":                                            "line 2 is damaged",
		header + `{"kind":7}`:                                      "line 2 is damaged",
		header + strings.Repeat("x", maxLine+1):                    "longer than the limit",
	} {
		if _, err := readAll(content); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60q gave %v, want %q", content, err, want)
		}
	}
}

func TestWriterKeepsTheLatestEventsInBoundedSpace(t *testing.T) {
	const limit, written = 4096, 1000
	path := filepath.Join(t.TempDir(), "journal")
	w, err := Create(path)
	must(t, err)
	w.limit = limit
	for call := range int64(written) {
		must(t, w.Write(Event{Kind: CallStarted, Call: call + 1}))
	}
	must(t, w.Flush())
	older, newer := contentOf(t, path+".1"), contentOf(t, path)
	events, err := readAll(older + newer)
	must(t, err)
	if len(older) > limit || len(older) < limit-100 || len(newer) > limit {
		t.Errorf("the files have %d and %d bytes", len(older), len(newer))
	}
	for i, e := range events {
		if want := int64(written - len(events) + i + 1); e.Call != want {
			t.Fatalf("event %d is call %d, want %d", i, e.Call, want)
		}
	}
	must(t, w.Close())
	if w.Write(Event{Kind: ArmEnded}) == nil {
		t.Error("a closed journal took an event")
	}
}

func TestAFullJournalSaysWhenItStoppedBeingOne(t *testing.T) {
	path := filepath.Join(t.TempDir(), "journal")
	w, err := Create(path)
	must(t, err)
	must(t, w.Begin(map[string]int{"users": 3}, true))
	w.limit = 4096
	fault := Event{Kind: FaultBegan, Effects: Disrupts | StopsClient}
	for w.Full() {
		must(t, w.Write(fault))
	}
	must(t, w.Close())
	var headers []string
	must(t, Scan(strings.NewReader(contentOf(t, path+".1")+contentOf(t, path)), func(h Header) error {
		headers = append(headers, fmt.Sprint(h.Full, h.Overflowed, " ", string(h.Setup)))
		return nil
	}, func(e Event) error {
		if e != fault {
			t.Errorf("wrote %+v, and read %+v", fault, e)
		}
		return nil
	}))
	if want := []string{`true false {"users":3}`, `false true {"users":3}`}; !slices.Equal(headers, want) {
		t.Errorf("the headers are %q, want %q", headers, want)
	}
}

func TestEveryEffectHasAName(t *testing.T) {
	source := contentOf(t, "effects.go")
	declared := regexp.MustCompile(`(?m)^\t[A-Z]\w+( Effects = .*)?$`).FindAllString(source, -1)
	if len(declared) != len(effectNames) {
		t.Errorf("%d effects have %d names", len(declared), len(effectNames))
	}
}

func TestAnyEventThatIsWrittenCanBeRead(t *testing.T) {
	path := filepath.Join(t.TempDir(), "journal")
	w, err := Create(path)
	must(t, err)
	huge := strings.Repeat("\x00", maxLine)
	must(t, w.Write(Event{Kind: Request, Text: huge, Method: huge}))
	must(t, w.Close())
	if events, err := readAll(contentOf(t, path)); err != nil || len(events) != 1 || !strings.HasSuffix(events[0].Text, "\x00…") {
		t.Fatalf("%d events, %v", len(events), err)
	}
}

// What was read is read the same once it has been written again.
func FuzzRead(f *testing.F) {
	f.Add(format1(f))
	f.Add(format1(f)[:100])
	f.Add("\xff\xfe{\x00")
	f.Add(`{"mcpquake_journal":1}` + "\n" + `{"kind":"x","text":"\ud800\n","at_ns":-1}` + "\nnull\n")
	f.Fuzz(func(t *testing.T, content string) {
		if len(content) > maxMethod/3 {
			t.Skip("long fields are cut")
		}
		events, _ := readAll(content)
		path := filepath.Join(t.TempDir(), "journal")
		w, err := Create(path)
		must(t, err)
		for _, e := range events {
			must(t, w.Write(e))
		}
		must(t, w.Close())
		if again, err := readAll(contentOf(t, path)); err != nil || !slices.Equal(again, events) {
			t.Fatalf("%+v became %+v, %v", events, again, err)
		}
	})
}
