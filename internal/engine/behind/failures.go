package behind

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/mcpquake/mcpquake/analysis"
	"github.com/mcpquake/mcpquake/internal/engine/bare"
	"github.com/mcpquake/mcpquake/results/journal"
	"github.com/mcpquake/mcpquake/targets/backend"
)

const (
	// retrying is how long a backend goes on failing under a call that does not end.
	retrying = 10 * time.Second
	// inTurn is how many calls show whether connections are reused.
	inTurn = 5
)

// Failures has each tool's backends fail in turn, and sees after each failure that the tool works again.
func (s Stage) Failures(ctx context.Context) { s.play(ctx, (*scene).failures) }

// pair is a tool and one of its backends.
type pair struct {
	Tool
	host string
	// leads is true of the first at its host. A client's conduct is much the same for all its tools, so only that one gets every trial.
	leads bool
	// usual is its answer while the backend works, and repeats the most requests of one route that it then makes.
	usual   bare.Answer
	repeats int
}

// pairs come in the order in which they matter most, should time run out.
func (s *scene) pairs() []*pair {
	var leading, writing, rest []*pair
	reads := slices.DeleteFunc(slices.Clone(s.Tools), func(t Tool) bool { return t.Writes })
	writes := slices.DeleteFunc(slices.Clone(s.Tools), func(t Tool) bool { return !t.Writes })
	for _, tool := range slices.Concat(reads, writes) {
		for _, host := range tool.Hosts {
			switch p := (&pair{Tool: tool, host: host}); {
			case !slices.ContainsFunc(leading, func(other *pair) bool { return other.host == host }):
				leading = append(leading, p)
			case tool.Writes:
				writing = append(writing, p)
			default:
				rest = append(rest, p)
			}
		}
	}
	return slices.Concat(leading, writing, rest)
}

var (
	errOutOfTime = errors.New("out of time")
	// errSpoilt ends the scene: what this copy of the server does next may come of an earlier failure.
	errSpoilt = errors.New("the server did not get over an earlier failure of its backend")
)

func (s *scene) failures() {
	all, led := OfFailures, map[string]bool{}
	if !slices.ContainsFunc(s.Tools, func(t Tool) bool { return t.Writes && len(t.Hosts) > len(t.Opaque) }) {
		s.untried("no tool that writes was seen to call an API", "give leave for one with --tools", noDoubled)
	}
	for _, p := range s.pairs() {
		p.leads = !led[p.host]
		switch err := s.try(p); {
		case err == nil:
			led[p.host] = true
		case errors.Is(err, errOutOfTime):
			s.untried("the budget ran out", "give a longer --budget", all...)
			return
		case errors.Is(err, errSpoilt) || s.ctx.Err() != nil:
			s.untried(err.Error(), "", all...)
			return
		default:
			s.untried(p.Name+": "+err.Error(), "", all...)
		}
	}
}

func (s *scene) try(p *pair) error {
	if time.Now().After(s.Until) {
		return errOutOfTime
	}
	w := s.watchFor(p.host)
	var err error
	if p.usual, err = s.plain(p.Tool, HostsGiveUp/2); err != nil {
		return err
	}
	if !p.usual.OK() {
		return fmt.Errorf("it failed on a further copy of the server before any fault: %s", cmp.Or(p.usual.Text, string(p.usual.Outcome)))
	}
	usual := s.seen(w, p.Tool, "")
	p.repeats = mostOfOneRoute(usual.Requests)
	if slices.Contains(p.Opaque, p.host) {
		return s.reset(p)
	}
	for _, step := range []struct {
		wanted bool
		act    func(*pair) error
	}{
		{p.leads && s.Wants(gentle), s.callInTurn},
		{slices.ContainsFunc(usual.Requests, func(a journal.Asked) bool { return a.Writes }) && p.Writes && s.Wants(noDoubled), s.loseReply},
		{s.Wants(errorsReported, recovers, gentle), s.refuse},
		{p.leads && s.Wants(gentle), s.throttle},
		{p.leads && s.Wants(errorsReported, recovers, gentle, analysis.IdleIsQuiet), s.reset},
	} {
		if !step.wanted {
			continue
		}
		if err := step.act(p); err != nil {
			return err
		}
	}
	return nil
}

func mostOfOneRoute(requests []journal.Asked) (most int) {
	counts := map[int]int{}
	for _, asked := range requests {
		counts[asked.Route]++
		most = max(most, counts[asked.Route])
	}
	return most
}

func (s *scene) callInTurn(p *pair) error {
	w := s.watchFor(p.host)
	for range inTurn {
		// A connection that sat idle for long may rightly have been closed.
		if answer, err := s.plain(p.Tool, HostsGiveUp/2); err != nil || !answer.OK() || answer.Took > promptly {
			return err
		}
	}
	// New connections may then be of our making.
	s.watchFor("")
	if !w.adapted {
		s.note(gentle, journal.InTurn, p.Tool, p.usual, s.seen(w, p.Tool, ""), inTurn)
	}
	return nil
}

