package gate

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/results"
)

type savedRun struct {
	*results.Result
	path string
}

// findRuns returns at least one run, oldest first, and those that are of no use. newest is the path of the latest of either.
func findRuns(dirs []string) (runs []savedRun, apart []results.SetApart, newest string, _ error) {
	if len(dirs) == 0 {
		return nil, nil, "", errors.New("trend takes folders of results, as in: mcpquake trend nightly")
	}
	var loaded []*results.Result
	var newestAt time.Time
	for _, dir := range dirs {
		paths, err := resultsBelow(dir)
		if err != nil {
			return nil, nil, "", err
		}
		for _, path := range paths {
			r, err := results.LoadOne(path)
			if err == nil && (r.Verb == "trend" || r.Verb == "compare") {
				// They measured nothing, and are saved beside the runs by default.
				continue
			}
			if err == nil && r.Started.After(newestAt) {
				newest, newestAt = path, r.Started
			}
			why := ""
			switch {
			case err != nil:
				why = err.Error()
			case r.Partial != "":
				why = "it is not whole: " + r.Partial
			case len(r.Arms) == 0 || len(readingsOf(r)) == 0:
				why = "it has no figure to follow"
			case holds(loaded, r):
				why = "it is a copy of another run"
			default:
				loaded, runs = append(loaded, r), append(runs, savedRun{r, path})
				continue
			}
			apart = append(apart, results.SetApart{Path: path, Why: text.Line(why, 300)})
		}
	}
	switch {
	case len(runs) > 0:
	case len(apart) > 0:
		return nil, nil, "", fmt.Errorf("no run can be followed; %s: %s", apart[0].Path, apart[0].Why)
	default:
		return nil, nil, "", fmt.Errorf("%s holds no run that measured anything", dirs[0])
	}
	slices.SortStableFunc(runs, func(a, b savedRun) int { return a.Started.Compare(b.Started) })
	return runs, apart, newest, nil
}

// resultsBelow lists the folders at any depth that hold a result, or path itself if it is a file.
func resultsBelow(path string) (found []string, _ error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read results: %w", err)
	}
	if !info.IsDir() {
		return []string{path}, nil
	}
	err = fs.WalkDir(os.DirFS(path), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() && entry.Type() != fs.ModeSymlink {
			return err
		}
		if _, absent := os.Stat(filepath.Join(path, name, "result.json")); absent == nil {
			found = append(found, filepath.Join(path, name))
		}
		return nil
	})
	if err == nil && len(found) == 0 {
		err = fmt.Errorf("%s has no result.json at any depth; name a folder that mcpquake saved runs in", path)
	}
	return found, err
}
