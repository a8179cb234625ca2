//go:build unix

package checkout

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

func TestNothingIsWrittenThroughALink(t *testing.T) {
	top := t.TempDir()
	setUp := exec.Command("sh", "-ec", `git init -q repo; cd repo; mkdir data; echo mine >data/file; git add .
		git -c user.name=t -c user.email=t@example.com commit -qm first
		mv data ../moved; ln -s "$1/moved" data; touch -t 200101010000 data/file`, "sh", top)
	setUp.Dir = top
	if said, err := setUp.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, said)
	}
	repo, err := Find(t.Context(), filepath.Join(top, "repo"), (*exec.Cmd).Run)
	if err != nil {
		t.Fatal(err)
	}
	if err := repo.CopyWorkingFiles(t.Context(), filepath.Join(top, "copy")); err != nil {
		t.Fatal(err)
	}
	info, err := os.Stat(filepath.Join(top, "copy", "data", "file"))
	if err != nil {
		t.Fatal(err)
	}
	if info.ModTime().Year() != 2001 {
		t.Error("the user's file was written again")
	}
}
