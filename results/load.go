package results

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/mcpquake/mcpquake/internal/base/hist"
	"github.com/mcpquake/mcpquake/internal/base/text"
)

const (
	maxResultBytes = 64 << 20
	maxArms        = 64
	// maxValues bounds memory, since "{}," takes 3 bytes on disk and a whole struct once read.
	maxValues = 1_000_000
)

// LoadOne reads one run, from its folder or its result.json.
func LoadOne(path string) (*Result, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read results: %w", err)
	}
	if info.IsDir() {
		dir := path
		if path = filepath.Join(dir, resultFile); !exists(path) {
			return nil, noResult(dir)
		}
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read results: %w", err)
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxResultBytes+1))
	if err != nil {
		return nil, fmt.Errorf("cannot read results: %w", err)
	}
	r, err := decode(data)
	if err != nil {
		return nil, fmt.Errorf("%s %w", path, err)
	}
	return r, nil
}

// LoadAll reads the run in dir or, if there is none, the runs in its
// subfolders, in the order of their names.
func LoadAll(dir string) ([]*Result, error) {
	paths := []string{dir}
	if inside := runsIn(dir); len(inside) > 0 && !exists(filepath.Join(dir, resultFile)) {
		paths = inside
	}
	var all []*Result
	for _, path := range paths {
		r, err := LoadOne(path)
		if err != nil {
			return nil, err
		}
		all = append(all, r)
	}
	return all, nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

// runsIn lists the subfolders that hold a result, or that a run claimed for one.
func runsIn(dir string) []string {
	entries, _ := os.ReadDir(dir)
	var runs []string
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		if info, err := os.Stat(path); err == nil && info.IsDir() && (exists(filepath.Join(path, resultFile)) || exists(filepath.Join(path, claimFile))) {
			runs = append(runs, path)
		}
	}
	return runs
}

func noResult(dir string) error {
	if runs := runsIn(dir); len(runs) > 0 {
		return fmt.Errorf("%s has no %s of its own; name one of the runs in it, such as %s", dir, resultFile, runs[len(runs)-1])
	}
	if exists(filepath.Join(dir, claimFile)) {
		return fmt.Errorf("%s has no %s: its run is still going, or was killed before it saved one", dir, resultFile)
	}
	return fmt.Errorf("%s has no %s; name a folder that mcpquake saved a run in", dir, resultFile)
}

// decode words its errors to follow the file's name.
func decode(data []byte) (*Result, error) {
	if len(data) > maxResultBytes || bytes.Count(data, []byte(",")) > maxValues {
		return nil, fmt.Errorf("is larger than a result may be (%d MiB, %s)", maxResultBytes>>20, text.Count(maxValues, "value"))
	}
	errForeign := errors.New("is not an mcpquake result")
	switch start := bytes.TrimSpace(data); {
	case len(start) == 0:
		return nil, errors.New("is empty")
	case start[0] != '{':
		return nil, errForeign
	}

	// The format is read alone, since a newer one may give other fields new types.
	var head struct {
		Format  any `json:"format"`
		Verdict any `json:"verdict"`
	}
	if err := json.NewDecoder(bytes.NewReader(data)).Decode(&head); errors.Is(err, io.ErrUnexpectedEOF) {
		return nil, errors.New("is truncated: it ends in the middle of the result")
	} else if err != nil {
		return nil, fmt.Errorf("is damaged: %w", err)
	}
	switch format, _ := head.Format.(float64); {
	case format > Format:
		return nil, fmt.Errorf("has format %v, and this mcpquake reads up to %d; use a newer mcpquake", format, Format)
	case format < 1 || head.Verdict == nil:
		return nil, errForeign
	}

	r := new(Result)
	err := json.Unmarshal(data, r)
	if err == nil {
		err = r.validate()
	}
	if err != nil {
		return nil, fmt.Errorf("is damaged: %w", err)
	}
	// The first release saved an obstacle only as the reason, and none before this one saved causes.
	r.balance()
	if r.Verdict == Inconclusive && r.Obstacle == "" && r.Reason != r.doubt() {
		r.Obstacle = r.Reason
	}
	return r, nil
}

// validate refuses what no run could have saved.
func (r *Result) validate() error {
	if !slices.Contains([]Verdict{Pass, Fail, Inconclusive}, r.Verdict) {
		return fmt.Errorf("unknown verdict %.40q", r.Verdict)
	}
	if len(r.Arms) > maxArms {
		return fmt.Errorf("it has %d arms, and the limit is %d", len(r.Arms), maxArms)
	}
	if s := r.Shard; s != nil && (s.Index < 1 || s.Index > s.Count) {
		return fmt.Errorf("there is no shard %d of %d", s.Index, s.Count)
	}
	for _, arm := range r.Arms {
		if err := arm.validate(); err != nil {
			return fmt.Errorf("arm %.40q: %w", arm.Name, err)
		}
	}
	return nil
}

func (a *Arm) validate() error {
	c := a.Calls
	if min(c.OK, c.Failed, c.Cancelled, c.Shed) < 0 || c.Scheduled != c.OK+c.Failed+c.Cancelled+c.Shed {
		return errors.New("its calls do not add up")
	}
	for _, check := range a.Checks {
		if !slices.Contains([]Verdict{Pass, Fail, Inconclusive, Skipped, Warn}, check.Verdict) {
			return fmt.Errorf("check %.40q has the unknown verdict %.40q", check.Name, check.Verdict)
		}
	}
	for _, encoded := range []string{a.Histograms.Latency, a.Histograms.Service, a.Histograms.Failed} {
		if _, err := hist.Decode(encoded); err != nil {
			return err
		}
	}
	return nil
}
