package probe

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/mcpquake/mcpquake/analysis"
	"github.com/mcpquake/mcpquake/internal/base/leave"
	"github.com/mcpquake/mcpquake/internal/base/toolargs"
	"github.com/mcpquake/mcpquake/internal/engine/bare"
	"github.com/mcpquake/mcpquake/internal/engine/play"
	"github.com/mcpquake/mcpquake/internal/engine/survey"
	"github.com/mcpquake/mcpquake/results/journal"
)

const (
	// A tool gets from fewestErrors to mostErrors of a kind, as its time allows. Few pools are larger.
	fewestErrors, mostErrors = 20, 110
	cancelledCalls           = 24
	// cancellable is the least that a call must take to be cancelled while it runs.
	cancellable = 40 * time.Millisecond
)

// A provocation is a number of calls of one tool that do not succeed.
type provocation struct {
	*survey.Entry
	// kind is an index into the tool's spoiled arguments, or cancelling.
	kind  int
	calls int
}

const cancelling = -1

// recovery provokes each tool in each way that it can be, and looks whether all still works.
func recovery(b *bench) error {
	if err := b.ours(); err != nil {
		return err
	}
	b.ctx = leave.Provoking(b.ctx)
	entries := slices.DeleteFunc(b.survey.Working(), func(e *survey.Entry) bool {
		return !b.survey.Gate.Cheap(e.Name) || destroys(e) || e.Took > time.Second || len(spoiled(e)) == 0 && !b.cancels(e)
	})
	if len(entries) == 0 {
		return cannot{why: "no tool that may be called often takes arguments or time"}
	}
	// A lookup is the likeliest to fail with something in its hands.
	slices.SortStableFunc(entries, func(a, b *survey.Entry) int { return min(len(b.Args.Borrowed()), 1) - min(len(a.Args.Borrowed()), 1) })
	inTurn(b, analysis.RecoversFromErrors, entries, b.untilLeaving(0.15, b.forChurn()), b.recovers)
	return nil
}

func spoiled(e *survey.Entry) []toolargs.Args {
	if e.Writes() {
		return e.Args.SpoiledWrites()
	}
	return e.Args.Spoiled()
}

func (b *bench) cancels(e *survey.Entry) bool {
	return !e.Writes() && e.Took-b.player.Lag >= cancellable
}

// witnesses are the calls that must go on working: the tool's own, and some quick ones that may share something with it.
func (b *bench) witnesses(e *survey.Entry) []*survey.Entry {
	const most = 6
	others := slices.DeleteFunc(b.readers(), func(other *survey.Entry) bool { return other == e || other.Took > 50*time.Millisecond })
	others = others[:min(len(others), most)]
	// A lock that was left behind may stop only writes.
	if i := slices.IndexFunc(b.writers(), func(other *survey.Entry) bool { return other != e }); i >= 0 {
		others = append(others, b.writers()[i])
	}
	return slices.DeleteFunc(append([]*survey.Entry{e}, others...), func(each *survey.Entry) bool { return !b.works(each).OK() })
}

func (b *bench) recovers(e *survey.Entry, until time.Time) {
	witnesses := b.witnesses(e)
	if !slices.Contains(witnesses, e) {
		return
	}
	var all []provocation
	for kind := range spoiled(e) {
		all = append(all, provocation{e, kind, mostErrors})
	}
	if b.cancels(e) {
		all = append(all, provocation{e, cancelling, cancelledCalls})
	}
	made := 0
	for i, p := range all {
		// The first kind that is refused has the best chance to get past the tool's validation.
		fewest := fewestErrors
		if made > 0 {
			fewest /= 4
		}
		p.calls = b.provoke(p, fewest, time.Now().Add(time.Until(until)/time.Duration(min(len(all)-i, 2))))
		made += p.calls
		if p.calls == 0 {
			continue
		}
		if victim, answer := b.firstBroken(e, witnesses, 2); victim != nil {
			b.noteProvoked(journal.Provoked, p, victim, answer)
			b.confirm(p, victim, answer)
			return
		}
	}
	if made > 0 {
		b.noteProvoked(journal.Provoked, provocation{e, 0, made}, e, bare.Answer{Outcome: journal.OK})
	}
}