func (s *scene) refuse(p *pair) error {
	const status = http.StatusInternalServerError
	trap := func() *backend.Trap { return s.Proxy.Fail(p.host, status, nil) }
	return s.trial(p, trap, journal.Behind{Did: journal.Refuses, Status: status}, retrying, errorsReported, gentle)
}

func (s *scene) throttle(p *pair) error {
	const status = http.StatusTooManyRequests
	trap := func() *backend.Trap { return s.Proxy.Fail(p.host, status, nil) }
	return s.trial(p, trap, journal.Behind{Did: journal.Refuses, Status: status, RetryAfter: backend.RetryAfter}, backend.RetryAfter, errorsReported, gentle)
}

func (s *scene) reset(p *pair) error {
	trap := func() *backend.Trap { return s.Proxy.Reset(p.host, true) }
	return s.trial(p, trap, journal.Behind{Did: journal.Resets}, promptly, errorsReported, gentle)
}

func (s *scene) loseReply(p *pair) error {
	trap := func() *backend.Trap { return s.Proxy.LoseWrites(p.host) }
	return s.trial(p, trap, journal.Behind{Did: journal.LosesReplies}, retrying, noDoubled)
}

// trial makes a call under a fault that lasts until the call ends, or to the limit.
func (s *scene) trial(p *pair, set func() *backend.Trap, fault journal.Behind, limit time.Duration, checks ...journal.Check) error {
	if time.Now().After(s.Until) {
		return errOutOfTime
	}
	w, trap := s.watchFor(p.host), set()
	c := s.start(p.Tool)
	s.await(limit, c.done, nil)
	answer, behind := c.sofar(), s.seen(w, p.Tool, fault.Did)
	behind.Status, behind.RetryAfter, behind.Usual = fault.Status, fault.RetryAfter, p.repeats
	if fault.Did == journal.Resets && isClosed(c.done) {
		s.Rest(p.Shown + ", while " + p.host + " resets every connection; then nothing at all")
	}
	hit := trap.Lift() > 0
	back := time.Now()
	// A retry that was left running would be taken for the next call's.
	s.await(HostsGiveUp/2, c.done, nil)
	finished := isClosed(c.done)
	c.cancel()
	<-c.done
	switch {
	case c.barred != nil:
		return c.barred
	case !hit:
		return errors.New("a second call did not ask the backend, as if it had a cache")
	case answer.OK() && behind.Count > 0 && !s.needs(p, min(answer.Took, p.usual.Took)):
		return fmt.Errorf("it does not wait for %s", p.host)
	case answer.OK():
		answer.Text = novel(s.Scrub(textOf(answer)), s.Scrub(textOf(p.usual)))
	}
	for _, check := range checks {
		s.note(check, journal.Trial, p.Tool, answer, behind, 1)
	}
	if err := s.recover(p, *behind, back); err != nil || finished {
		return err
	}
	return errSpoilt
}

// needs reports whether the tool waits for its backend, which it does not for telemetry. It has ended as soon as quickest.
func (s *scene) needs(p *pair, quickest time.Duration) bool {
	trap := s.Proxy.Slow(p.host, HostsGiveUp)
	c := s.start(p.Tool)
	s.await(HostsGiveUp/2, trap.Sprung(), c.done)
	// A longer wait could reach the server's own timeout.
	s.await(min(promptly/4+quickest, promptly), c.done, nil)
	waits := !isClosed(c.done)
	trap.Lift()
	s.await(HostsGiveUp/2, c.done, nil)
	c.cancel()
	return waits
}

// recover calls the tool until it works again. The backend has been back since then.
func (s *scene) recover(p *pair, fault journal.Behind, back time.Time) error {
	w := s.watchFor(p.host)
	for calls, pause := 1, 50*time.Millisecond; ; calls, pause = calls+1, min(2*pause, promptly) {
		began := time.Since(back)
		answer, err := s.plain(p.Tool, max(min(s.patience(back), HostsGiveUp/4), promptly)+2*p.usual.Took)
		if err != nil {
			return err
		}
		ended := s.Ended()
		if ended != "" {
			answer = bare.Answer{Outcome: journal.Broken, Text: "the server ended: " + ended}
		}
		if answer.OK() || ended != "" || began >= HostsGiveUp {
			behind := s.seen(w, p.Tool, fault.Did)
			behind.Status, behind.Requests, answer.Took = fault.Status, nil, time.Since(back)
			s.note(recovers, journal.Aftermath, p.Tool, answer, behind, calls)
			if answer.OK() {
				return nil
			}
			return errSpoilt
		}
		if !s.Patient && time.Now().After(s.Until) {
			s.outOfTime(recovers)
			return errOutOfTime
		}
		s.await(min(pause, time.Until(back.Add(HostsGiveUp))), nil, nil)
	}
}
