//go:build linux

package audit

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/mcpquake/mcpquake/internal/engine/explore"
	"github.com/mcpquake/mcpquake/internal/engine/run"
	"github.com/mcpquake/mcpquake/results"
)

var twoUsersOverHTTP = []string{"--url", "http://127.0.0.1:{port}/mcp", "--users", "2", "--token-cmd", "echo token-of-user-$1"}

func TestAFindingIsShrunkAndShowsAgainUntilItIsMended(t *testing.T) {
	sound := []string{buildFlawed(t), "-work", "100ms", "-listen", "127.0.0.1:{port}"}
	for _, c := range []struct {
		flaw, check string
		steps       int
	}{
		{"dies-on-cancel", "server-stays-up", 8},
		{"shared-user", "same-beside-others", 8},
	} {
		t.Run(c.flaw, func(t *testing.T) {
			t.Parallel()
			folder, err := results.Create(t.TempDir())
			if err != nil {
				t.Fatal(err)
			}
			flawed := append(slices.Clone(sound), c.flaw)
			sc := scenarioOf(t, "audit", append([]string{"--only", c.check, "--budget", "15s"}, twoUsersOverHTTP...), flawed...)
			sc.Arms = nil
			result, err := Run(t.Context(), sc, run.Options{Folder: folder})
			if err != nil {
				t.Fatal(err)
			}
			found := result.Arms[0].Checks[0]
			if found.Story == nil || found.Story.Steps > c.steps || found.Story.Repeats == 0 || !strings.Contains(found.Story.Replay, found.Steps) {
				t.Fatalf("got %+v, with the story %+v", found, found.Story)
			}
			var page strings.Builder
			if err := results.Render(&page, result, "html"); err != nil || !strings.Contains(page.String(), `<li class="sent" style="--before: 0;`) {
				t.Errorf("the report has no diagram: %v", err)
			}
			file, err := explore.Load(filepath.Join(folder.Path(), found.Steps))
			if err != nil {
				t.Fatal(err)
			}
			for want, command := range map[results.Verdict][]string{results.Fail: flawed, results.Pass: sound} {
				replayed, err := Replay(t.Context(), file, scenarioOf(t, "replay", twoUsersOverHTTP, command...), run.Options{})
				if err != nil || replayed.Verdict != want {
					t.Errorf("a replay gave %+v, %v; want %s", replayed, err, want)
				}
			}
		})
	}
}
