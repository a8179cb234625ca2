package results

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"github.com/google/renameio/v2/maybe"

	"github.com/mcpquake/mcpquake/results/journal"
)

const (
	defaultParent = "mcpquake-results"
	resultFile    = "result.json"
	reportFile    = "report.html"
	hlogSuffix    = ".hlog"
	// claimFile holds the folder for one run until its result.json does.
	claimFile = ".mcpquake-running"
)

// Folder is the place where one run is saved.
type Folder struct {
	path    string
	created bool
	saved   atomic.Bool
}

// Create claims dir for one run, and makes it if need be. It refuses a folder
// that holds results. With "" it makes a new folder under mcpquake-results.
func Create(dir string) (*Folder, error) {
	f := &Folder{path: filepath.Clean(dir)}
	var err error
	if dir == "" {
		f.path, err = makeDatedFolder()
		f.created = true
	} else {
		_, err = os.Stat(dir)
		f.created = errors.Is(err, fs.ErrNotExist)
		err = os.MkdirAll(dir, 0o777)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot make a folder for the results: %w", err)
	}
	if err := f.claim(); err != nil {
		return nil, err
	}
	return f, nil
}

func makeDatedFolder() (string, error) {
	if err := os.MkdirAll(defaultParent, 0o777); err != nil {
		return "", err
	}
	dated := filepath.Join(defaultParent, time.Now().Format("20060102-150405"))
	for n, path := 2, dated; ; n, path = n+1, fmt.Sprintf("%s-%d", dated, n) {
		if err := os.Mkdir(path, 0o777); !errors.Is(err, fs.ErrExist) {
			return path, err
		}
	}
}

// claim takes the folder before it looks inside, so that of two runs one always
// finds either the other's claim or its result.
func (f *Folder) claim() error {
	claim, err := os.OpenFile(f.file(claimFile), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s is in use by another run; choose another --out, or remove %s if that run was killed",
			f.path, f.file(claimFile))
	}
	if err != nil {
		return fmt.Errorf("cannot save results in %s: %w", f.path, err)
	}
	claim.Close()
	names, err := f.resultFiles()
	if err == nil && len(names) > 0 {
		err = fmt.Errorf("%s already holds results (%s), which are never overwritten; choose another --out", f.path, names[0])
	}
	if err != nil {
		os.Remove(f.file(claimFile))
	}
	return err
}

// resultFiles lists the folder's files that a run would write.
func (f *Folder) resultFiles() ([]string, error) {
	entries, err := os.ReadDir(f.path)
	var names []string
	for _, entry := range entries {
		name := entry.Name()
		if name == resultFile || name == reportFile || strings.HasSuffix(name, hlogSuffix) || strings.HasSuffix(name, stderrSuffix) || strings.Contains(name, journal.Suffix) ||
			strings.HasSuffix(name, StepsSuffix) || strings.HasSuffix(name, ScriptSuffix) {
			names = append(names, name)
		}
	}
	return names, err
}

// Path is the folder's path.
func (f *Folder) Path() string { return f.path }

func (f *Folder) file(name string) string { return filepath.Join(f.path, name) }

// armFile keeps any arm's name inside the folder.
func (f *Folder) armFile(arm, suffix string) string { return f.file(url.QueryEscape(arm) + suffix) }

// Save writes result.json and report.html.
func (f *Folder) Save(r *Result) error {
	if err := f.Checkpoint(r); err != nil {
		return err
	}
	return f.write(reportFile, r, "html")
}

// Checkpoint replaces result.json in one step: if it fails, the last one is still whole.
func (f *Folder) Checkpoint(r *Result) error {
	if err := f.write(resultFile, r, "json"); err != nil {
		return err
	}
	if !f.saved.Swap(true) {
		os.Remove(f.file(claimFile))
	}
	return nil
}

func (f *Folder) write(name string, r *Result, format string) error {
	var content bytes.Buffer
	err := Render(&content, r, format)
	if err == nil {
		err = maybe.WriteFile(f.file(name), content.Bytes(), 0o644)
	}
	if err != nil {
		return fmt.Errorf("cannot save %s: %w", f.file(name), err)
	}
	return nil
}

// Discard undoes Create, logs and all, unless a result was saved. Files that
// are not ours stay, and so does a folder that was there before.
func (f *Folder) Discard() {
	if f.saved.Swap(true) {
		return
	}
	names, _ := f.resultFiles()
	for _, name := range append(names, claimFile) {
		os.Remove(f.file(name))
	}
	if f.created {
		os.Remove(f.path)
	}
}

// DiscardJournal is for an arm that is begun again.
func (f *Folder) DiscardJournal(arm string) { os.Remove(f.armFile(arm, journal.Suffix)) }

// Journal opens ARM.journal.jsonl, to add to it.
func (f *Folder) Journal(arm string) (*journal.Writer, error) {
	return journal.Create(f.armFile(arm, journal.Suffix))
}
