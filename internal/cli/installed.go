package cli

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

// launcherVariable holds the pid of the npm package's launcher.
const launcherVariable = "MCPQUAKE_LAUNCHER"

// takeLauncher returns the pid of the launcher that started this process, or 0. No child is to see it.
func takeLauncher() int {
	pid, _ := strconv.Atoi(os.Getenv(launcherVariable))
	_ = os.Unsetenv(launcherVariable)
	return pid
}

// followLauncher interrupts the run if the launcher is killed, which it cannot pass on.
func followLauncher(ctx context.Context, pid int, interrupt func()) {
	ticker := time.NewTicker(200 * time.Millisecond)
	defer ticker.Stop()
	for os.Getppid() == pid {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
	}
	interrupt()
}

// preferUsersPython keeps "uvx mcpquake audit -- python server.py" from running the Python that uvx made for us.
func preferUsersPython() {
	if self, err := os.Executable(); err == nil {
		if path := os.Getenv("PATH"); path != "" {
			_ = os.Setenv("PATH", withOurEnvironmentLast(path, filepath.Dir(self)))
		}
	}
}

// withOurEnvironmentLast moves our folder from the front of the path to its end, if it belongs to
// a Python environment that nobody activated, and that has no package but ours.
func withOurEnvironmentLast(path, ours string) string {
	folders, environment := filepath.SplitList(path), filepath.Dir(ours)
	if !sameFile(folders[0], ours) || sameFile(os.Getenv("VIRTUAL_ENV"), environment) {
		return path
	}
	var packages []string
	for _, pattern := range []string{"lib/*/site-packages/*.dist-info", "Lib/site-packages/*.dist-info"} {
		found, _ := fs.Glob(os.DirFS(environment), pattern) // The patterns are valid.
		packages = append(packages, found...)
	}
	if len(packages) != 1 || !strings.Contains(packages[0], "/mcpquake-") {
		return path
	}
	return strings.Join(slices.Concat(folders[1:], folders[:1]), string(filepath.ListSeparator))
}

func sameFile(a, b string) bool {
	first, errA := os.Stat(a)
	second, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(first, second)
}
