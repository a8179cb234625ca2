// Package judge gives a saved run its verdicts again, from its journals.
package judge

import (
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mcpquake/mcpquake/internal/base/version"
	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/internal/engine/observe"
	"github.com/mcpquake/mcpquake/internal/verbs/soak"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

// Folder judges each journal in dir. What no journal holds, such as the timed
// arms and the assertions, comes from the folder's result.json if it has one.
func Folder(dir string) (*results.Result, error) {
	names, err := journalsIn(dir)
	if err != nil {
		return nil, scenario.Usagef("%v", err)
	}
	result, err := savedResult(dir)
	if err != nil {
		return nil, scenario.Usagef("%v", err)
	}
	for _, arm := range result.Arms {
		if scenario.Tapped(arm.Name) && !slices.Contains(names, arm.Name) {
			return nil, scenario.Usagef("%s lacks the journal of arm %s", dir, arm.Name)
		}
	}
	for _, name := range names {
		replayed, err := replay(filepath.Join(dir, url.QueryEscape(name)+journal.Suffix))
		if err != nil {
			return nil, err
		}
		replayed.Arm.Name = name
		take(result, replayed)
		result.Strict, result.Allow, result.Only = replayed.Setup.Strict, replayed.Setup.Allow, replayed.Setup.Only
	}
	result.Decide()
	return result, nil
}

// journalsIn returns the names of the arms that have a journal.
func journalsIn(dir string) (arms []string, err error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, fmt.Errorf("judge takes the folder of a run: %w", err)
	}
	for _, entry := range entries {
		if escaped, ok := strings.CutSuffix(entry.Name(), journal.Suffix); ok {
			if name, err := url.QueryUnescape(escaped); err == nil && url.QueryEscape(name) == escaped {
				arms = append(arms, name)
			}
		}
	}
	if arms == nil {
		return nil, fmt.Errorf("%s holds no journal; only an audit, a contract, or a run or soak with a chaos arm, writes one", dir)
	}
	return arms, nil
}

func savedResult(dir string) (*results.Result, error) {
	if _, err := os.Stat(filepath.Join(dir, "result.json")); errors.Is(err, fs.ErrNotExist) {
		return &results.Result{Format: results.Format, Verb: "judge", Version: version.String(),
			Notes: []string{"The folder has no result.json, so this is what its journals hold: no timed arm, assertion or trend."}}, nil
	}
	return results.LoadOne(dir)
}

func replay(path string) (*observe.Replayed, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, scenario.Usagef("cannot read the journal: %v", err)
	}
	defer file.Close()
	replayed, err := observe.Replay(file)
	if _, sound := errors.AsType[observe.Incomplete](err); sound {
		return nil, fmt.Errorf("%s is not enough to judge: %w. `mcpquake report` shows the saved verdicts; "+
			"to judge a run again, make it with --journal full, which keeps up to %d GiB", path, err, journal.FullLimit>>30)
	}
	if err != nil {
		return nil, scenario.Usagef("%s: %v", path, err)
	}
	return replayed, nil
}

// take puts a journal's verdicts in place of the saved ones.
func take(result *results.Result, replayed *observe.Replayed) {
	for _, note := range replayed.Report.Notes {
		if !slices.Contains(result.Notes, note) {
			result.Notes = append(result.Notes, note)
		}
	}
	if !replayed.Ended && result.Partial == "" {
		result.Partial = "the journal of " + replayed.Arm.Name + " stops before the arm's end"
	}
	i := slices.IndexFunc(result.Arms, func(arm results.Arm) bool { return arm.Name == replayed.Arm.Name })
	if i < 0 {
		result.Arms = append(result.Arms, replayed.Arm)
		return
	}
	arm := &result.Arms[i]
	saved := arm.Checks
	arm.Checks, arm.Faults = replayed.Arm.Checks, replayed.Arm.Faults
	replayed.Report.Book(arm)
	if result.Verb == "soak" {
		// A trend may speak under the name of a check of the journal.
		arm.Checks = soak.Judged(&results.Result{Arms: []results.Arm{*arm}}).Arms[0].Checks
	}
	for _, old := range saved {
		switch j := slices.IndexFunc(arm.Checks, func(c results.Check) bool { return c.Name == old.Name }); {
		case j < 0:
			arm.Checks = append(arm.Checks, old)
		case arm.Checks[j].Verdict == results.Fail || arm.Checks[j].Verdict == results.Warn:
			arm.Checks[j].Repeat = old.Repeat
		}
	}
}
