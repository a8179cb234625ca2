package contract

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/mcpquake/mcpquake/internal/base/text"
)

type deadlineCase struct {
	subject
	Within time.Duration `yaml:"within"`
	Times  *int          `yaml:"times"`
}

func (c deadlineCase) times() int { return *cmp.Or(c.Times, new(1)) }

func (c deadlineCase) validate() error {
	if err := c.subject.validate(); err != nil || c.Within > 0 {
		return cmp.Or(err, inRange("times", c.times(), 1))
	}
	return errors.New("give the client's deadline, as in: within: 2s")
}

func (c deadlineCase) trial() trial {
	return trial{kind: "deadline", label: c.label(), tools: []string{c.Tool}, run: c.run,
		rule: "The tool answers before the client's deadline."}
}

func (c deadlineCase) run(ctx context.Context, s *session) finding {
	// A server that has stopped answering altogether says nothing about this tool.
	if err := s.responsive(ctx); err != nil {
		return unclear("not run: the server does not answer: %v", err)
	}
	replies := s.burstWithin(ctx, c.Within, c.times(), c.Tool, func() []byte { return c.args(newID()) })
	var slowest time.Duration
	for _, r := range replies {
		if r.timedOut {
			return failed("no reply within %s", c.Within).because(r.String()).late()
		}
		slowest = max(slowest, r.took)
	}
	// A quick error is no sign that the work is quick.
	if broken := having(replies, unanswered, refused, throttled, crashed); len(broken) > 0 {
		return unclear("the call failed, so its time says nothing").because(broken[0].String())
	}
	if len(replies) == 1 {
		return passed("answered in %s, within %s", text.Duration(slowest), c.Within)
	}
	return passed("the slowest of %d at once took %s, within %s", len(replies), text.Duration(slowest), c.Within)
}