// provoke makes up to p.calls, and at least the fewest however late it is. It returns how many were refused or cancelled.
func (b *bench) provoke(p provocation, fewest int, until time.Time) (made int) {
	if p.kind == cancelling {
		return b.cancelMany(p, fewest, until)
	}
	kinds := spoiled(p.Entry)
	if p.kind >= len(kinds) {
		return 0
	}
	// With one word for all, a write meets its own record, as when a model repeats itself.
	r := request{Entry: p.Entry, args: kinds[p.kind], word: freshWord(), limit: b.patience(p.Entry)}
	b.about(r)
	if p.calls > 1 {
		b.survey.Gate.LookAgain(p.Name)
	}
	for sent := 0; made < p.calls && (made < fewest || time.Now().Before(until)); sent++ {
		answer := b.call(r)
		switch {
		case answer.OK() && p.Writes() && sent == 0:
		case !outcomeOf(answer).Errored:
			return made
		default:
			made++
		}
	}
	return made
}

func (b *bench) cancelMany(p provocation, fewest int, until time.Time) (made int) {
	const atOnce = 4
	r := usual(p.Entry)
	r.limit = b.player.Lag + (p.Took-b.player.Lag)/3
	b.about(r)
	for made < p.calls && (made < fewest || time.Now().Before(until)) && b.session() != nil && b.ctx.Err() == nil {
		var calls sync.WaitGroup
		for range atOnce {
			calls.Go(func() { b.call(r) })
		}
		calls.Wait()
		made += atOnce
		// A server that cannot be interrupted is left to catch up, and is not asked again.
		if b.run.Do(b.session(), b.run.Light()).Took > p.Took {
			break
		}
	}
	return made
}

// firstBroken returns the first witness that fails and goes on failing, with time for work that is still queued.
func (b *bench) firstBroken(provoked *survey.Entry, witnesses []*survey.Entry, tries int) (*survey.Entry, bare.Answer) {
	for _, e := range witnesses {
		answer := b.works(e)
		for try := 0; try < tries && !answer.OK() && answer.Outcome != journal.Missed; try++ {
			if answer.Outcome != journal.TimedOut {
				play.Pause(b.ctx, time.Second/4<<(2*try))
			} else if try > 0 {
				break
			}
			r := usual(e)
			r.limit = min(b.patience(e)+cancelledCalls*provoked.Took, b.sc.Timeout)
			answer = b.call(r)
		}
		if !answer.OK() && answer.Outcome != journal.Missed {
			return e, answer
		}
	}
	return nil, bare.Answer{}
}

// confirm starts the server again, makes as many calls that succeed, and then the provocation. It leaves a new process.
func (b *bench) confirm(p provocation, victim *survey.Entry, first bare.Answer) {
	if process := b.process(); process != nil && first.Outcome == journal.Broken {
		// That is for server-stays-up to tell.
		if _, ended := play.Watch(b.ctx, time.Second, process.Done()); ended {
			b.close()
			return
		}
	}
	defer func(since time.Time) { b.began = b.began.Add(time.Since(since)) }(time.Now())
	defer b.anew()
	if journal.Refusal(first.Status, first.Text) == journal.Throttled {
		return
	}
	b.anew()
	for range p.calls + len(spoiled(p.Entry)) {
		if !b.works(p.Entry).OK() {
			break
		}
	}
	control := b.works(victim)
	b.noteProvoked(journal.Unprovoked, p, victim, control)
	if !control.OK() {
		return
	}
	// Other tools' errors may have done part of it, so this one gets all of its own. The successes
	// between them tell how many it takes, and keep a circuit breaker closed.
	most := max(2*p.calls, fewestErrors)
	for p.calls = 0; p.calls < most; {
		some := provocation{p.Entry, p.kind, max(1, p.calls/16)}
		made := b.provoke(some, some.calls, time.Now())
		p.calls += made
		if made == 0 || !b.works(victim).OK() {
			break
		}
	}
	_, answer := b.firstBroken(p.Entry, []*survey.Entry{victim}, 3)
	if answer.Outcome == "" {
		answer.Outcome = journal.OK
	}
	b.noteProvoked(journal.Provoked, p, victim, answer)
}

func (b *bench) noteProvoked(step journal.Step, p provocation, victim *survey.Entry, answer bare.Answer) {
	e := b.event(analysis.RecoversFromErrors, step, usual(victim), answer)
	what := p.Shown(p.Args) + ", cancelled"
	e.N, e.Method, e.Probe.Tool = int64(p.calls), "cancelled call", p.Name
	if kinds := spoiled(p.Entry); p.kind != cancelling && p.kind < len(kinds) {
		what, e.Method = p.Shown(kinds[p.kind])+", refused", "error"
	}
	e.Probe.Sent = fmt.Sprintf("%d× %s; then %s, which had worked", p.calls, what, e.Probe.Sent)
	b.keep(e)
}
