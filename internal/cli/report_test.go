package cli

import (
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/mcpquake/mcpquake/results"
)

func saveShards(t *testing.T, count int) {
	t.Helper()
	for i := 1; i <= count; i++ {
		calls := results.Calls{Scheduled: 400, OK: 400}
		shard := &results.Result{Verb: "run", Shard: &results.Shard{Index: i, Count: count}, Arms: []results.Arm{
			{Name: "pooled", Calls: calls, DurationMS: 1000, ThroughputPerS: 400, Checks: []results.Check{{Name: "assert throughput>700", Verdict: results.Fail}}},
			{Name: "per-call", Calls: calls},
		}}
		shard.Decide()
		folder, err := results.Create("shards/" + strconv.Itoa(i))
		if err == nil {
			err = folder.Checkpoint(shard)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
}

func TestReportAndMerge(t *testing.T) {
	t.Chdir(t.TempDir())
	saveShards(t, 2)
	if err := os.WriteFile("cut.json", []byte(`{"format": 1, "verd`), 0o644); err != nil {
		t.Fatal(err)
	}
	for _, step := range []struct {
		command string
		code    int
		want    string
	}{
		{"report shards/1", 0, "FAIL  assert throughput>700 failed"},
		{"report shards/1/result.json --format JUnit", 0, "<failure"},
		{"report shards/1 --format csv --arm per-call", 0, "journey\nper-call,"},
		{"report shards/1 --format csv --arm chaos", 2, "pooled"},
		{"report shards/1 --arm pooled", 2, "--arm goes with"},
		{"report shards/1 --format pdf", 2, "markdown"},
		{"report", 2, "one folder"},
		{"report nowhere", 2, "nowhere"},
		{"report cut.json", 2, "is truncated"},
		{"merge", 2, "takes folders"},
		{"merge shards shards/2 --out whole", 2, "shard 2 of 2 is given twice"},
		{"merge shards/1 --out half", 3, "1 of 2 shards missing (2)"},
		{"merge shards --out whole --json", 0, `"scheduled": 800`},
		{"merge shards --out whole", 2, "already holds results"},
		{"report whole --format html", 0, "<h1>pass</h1>"},
	} {
		var out strings.Builder
		root := assemble(&cobra.Command{Use: "mcpquake"}, []*cobra.Command{reportVerb(), mergeVerb()})
		root.SetArgs(strings.Fields(step.command))
		root.SetOut(&out)
		root.SetErr(&out)
		if code := dispatch(t.Context(), root); code != step.code || !strings.Contains(out.String(), step.want) {
			t.Errorf("%s: exit %d, want %d and %q in\n%s", step.command, code, step.code, step.want, out.String())
		}
	}
}
