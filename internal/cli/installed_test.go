package cli

import (
	"os"
	"path/filepath"
	"testing"
)

func TestOnlyAnEnvironmentMadeForUsGivesWayToTheUsersPython(t *testing.T) {
	const colon = string(filepath.ListSeparator)
	for name, c := range map[string]struct {
		packages         []string
		activated, moves bool
	}{
		"uvx":            {packages: []string{"mcpquake-1.0.0"}, moves: true},
		"uvx --with":     {packages: []string{"mcpquake-1.0.0", "fastmcp-3.1.0"}},
		"activated":      {packages: []string{"mcpquake-1.0.0"}, activated: true},
		"somebody's own": {packages: []string{"fastmcp-3.1.0"}},
	} {
		environment := t.TempDir()
		ours := filepath.Join(environment, "bin")
		folders := []string{ours}
		for _, installed := range c.packages {
			folders = append(folders, filepath.Join(environment, "lib", "python3.12", "site-packages", installed+".dist-info"))
		}
		for _, folder := range folders {
			if err := os.MkdirAll(folder, 0o700); err != nil {
				t.Fatal(err)
			}
		}
		t.Setenv("VIRTUAL_ENV", map[bool]string{true: environment}[c.activated])
		path, want := ours+colon+"theirs", "theirs"+colon+ours
		if got := withOurEnvironmentLast(path, ours); c.moves && got != want || !c.moves && got != path {
			t.Errorf("%s: the path is %s", name, got)
		}
	}
}
