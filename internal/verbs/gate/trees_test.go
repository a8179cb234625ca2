//go:build unix

package gate

import (
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/targets"
)

func filesOf(t *testing.T, dir string) map[string]string {
	files := map[string]string{}
	err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			var data []byte
			data, err = os.ReadFile(path)
			files[path] = string(data)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return files
}

func TestBothSidesAreBuiltInCopies(t *testing.T) {
	repo := t.TempDir()
	setUp := exec.Command("sh", "-ec", `git init -q; mkdir app; echo old >app/source; echo built >.gitignore; git add .
		git -c user.name=t -c user.email=t@example.com commit -qm first; git tag first
		echo staged >app/source; git add .; echo new >app/source; echo more >app/untracked; echo stale >app/built`)
	setUp.Dir = repo
	if said, err := setUp.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, said)
	}
	// As in a hook.
	t.Setenv("GIT_DIR", filepath.Join(repo, ".git"))
	t.Setenv("GIT_INDEX_FILE", filepath.Join(repo, ".git", "index"))
	before := filesOf(t, repo)
	build := func(ref, command string) (*scenario.Scenario, error) {
		keeper, err := targets.NewKeeper()
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = keeper.Close() })
		head := scenario.Upstream{Dir: filepath.Join(repo, "app"), Command: []string{"cat", repo + "/app/built", "--near=" + repo + "2"}}
		return withTrees(t.Context(), &scenario.Scenario{Gate: scenario.Gate{Head: head, BaseRef: ref, BuildCmd: command}}, keeper, nil)
	}

	sc, err := build("first", "cat * >built && git describe --tags --always >/dev/null && git add -f built")
	if err != nil {
		t.Fatal(err)
	}
	for want, u := range map[string]scenario.Upstream{"old\n": sc.Upstreams[0], "new\nmore\n": sc.Gate.Head} {
		if got, _ := os.ReadFile(u.Command[1]); string(got) != want || u.Command[2] != "--near="+repo+"2" {
			t.Errorf("%q has %q, want %q", u.Command, got, want)
		}
	}
	if _, err := build("first", "echo no compiler; exit 4"); err == nil || !strings.Contains(err.Error(), "no compiler") {
		t.Errorf("a build that fails gave %v", err)
	}
	if _, err := build("--absent", ""); !scenario.IsUsage(err) {
		t.Errorf("an unknown ref gave %v", err)
	}
	if !maps.Equal(before, filesOf(t, repo)) {
		t.Error("the checkout has changed")
	}
}
