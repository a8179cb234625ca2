// Package contract runs a file of cases against a live server: do its tools
// exist, take what their schemas say, fail legibly, and hold under concurrency?
//
// A case fails only on a reply that breaks its rule. If it gets no reply, or one
// that could mean something else, it is inconclusive.
package contract

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/internal/base/yamlfile"
)

const (
	maxAtOnce = 10_000
	maxWindow = time.Hour
	// everyReadOnly, as the tool of an arguments case, stands for each read-only
	// tool that has no such case of its own.
	everyReadOnly = "*"
	idMark        = "{{id}}"
)

// A File is a contract, read and checked.
type File struct {
	Discovery   discovery                      `yaml:"discovery"`
	Arguments   []yamlfile.At[argumentsCase]   `yaml:"arguments"`
	Errors      []yamlfile.At[errorCase]       `yaml:"errors"`
	Envelope    yamlfile.At[[]string]          `yaml:"envelope"`
	Idempotency []yamlfile.At[idempotencyCase] `yaml:"idempotency"`
	Auth        []yamlfile.At[authCase]        `yaml:"auth"`
	Deadlines   []yamlfile.At[deadlineCase]    `yaml:"deadlines" alias:"deadline"`
	RateLimits  []yamlfile.At[rateLimitCase]   `yaml:"rate_limits" alias:"rate_limit"`

	// after is time.After, unless a test skips the wait.
	after func(time.Duration) <-chan time.Time
}

// A call names a tool and its arguments.
type call struct {
	Tool string          `yaml:"tool"`
	Args yamlfile.Object `yaml:"args" alias:"arguments"`
}

// args gives the call's arguments, with id for each {{id}}.
func (c call) args(id string) []byte {
	if len(c.Args) == 0 {
		return []byte("{}")
	}
	return bytes.ReplaceAll(c.Args, []byte(idMark), []byte(id))
}

// A subject is what every case has.
type subject struct {
	Name string `yaml:"name"`
	call
}

func (s subject) label() string { return cmp.Or(s.Name, s.Tool) }

func (s subject) validate() error {
	switch s.Tool {
	case "":
		return errors.New("name the tool to call, as in: tool: echo")
	case everyReadOnly:
		return fmt.Errorf("%q is only for arguments; name one tool", everyReadOnly)
	}
	return nil
}

// Load reads a contract. With updateSnapshot, a run will write the snapshot
// instead of comparing with it. Any error is the user's, and says what to change.
func Load(path string, updateSnapshot bool) (*File, error) {
	f := &File{after: time.After}
	if err := yamlfile.Read(path, f); err != nil {
		return nil, err
	}
	if updateSnapshot && !f.Discovery.Snapshot.Given() {
		return nil, fmt.Errorf("%s names no snapshot to update; add one, as in: discovery: {snapshot: tools.json}", path)
	}
	if f.Envelope.Given() && len(f.Errors) == 0 {
		return nil, f.Envelope.Errorf("this is judged on the cases under errors, and there are none")
	}
	err := cmp.Or(validate(f.Arguments), validate(f.Errors), validate(f.Idempotency), validate(f.Auth),
		validate(f.Deadlines), validate(f.RateLimits), f.Discovery.load(updateSnapshot))
	if err != nil {
		return nil, err
	}
	if len(f.trials(nil)) == 0 {
		return nil, fmt.Errorf("%s has no case; add discovery, arguments, errors, idempotency, auth, deadlines or rate_limits", path)
	}
	return f, nil
}

func validate[C interface{ validate() error }](cases []yamlfile.At[C]) error {
	for _, c := range cases {
		if err := c.Value.validate(); err != nil {
			return c.Errorf("%w", err)
		}
	}
	return nil
}

func inRange(key string, n, least int) error {
	if n < least || n > maxAtOnce {
		return fmt.Errorf("%s must be from %d to %s", key, least, text.Number(maxAtOnce))
	}
	return nil
}

// trials lists the cases in the order in which they run. Rate limits come last,
// since a burst may leave the server refusing calls.
func (f *File) trials(tools catalogue) []trial {
	trials := append(f.Discovery.trials(), argumentTrials(f.Arguments, tools)...)
	trials = append(trials, errorTrials(f.Errors, f.Envelope.Value)...)
	trials = appendTrials(trials, f.Idempotency)
	trials = appendTrials(trials, f.Auth)
	trials = appendTrials(trials, f.Deadlines)
	return appendTrials(trials, f.RateLimits)
}

func appendTrials[C interface{ trial() trial }](trials []trial, cases []yamlfile.At[C]) []trial {
	for _, c := range cases {
		trials = append(trials, c.Value.trial())
	}
	return trials
}
