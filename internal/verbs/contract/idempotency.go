package contract

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/tidwall/gjson"

	"github.com/mcpquake/mcpquake/internal/base/content"
	"github.com/mcpquake/mcpquake/results"
)

const defaultTimes = 8

type idempotencyCase struct {
	subject
	Times *int     `yaml:"times"`
	Count *counter `yaml:"count"`
	Same  string   `yaml:"same"`
}

// A counter is a call that says how many records there are.
type counter struct {
	call
	Path string `yaml:"path"`
}

func (c idempotencyCase) times() int { return *cmp.Or(c.Times, new(defaultTimes)) }

func (c idempotencyCase) validate() error {
	switch err := cmp.Or(c.subject.validate(), inRange("times", c.times(), 2)); {
	case err != nil:
		return err
	case !bytes.Contains(c.Args, []byte(idMark)):
		return fmt.Errorf(`each round must create something new; put "%s" in args, where the key or name goes`, idMark)
	case c.Count == nil && c.Same == "":
		return errors.New("say how to see the effect: count, a call that counts the records, or same, the path of the record's id in the reply")
	case c.Count != nil && c.Count.Tool == "":
		return errors.New("name the tool of count")
	}
	return nil
}

func (c idempotencyCase) trial() trial {
	t := trial{kind: "idempotency", label: c.label(), tools: []string{c.Tool}, run: c.run,
		rule: "The same create, repeated or sent many times at once, takes effect once."}
	if c.Count != nil {
		t.tools = append(t.tools, c.Count.Tool)
	}
	return t
}

func (c idempotencyCase) run(ctx context.Context, s *session) finding {
	first, f := c.round(ctx, s, "in turn", func(args []byte) (replies []reply) {
		for range c.times() {
			r := s.call(ctx, c.Tool, args)
			if replies = append(replies, r); !r.answered() {
				break
			}
		}
		return replies
	})
	if f.verdict != results.Pass {
		return f
	}
	second, f := c.round(ctx, s, "at once", func(args []byte) []reply {
		return s.burst(ctx, c.times(), c.Tool, func() []byte { return args })
	})
	if f.verdict != results.Pass {
		return f
	}
	if c.Count == nil && first == second {
		return unclear("%q is %s for two different creates, so it does not identify a record", c.Same, first)
	}
	return passed("%d creates in turn took effect once, and so did %[1]d at once", c.times())
}

// round sends one new create many times, and returns the record's identity. A
// repeat may be refused, as a conflict, so long as one succeeds.
func (c idempotencyCase) round(ctx context.Context, s *session, how string, send func(args []byte) []reply) (identity string, f finding) {
	id := newID()
	before, f := c.Count.read(ctx, s, id)
	if f.verdict != results.Pass {
		return "", f
	}
	replies := send(c.args(id))
	after, counted := c.Count.read(ctx, s, id)
	if counted.verdict == results.Pass && after-before > 1 {
		return "", failed("%d creates %s took effect %d times", len(replies), how, after-before).
			because(append(f.evidence, replies[0].String())...).because(counted.evidence...)
	}
	created := having(replies, accepted)
	if identity, f = c.identity(created, how); f.verdict != results.Pass {
		return "", f
	}
	switch lost := having(replies, unanswered, throttled, crashed); {
	case len(lost) > 0:
		return "", unclear("%d of the creates %s got no answer", len(lost), how).because(lost[0].String())
	case len(created) == 0:
		return "", unclear("no create succeeded").because(replies[0].String())
	case c.Count != nil && counted.verdict == results.Pass && after-before != 1:
		return "", unclear("the count went from %d to %d, so it does not show the create", before, after).because(counted.evidence...)
	}
	return identity, counted
}

func (c idempotencyCase) identity(created []reply, how string) (identity string, f finding) {
	if c.Same == "" {
		return "", passed("")
	}
	for _, r := range created {
		value := r.At(c.Same)
		if !value.Exists() {
			return "", unclear("a reply has nothing at %q", c.Same).because(r.String())
		}
		if identity = cmp.Or(identity, content.Canonical(decode(value.Raw))); identity != content.Canonical(decode(value.Raw)) {
			return "", failed("the same create, sent %s, gave different records", how).because(created[0].String(), r.String())
		}
	}
	return identity, passed("")
}

// read takes a number as it is, and a list by its length. A nil counter reads 0.
func (c *counter) read(ctx context.Context, s *session, id string) (int64, finding) {
	if c == nil {
		return 0, passed("")
	}
	r := s.call(ctx, c.Tool, c.args(id))
	switch value := r.At(c.Path); {
	case r.outcome != accepted:
		return 0, unclear("the count could not be read").because(r.String())
	case value.IsArray():
		return int64(len(value.Array())), passed("").because(r.String())
	case value.Type == gjson.Number:
		return value.Int(), passed("").because(r.String())
	}
	return 0, unclear("the count's reply has no number or list at %q; set its path", cmp.Or(c.Path, ".")).because(r.String())
}
