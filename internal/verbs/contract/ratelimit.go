package contract

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/mcpquake/mcpquake/results"
)

// maxBursts lets a burst that was admitted twice over, because it straddled the
// end of a window, be outvoted.
const maxBursts = 3

type rateLimitCase struct {
	subject
	Limit  int           `yaml:"limit"`
	Window time.Duration `yaml:"window" alias:"per"`
	Burst  *int          `yaml:"burst"`
}

func (c rateLimitCase) size() int {
	return *cmp.Or(c.Burst, new(min(max(2*c.Limit, c.Limit+5), maxAtOnce)))
}

func (c rateLimitCase) validate() error {
	if err := cmp.Or(c.subject.validate(), inRange("limit", c.Limit, 1), inRange("burst", c.size(), c.Limit+1)); err != nil {
		return err
	}
	if c.Window <= 0 || c.Window > maxWindow {
		return fmt.Errorf("give the time in which %d calls are allowed, up to 1h, as in: window: 1s", c.Limit)
	}
	return nil
}

func (c rateLimitCase) trial() trial {
	return trial{kind: "rate-limit", label: c.label(), tools: []string{c.Tool}, run: c.run,
		rule: "After a quiet window, a burst has exactly the limit admitted and the rest refused."}
}

func (c rateLimitCase) run(ctx context.Context, s *session) finding {
	var evidence []string
	misses := 0
	for n := 1; ; n++ {
		f := c.burst(ctx, s)
		evidence = append(append(evidence, fmt.Sprintf("burst %d: %s", n, f.summary)), f.evidence...)
		if f.verdict == results.Fail {
			misses++
		}
		if f.verdict == results.Inconclusive || misses == 0 || misses == 2 || n == maxBursts {
			if f.evidence = nil; f.verdict != results.Pass || misses > 0 {
				f.evidence = evidence
			}
			if f.verdict == results.Pass && misses > 0 {
				f.summary += fmt.Sprintf(", in %d of %d bursts", n-misses, n)
			}
			return f
		}
	}
}

func (c rateLimitCase) burst(ctx context.Context, s *session) finding {
	// Earlier calls count against the limit until their window has passed.
	select {
	case <-s.after(c.Window + c.Window/10):
	case <-ctx.Done():
	}
	began := time.Now()
	replies := s.burst(ctx, c.size(), c.Tool, func() []byte { return c.args(newID()) })
	// The last refusal shows that the limit was reached by then, however long the
	// admitted calls went on to run.
	took := time.Since(began)
	admitted, turnedAway := len(having(replies, accepted)), having(replies, refused, throttled)
	if len(turnedAway) > 0 {
		var last time.Time
		for _, r := range turnedAway {
			if r.ended.After(last) {
				last = r.ended
			}
		}
		took = last.Sub(began)
	}
	// A limiter that refills steadily earns this many more while the burst arrives.
	refilled := int(float64(c.Limit) * float64(took) / float64(c.Window))
	figures := fmt.Sprintf("%d of %d admitted, with a limit of %d", admitted, len(replies), c.Limit)
	switch lost := having(replies, unanswered, crashed); {
	case admitted > c.Limit+refilled:
		return failed("%s", figures)
	case len(lost) > 0:
		return unclear("%s, but %d got no answer", figures, len(lost)).because(lost[0].String())
	case admitted > c.Limit:
		return unclear("%s, but the burst took %s, in which the limit may have refilled", figures, took.Round(time.Millisecond))
	case admitted == 0 && len(having(replies, throttled)) == 0:
		return unclear("no call succeeded").because(replies[0].String())
	case admitted < c.Limit:
		return failed("only %s", figures).because(turnedAway[0].String())
	}
	return passed("%s", figures)
}
