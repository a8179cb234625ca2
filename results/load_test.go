package results

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func loadText(t *testing.T, content string) (*Result, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), resultFile)
	must(t, os.WriteFile(path, []byte(content), 0o644))
	return LoadOne(path)
}

func TestLoadTakesAFileAsEditorsSaveIt(t *testing.T) {
	clean := view(t, fullRun(), "json")
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	must(t, err)
	for name, content := range map[string]string{
		"BOM and CRLF":  "\uFEFF" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"UTF-16":        wide,
		"blank lines":   "\n\n" + clean + "\n\n",
		"a later field": strings.Replace(clean, "{", `{"added":[1],`, 1),
	} {
		if r, err := loadText(t, content); err != nil || view(t, r, "json") != clean {
			t.Errorf("%s: read differently (%v)", name, err)
		}
	}
}

func TestLoadSaysWhatIsWrong(t *testing.T) {
	clean := view(t, typicalRun(), "json")
	for _, c := range []struct{ content, want string }{
		{"", "is empty"},
		{clean[:len(clean)/2], "is truncated"},
		{clean[:len(clean)-2], "is truncated"},
		{clean + clean, "is damaged"},
		{"<html>", "not an mcpquake result"},
		{`{"name":"something else"}`, "not an mcpquake result"},
		{`{"format":2,"arms":"reshaped"}`, "has format 2"},
		{`{"format":1,"verdict":"great"}`, `unknown verdict "great"`},
		{`{"format":1,"verdict":"pass","shard":{"index":4,"count":3}}`, "no shard 4 of 3"},
		{strings.Replace(clean, `"ok": 2000`, `"ok": 2001`, 1), "do not add up"},
		{strings.Replace(clean, `"latency": "HIST`, `"latency": "XIST`, 1), "damaged histogram"},
		{`{"format":1,"verdict":"pass","arms":[{}` + strings.Repeat(",{}", maxArms) + "]}", "the limit is 64"},
		{`{"format":1,"verdict":"pass","arms":[0` + strings.Repeat(",0", maxValues) + "]}", "larger than a result may be"},
	} {
		_, err := loadText(t, c.content)
		refused(t, err, c.want)
	}
	_, err := decode(make([]byte, maxResultBytes+1))
	refused(t, err, "larger than a result may be")
}

func TestLoadAll(t *testing.T) {
	dir := t.TempDir()
	_, err := LoadAll(dir)
	refused(t, err, "has no result.json")
	for seed, name := range []string{"a", "b"} {
		must(t, create(t, filepath.Join(dir, name)).Checkpoint(&Result{Verdict: Inconclusive, Seed: int64(seed)}))
	}
	must(t, os.WriteFile(filepath.Join(dir, "README"), nil, 0o644))
	if all, err := LoadAll(dir); err != nil || len(all) != 2 || all[1].Seed != 1 {
		t.Errorf("several runs: %v, %v", all, err)
	}
	if all, err := LoadAll(filepath.Join(dir, "b")); err != nil || len(all) != 1 {
		t.Errorf("one run: %v, %v", all, err)
	}
	_, err = LoadOne(dir)
	refused(t, err, "name one of the runs")

	// A run that died before saving must not drop out of a comparison unnoticed.
	create(t, filepath.Join(dir, "c"))
	_, err = LoadAll(dir)
	refused(t, err, "was killed before it saved")
}

// Every later release must open this file. Never write it again.
func TestFormat1StillOpens(t *testing.T) {
	r, err := LoadOne("testdata/format1")
	must(t, err)
	if pooled := r.arm("pooled"); r.Verdict != Fail || pooled.Calls.OK != 2000 || r.Capacity.MaxRatePerS != 190 ||
		!strings.Contains(view(t, r, "hgrm"), "of 9,000 successful calls") {
		t.Fatalf("read as\n%s", view(t, r, "screen"))
	}
}

// Whatever loads can be shown and merged.
func FuzzLoad(f *testing.F) {
	f.Add(view(f, fullRun(), "json"))
	f.Add(`{"format":1,"verdict":"fail"}`)
	f.Add(`{"format":1,"verdict":"pass","duration_ms":1e308,"shard":{"index":1,"count":9000000000000000000},"arms":[{"latency_ms":{"samples":-1},
		"faults":[{"at_ms":-1e308,"for_ms":1e308}],"timeline":[{"for_ms":0,"ok":1,"p99_ms":1e308},{"at_ms":1e17,"for_ms":1e-300,"p50_ms":1e-300}]}]}`)
	f.Add(`{"format":1,"verdict":"pass","capacity":{"knee_per_s":1e300,"curve":[{"rate_per_s":1e-300,"p50_ms":1e-3},{"p99_ms":1e15}]},"comparison":{}}`)
	f.Fuzz(func(t *testing.T, content string) {
		r, err := decode([]byte(content))
		if err != nil {
			return
		}
		for _, format := range allViews {
			view(t, r, format)
		}
		if merged, err := Merge([]*Result{r}); err == nil {
			view(t, merged, "screen")
		}
	})
}
