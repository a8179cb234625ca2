package audit

import (
	"compress/gzip"
	"encoding/json"
	"os"
	"testing"

	"github.com/mcpquake/mcpquake/internal/engine/observe"
	"github.com/mcpquake/mcpquake/results"
)

// The journals are the first release's, of each flawed server, with the verdicts that it gave.
func TestTheProbesOfAReleasedJournalKeepTheirVerdicts(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	content, err := os.ReadFile("testdata/format2/verdicts.json")
	must(err)
	var released map[string]map[string]results.Verdict
	must(json.Unmarshal(content, &released))
	for flaw, want := range released {
		file, err := os.Open("testdata/format2/" + flaw + ".jsonl.gz")
		must(err)
		defer file.Close()
		journal, err := gzip.NewReader(file)
		must(err)
		replayed, err := observe.Replay(journal)
		must(err)
		got := map[string]results.Check{}
		for _, check := range replayed.Arm.Checks {
			got[check.Name] = check
		}
		for name, verdict := range want {
			if got[name].Verdict != verdict {
				t.Errorf("%s: %s was %s, and is now %s (%s)", flaw, name, verdict, got[name].Verdict, got[name].Summary)
			}
		}
	}
}
