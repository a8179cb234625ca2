// Package released holds what earlier releases saved. Add to runs.zip with each release, and never write an entry again.
package released

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/mcpquake/mcpquake/internal/verbs/judge"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// saved returns the files that match, from folders named RELEASE-VERB.
func saved(t *testing.T, pattern string, atLeast int) []string {
	archive, err := zip.OpenReader("testdata/runs.zip")
	must(t, err)
	defer archive.Close()
	dir := t.TempDir()
	must(t, os.CopyFS(dir, archive))
	paths, err := filepath.Glob(filepath.Join(dir, pattern))
	must(t, err)
	if len(paths) < atLeast {
		t.Fatalf("found only %v", paths)
	}
	return paths
}

// requireWhole requires that what was read holds each value of the JSON that it was read from.
func requireWhole(t *testing.T, place string, written []byte, read any) {
	t.Helper()
	again, err := json.Marshal(read)
	must(t, err)
	var was, is any
	must(t, json.Unmarshal(written, &was))
	must(t, json.Unmarshal(again, &is))
	compare(t, place, was, is)
}

func compare(t *testing.T, place string, was, is any) {
	t.Helper()
	switch was := was.(type) {
	case map[string]any:
		is, _ := is.(map[string]any)
		for key, value := range was {
			compare(t, place+"."+key, value, is[key])
		}
	case []any:
		is, _ := is.([]any)
		if len(is) != len(was) {
			t.Errorf("%s had %d items, and has %d", place, len(was), len(is))
			return
		}
		for i := range was {
			compare(t, fmt.Sprint(place, ".", i), was[i], is[i])
		}
	default:
		leftOutAsZero := is == nil && (was == 0.0 || was == "" || was == false)
		if was != is && !leftOutAsZero {
			t.Errorf("%s was %v, and is %v", place, was, is)
		}
	}
}

func nameOf(path string) string { return filepath.Base(filepath.Dir(path)) + "/" + filepath.Base(path) }

func TestResultsOpenWholeInEveryView(t *testing.T) {
	for _, path := range saved(t, "*/result.json", 9) {
		written, err := os.ReadFile(path)
		must(t, err)
		result, err := results.LoadOne(filepath.Dir(path))
		must(t, err)
		requireWhole(t, nameOf(path), written, result)
		must(t, results.Screen(io.Discard, result, false))
		for _, format := range []string{"html", "markdown", "junit", "csv", "json"} {
			must(t, results.Render(io.Discard, result, format))
		}
	}
}

func TestJournalsOpenWhole(t *testing.T) {
	for _, path := range saved(t, "*/*.journal.jsonl", 6) {
		written, err := os.ReadFile(path)
		must(t, err)
		lines := slices.Collect(bytes.Lines(written))[1:]
		n := 0
		for event, err := range journal.Read(bytes.NewReader(written)) {
			must(t, err)
			requireWhole(t, fmt.Sprint(nameOf(path), ":", n+2), lines[n], event)
			n++
		}
		if n != len(lines) {
			t.Errorf("%s has %d events, and %d were read", nameOf(path), len(lines), n)
		}
	}
}

func TestAFullJournalStillGivesItsVerdicts(t *testing.T) {
	for _, dir := range saved(t, "392ecb2-[ar]*", 2) {
		was, err := results.LoadOne(dir)
		must(t, err)
		is, err := judge.Folder(dir)
		must(t, err)
		if is.Verdict != was.Verdict {
			t.Errorf("%s was %s, and is %s: %s", filepath.Base(dir), was.Verdict, is.Verdict, is.Reason)
		}
		for i, arm := range was.Arms {
			for _, check := range arm.Checks {
				same := func(c results.Check) bool { return c.Name == check.Name && c.Verdict == check.Verdict }
				if check.Verdict != results.Skipped && !slices.ContainsFunc(is.Arms[i].Checks, same) {
					t.Errorf("%s, arm %s: %s is no longer %s", filepath.Base(dir), arm.Name, check.Name, check.Verdict)
				}
			}
		}
	}
}
