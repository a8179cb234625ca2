package explore

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"time"

	"github.com/tidwall/gjson"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/mcpquake/mcpquake/analysis"
	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/internal/base/yamlfile"
	"github.com/mcpquake/mcpquake/internal/engine/play"
	"github.com/mcpquake/mcpquake/internal/mcpwire"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

const (
	fileFormat = 1
	// The limits of a file of steps.
	largestFile, mostSteps, mostTimes, largestFill = 4 << 20, 2000, 400, 64 << 20
	longestWait                                    = play.Duration(10 * time.Minute)
)

// File is a finding's history as it is saved.
type File struct {
	Format int    `json:"mcpquake_steps"`
	Check  string `json:"check"`
	// Lookups are made first, in order.
	Lookups []Lookup `json:"lookups,omitempty"`
	play.History
}

// Lookup is a call whose reply has, at Path, the value that stands for "{{Name}}" in later arguments.
type Lookup struct {
	Name string          `json:"name"`
	Tool string          `json:"tool"`
	Args json.RawMessage `json:"args,omitempty"`
	Path string          `json:"path"`
}

// Encode writes a step on each line.
func (f File) Encode() []byte {
	line := func(value any) string {
		var encoded bytes.Buffer
		encoder := json.NewEncoder(&encoded)
		encoder.SetEscapeHTML(false)
		_ = encoder.Encode(value) // its arguments were sent, so they are JSON
		return string(bytes.TrimSpace(encoded.Bytes()))
	}
	out := fmt.Appendf(nil, "{\n  \"mcpquake_steps\": %d,\n  \"check\": %s,\n  \"revision\": %s,\n", fileFormat, line(f.Check), line(f.Revision))
	if f.ThenConnect {
		out = append(out, "  \"then_connect\": true,\n"...)
	}
	if len(f.Lookups) > 0 {
		out = fmt.Appendf(out, "  \"lookups\": %s,\n", line(f.Lookups))
	}
	separator := "  \"steps\": [\n"
	for _, step := range f.Steps {
		out, separator = fmt.Appendf(out, "%s    %s", separator, line(step)), ",\n"
	}
	return append(out, "\n  ]\n}\n"...)
}

// Load reads a file of steps, and refuses one that could not be played as it is written.
func Load(path string) (*File, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), largestFile+1))
	var f File
	if err == nil {
		err = f.decode(content)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return &f, nil
}

func (f *File) decode(content []byte) error {
	switch format := gjson.GetBytes(content, "mcpquake_steps").Int(); {
	case len(content) > largestFile:
		return fmt.Errorf("it is larger than the limit of %d MiB", largestFile>>20)
	case format < 1:
		return errors.New("this is no file of steps; an audit saves one for each finding, as CHECK" + results.StepsSuffix)
	case format > fileFormat:
		return fmt.Errorf("it has format %d, and this mcpquake reads up to %d; use a newer mcpquake", format, fileFormat)
	}
	// Unmarshal is what refuses anything after the object.
	if err := json.Unmarshal(content, new(any)); err != nil {
		return err
	}
	decoder := json.NewDecoder(bytes.NewReader(content))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(f); err != nil {
		return err
	}
	var checks []string
	for _, check := range analysis.Checks() {
		if check.Judges == results.Server {
			checks = append(checks, check.Name)
		}
	}
	switch {
	case !slices.Contains(checks, f.Check):
		return yamlfile.Unknown("check", f.Check, checks)
	case !slices.Contains(mcpwire.Revisions(), f.Revision):
		return yamlfile.Unknown("revision", f.Revision, mcpwire.Revisions())
	case len(f.Steps) == 0 || f.Steps[0].Do != journal.DoOpen:
		return errors.New("its first step must be an open")
	case len(f.Steps) > mostSteps:
		return fmt.Errorf("it has more than the limit of %s steps", text.Number(mostSteps))
	}
	for i, step := range f.Steps {
		if err := check(step, f.Steps[:i]); err != nil {
			return fmt.Errorf("step %d: %w", i+1, err)
		}
	}
	return nil
}

var (
	plainName = regexp.MustCompile(`^\w{0,20}$`)
	manners   = []journal.Manner{"", journal.Half, journal.Early, journal.Capable, journal.TextIDs, journal.Forged, journal.Borrowed, journal.Gzip, journal.Identity, journal.Unknown,
		journal.Wrong, journal.Large, journal.Raised, journal.Long, journal.Steady}
)

func check(step play.Step, earlier []play.Step) error {
	opened := slices.ContainsFunc(earlier, func(other play.Step) bool { return other.Do == journal.DoOpen && other.Session() == step.Session() })
	switch {
	case !play.Known(step.Do):
		return fmt.Errorf("there is no step %.40q", step.Do)
	case !slices.Contains(manners, step.Manner):
		return fmt.Errorf("there is no manner %.40q", step.Manner)
	case !plainName.MatchString(step.On) || !plainName.MatchString(step.Name):
		return errors.New("a name is up to 20 letters and digits")
	case play.OnEarlier(step.Do) && (step.Of == "" || !slices.ContainsFunc(earlier, func(other play.Step) bool { return other.Name == step.Of })):
		return fmt.Errorf(`"of" must be the name of an earlier step, and is %.40q`, step.Of)
	case !play.OnEarlier(step.Do) && step.Of != "":
		return fmt.Errorf(`%s takes no "of"`, step.Do)
	case step.Do == journal.DoOpen && opened:
		return fmt.Errorf("the session %s is open already", step.Session())
	case step.Do != journal.DoOpen && step.Of == "" && !opened:
		return fmt.Errorf("the session %s has not been opened", step.Session())
	case (step.Do == journal.DoCall || step.Do == journal.DoRequest || step.Do == journal.DoNotify) && step.Tool+step.Method == "":
		return errors.New(`it needs a "tool" or a "method"`)
	case step.Times != 0 && (step.Times < 0 || step.Times > mostTimes || step.Name == "" || step.Do != journal.DoCall && step.Do != journal.DoList):
		return fmt.Errorf(`"times" is up to %d, and is for a call or a list that has a "name"`, mostTimes)
	case len(step.Args) > 0 && !gjson.ParseBytes(step.Args).IsObject():
		return errors.New(`"args" must be an object`)
	case step.User < 0 || step.Fill < 0 || step.Fill > largestFill || min(step.For, step.Usual) < 0 || max(step.For, step.Usual) > longestWait:
		return errors.New("a number is negative, or over its limit: 64 MiB to fill, and 10 minutes to wait")
	}
	return nil
}
