package probe

import (
	"cmp"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/mcpquake/mcpquake/analysis"
	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/internal/engine/bare"
	"github.com/mcpquake/mcpquake/internal/engine/play"
	"github.com/mcpquake/mcpquake/internal/engine/survey"
	"github.com/mcpquake/mcpquake/results/journal"
)

// crowdOfSlow is more calls than a small pool holds, and fewer than a web framework's threads.
const crowdOfSlow = 10

// large is the size from which a reply takes time of its own.
const large = 100_000

// responsiveness sees whom each tool's calls hold up. The slowest go first, since they can do the most harm.
func responsiveness(b *bench) error {
	entries := slices.DeleteFunc(b.survey.Working(), func(e *survey.Entry) bool {
		return destroys(e) && !b.named(e) || b.survey.Gate.Refuse(e.Name) != nil || e.Took > b.sc.Budget/20 && !b.named(e)
	})
	if len(entries) == 0 {
		return b.whyNoCall()
	}
	slices.SortStableFunc(entries, func(a, b *survey.Entry) int { return cmp.Compare(b.Took, a.Took) })
	var awaited []*survey.Entry
	until := b.until(0.15)
	inTurn(b, analysis.StaysResponsive, entries, until, func(e *survey.Entry, _ time.Time) {
		// Large replies hold others up on the wire, whatever the server does.
		if !b.blocks(e) && len(e.First.Raw) <= large && e.Took-b.player.Lag >= journal.SlowCall && slices.Contains(b.readers(), e) {
			awaited = append(awaited, e)
		}
	})
	for _, e := range awaited {
		// Even a server that takes them one at a time must be able to answer them all in time.
		if crowdOfSlow*e.Took < b.sc.Timeout*3/4 && time.Now().Before(until) {
			b.queueBehind(e)
		}
	}
	return nil
}

// blocks keeps a light request under way all through a call, and reports whether one waited in every try.
func (b *bench) blocks(e *survey.Entry) bool {
	tries := 3
	if e.Took > time.Second {
		tries = 2
	}
	// Its ids may be those of an earlier process.
	if len(e.Args.Borrowed()) > 0 && b.survey.Gate.Free(e.Name) {
		b.works(e)
	}
	for try := range tries {
		if b.session() == nil {
			return false
		}
		r, left, done := usual(e), make(chan struct{}), make(chan struct{})
		r.written = sync.OnceFunc(func() { close(left) })
		b.about(r)
		var answer bare.Answer
		go func() {
			defer close(done)
			defer r.written()
			answer = b.call(r)
		}()
		<-left
		slowest := b.slowestPing(done)
		<-done
		if !answer.OK() || !slowest.OK() && slowest.Outcome != journal.TimedOut {
			return false
		}
		trial := b.event(analysis.StaysResponsive, journal.Blocked, r, slowest)
		trial.Probe.Sent += "; then, while it ran, " + b.run.Light().Method
		trial.N, trial.Probe.Bytes = int64(answer.Took), int64(len(answer.Result.Raw))
		b.keep(trial)
		if slowest.Took < analysis.Noticeable(answer.Took) {
			return false
		}
		if try == 0 {
			idle := make(chan struct{})
			time.AfterFunc(min(e.Took, time.Second), func() { close(idle) })
			b.note(analysis.StaysResponsive, journal.Unblocked, r, b.slowestPing(idle))
			<-idle
		}
	}
	return true
}

// slowestPing sends light requests, one after another, until the signal or a failure.
func (b *bench) slowestPing(until <-chan struct{}) (slowest bare.Answer) {
	for over := false; !over && b.ctx.Err() == nil; {
		answer := b.run.Do(b.session(), b.run.Light())
		if !answer.OK() {
			return answer
		}
		if answer.Took >= slowest.Took {
			slowest = answer
		}
		_, over = play.Watch(b.ctx, 5*time.Millisecond, until)
	}
	return slowest
}

// queueBehind calls the quick tools while a crowd of the slow one's calls run.
func (b *bench) queueBehind(slow *survey.Entry) {
	const mostQuick = 8
	quick := slices.DeleteFunc(b.readers(), func(e *survey.Entry) bool { return e.Took > slow.Took/10 || len(e.First.Raw) > large })
	quick = quick[:min(len(quick), mostQuick)]
	if len(quick) == 0 || b.session() == nil {
		return
	}
	_, alone := b.slowestOf(quick)
	for range 2 {
		b.about(usual(slow))
		var crowd sync.WaitGroup
		for range crowdOfSlow {
			crowd.Go(func() { b.call(usual(slow)) })
		}
		play.Pause(b.ctx, slow.Took/5)
		victim, answer := b.slowestOf(quick)
		crowd.Wait()
		if victim == nil {
			return
		}
		e := b.event(analysis.StaysResponsive, journal.Queued, usual(slow), answer)
		// A quick call that only shares a busy CPU waits for less than half of a slow one.
		if answer.Took-alone.Took < slow.Took/2 {
			return
		}
		e.N = int64(alone.Took)
		e.Probe.Sent = fmt.Sprintf("%d× %s; then, while they ran, %s, which takes %s alone", crowdOfSlow, e.Probe.Sent, victim.Shown(victim.Args), text.Duration(victim.Took))
		b.keep(e)
	}
}

// slowestOf calls the entries at once, and returns the one whose success took longest.
func (b *bench) slowestOf(entries []*survey.Entry) (slowest *survey.Entry, its bare.Answer) {
	answers := make([]bare.Answer, len(entries))
	var calls sync.WaitGroup
	for i, e := range entries {
		calls.Go(func() { answers[i] = b.call(usual(e)) })
	}
	calls.Wait()
	for i, answer := range answers {
		if answer.OK() && answer.Took > its.Took {
			slowest, its = entries[i], answer
		}
	}
	return slowest, its
}
