package results

import (
	"strings"
	"syscall"
	"testing"
)

// A limit on the size of files stands in for a full disk: a write stops part way.
func TestFullDiskLeavesTheLastCheckpointWhole(t *testing.T) {
	f := create(t, t.TempDir())
	must(t, f.Checkpoint(&Result{Verdict: Inconclusive, Seed: 1}))

	// The limit binds the whole process, so it leaves room for the log that go test keeps.
	const limit = 2 << 20
	var before syscall.Rlimit
	must(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &before))
	must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: limit, Max: before.Max}))
	err := f.Checkpoint(&Result{Notes: []string{strings.Repeat("x", limit)}})
	must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &before))

	refused(t, err, "cannot save")
	last, err := LoadOne(f.Path())
	must(t, err)
	if names := namesIn(t, f.Path()); last.Seed != 1 || names != "result.json" {
		t.Fatalf("seed %d, files %s", last.Seed, names)
	}
}
