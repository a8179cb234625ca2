package scenario

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/internal/base/yamlfile"
)

type journey struct {
	Name     at[word]       `yaml:"name" doc:"the label of its figures"`
	Weight   at[weight]     `yaml:"weight" doc:"its share of the agents, against the other weights (default 1)"`
	Data     at[path]       `yaml:"data" doc:"a .csv, .json or .jsonl file; each agent takes the next row, for {{row.COLUMN}}"`
	Think    at[pause]      `yaml:"think" doc:"the pause after each step and each repeat, such as 1s or 200ms..2s"`
	Vanish   at[fraction]   `yaml:"vanish" doc:"the share of agents that leave with no DELETE"`
	Listen   at[bool]       `yaml:"listen" doc:"hold the GET stream, as the official clients do (default true)"`
	Upstream at[word]       `yaml:"upstream" doc:"the server to call, if there are several"`
	Answers  answers        `yaml:"answers" doc:"what to answer the server's own requests with"`
	Steps    at[[]at[step]] `yaml:"steps" doc:"what an agent does, in order"`
}

type step struct {
	branch
	Parallel at[[]at[branch]] `yaml:"parallel" doc:"steps to take at once"`
}

// branch is a step that holds no others.
type branch struct {
	request
	Upstream    at[word]                `yaml:"upstream" doc:"the server to call (default: the journey's)"`
	Think       at[pause]               `yaml:"think" doc:"the pause after it (default: the journey's, or none inside parallel)"`
	Repeat      at[times]               `yaml:"repeat" doc:"how often to take it, such as 3 or 1..5"`
	Save        at[map[string]at[word]] `yaml:"save" doc:"names for later steps, each with a path into the reply's content"`
	Expect      at[json.RawMessage]     `yaml:"expect" doc:"the content has these values"`
	Contains    at[word]                `yaml:"contains" doc:"the reply's text has this in it"`
	ExpectError at[bool]                `yaml:"expect-error" doc:"the call should be refused"`
	Answers     answers                 `yaml:"answers" doc:"what to answer during this call (default: the journey's)"`
}

type (
	pause Range[time.Duration]
	times Range[int]
)

func (v *pause) UnmarshalText(s []byte) error {
	return readRange((*Range[time.Duration])(v), string(s), "200ms..2s", yamlfile.ParseDuration)
}

func (v *times) UnmarshalText(s []byte) error {
	return readRange((*Range[int])(v), string(s), "1..5", func(s string) (int, error) {
		n, err := yamlfile.ParseWhole(s)
		if err == nil && (n < 0 || n > maxRepeats) {
			err = fmt.Errorf("%d is beyond the limits; give a number from 0 to %s", n, text.Number(maxRepeats))
		}
		return int(n), err
	})
}

func readRange[N ~int | ~int64](into *Range[N], s, example string, parse func(string) (N, error)) (err error) {
	low, high, isRange := strings.Cut(s, "..")
	if !isRange {
		high = low
	}
	if into.Min, err = parse(low); err == nil {
		into.Max, err = parse(high)
	}
	switch {
	case strings.Contains(s, "..."):
		return fmt.Errorf("%s has too many dots; a range is written like %s", yamlfile.Quote(s), example)
	case err != nil:
		return fmt.Errorf("%w; a range is written like %s", err, example)
	case into.Min > into.Max:
		return fmt.Errorf("%s runs backwards; put the smaller end first, as in %s", yamlfile.Quote(s), example)
	}
	return nil
}
