package probe

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/mcpquake/mcpquake/analysis"
	"github.com/mcpquake/mcpquake/internal/base/content"
	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/internal/base/toolargs"
	"github.com/mcpquake/mcpquake/internal/engine/bare"
	"github.com/mcpquake/mcpquake/internal/engine/play"
	"github.com/mcpquake/mcpquake/internal/engine/survey"
	"github.com/mcpquake/mcpquake/internal/marker"
	"github.com/mcpquake/mcpquake/results/journal"
	"github.com/mcpquake/mcpquake/targets"
)

// bench is where the tools are measured: one session at a time, on a server that it may start again.
// One goroutine owns it, and may lend call to others while it leaves the session alone.
type bench struct {
	*prober
	ctx   context.Context
	run   *play.Run
	meter targets.Meter
	// erred is true once this process has refused a call of the survey's.
	erred bool
	// opener got the first call, and so paid for whatever the server starts lazily.
	opener *survey.Entry
	// unanswered is the survey's last call, if that timed out.
	unanswered *request
}

// Words are a call's own in the whole audit, and never those of the histories.
var (
	wordPrefix = marker.New()
	lastWord   atomic.Int64
)

func freshWord() string { return string(wordPrefix.Append(nil, lastWord.Add(1))) }

// bench also takes over the survey's calls. The caller closes it.
func (p *prober) bench(ctx context.Context) *bench {
	b := &bench{prober: p, ctx: ctx}
	p.survey.Send, p.survey.Recover = b.forSurvey, b.afterSilence
	return b
}

// onBench measures the tools that work.
func (p *prober) onBench(ctx context.Context, measure func(*bench) error) error {
	if len(p.survey.Working()) == 0 {
		return p.whyNoCall()
	}
	b := p.bench(ctx)
	defer b.close()
	return measure(b)
}

// history is the one under way, whose end looks the server over.
func (b *bench) history() *play.Run {
	if b.run == nil {
		b.run = b.player.Begin(b.ctx, b.revision)
		b.run.Play(open)
	}
	return b.run
}

// session is nil if none can be opened.
func (b *bench) session() *play.Client { return b.history().Session(play.First) }

func (b *bench) close() {
	if b.run != nil {
		b.run.End()
		b.run = nil
	}
}

// anew goes on with a new process. The old one is not looked over: what broke it is the caller's to tell.
func (b *bench) anew() {
	if b.run != nil {
		b.run.Abandon()
		b.run = nil
	}
	b.player.Fresh()
	b.erred = false
}

// process is the server's, if it is ours.
func (b *bench) process() *targets.Process {
	if c := b.session(); c != nil && c.Process != nil {
		return c.Process
	}
	return b.Listener()
}

func (b *bench) usage() (targets.Usage, error) {
	if watcher := b.server.Watcher; watcher != nil {
		reading, _, err := watcher.Read(b.ctx)
		return reading.Usage, err
	}
	if process := b.process(); process != nil {
		return b.meter.Measure(process.PID())
	}
	return targets.Usage{}, play.ErrNotOurs
}

// request is one call of an entry.
type request struct {
	*survey.Entry
	args toolargs.Args
	// word replaces the mark, and is a fresh one if empty.
	word string
	// limit is how long it gets, and is the user's timeout if 0.
	limit time.Duration
	// on is the bench's own session if nil.
	on *play.Client
	// written hears when it has left.
	written func()
}

// usual is the call that worked.
func usual(e *survey.Entry) request { return request{Entry: e, args: e.Args} }

// patience is ample for a call of the entry, and short enough to wait out several times.
func (b *bench) patience(e *survey.Entry) time.Duration {
	return min(2*time.Second+5*e.Took, b.sc.Timeout)
}

// send is for those that have passed the gate. A call that runs out of time is cancelled.
func (b *bench) send(r request) bare.Answer {
	run := b.history()
	if r.on == nil {
		r.on = b.session()
	}
	if r.on == nil {
		return bare.Answer{Outcome: journal.Missed, Text: fmt.Sprint(run.Obstacle())}
	}
	if r.word == "" {
		r.word = freshWord()
	}
	if r.limit == 0 {
		r.limit = b.sc.Timeout
	}
	sent := run.Request(stepOf(r.Operation(r.args)), r.word)
	// A word may be used twice, which a progress token must not.
	sent.ID, sent.Written, sent.Params["_meta"] = bare.NextID(), r.written, bare.Object{"progressToken": freshWord()}
	answer := run.DoWithin(r.limit, r.on, sent)
	if answer.Outcome == journal.TimedOut && (b.revision != bare.Modern || !r.on.Streamable()) {
		ctx, cancel := context.WithTimeout(run.Context(), time.Second)
		defer cancel()
		r.on.Notify(ctx, "notifications/cancelled", bare.Object{"requestId": sent.ID})
	}
	return answer
}

// call takes a success that reads as an error for one.
func (b *bench) call(r request) bare.Answer {
	answer := b.pass(b.ctx, r.Name, func() bare.Answer { return b.send(r) })
	if answer.OK() && !r.Given && len(answer.Result.Raw) < 10_000 {
		if words, dressed := survey.DressedError(r.Content(answer.Result)); dressed {
			answer.Outcome, answer.Text = journal.Errored, words
		}
	}
	return answer
}

// about says whose calls come next, so that a crash is put down to it.
func (b *bench) about(r request) {
	b.history().Mention(r.Name, text.Line(b.Scrub(r.Shown(r.args)), 130))
}

// works makes the usual call, with new ids if the old ones are gone.
func (b *bench) works(e *survey.Entry) bare.Answer {
	try := func() bare.Answer {
		r := usual(e)
		r.limit = b.patience(e)
		b.about(r)
		return b.call(r)
	}
	answer := try()
	if answer.Outcome == journal.Errored && len(e.Args.Borrowed()) > 0 {
		b.survey.Renew(b.ctx, e)
		answer = try()
	}
	return answer
}

// slowestUnasked is how long a call with our own arguments is waited for.
const slowestUnasked = 12 * time.Second

func (b *bench) forSurvey(_ context.Context, e *survey.Entry, args toolargs.Args, word string) survey.Reply {
	r := request{Entry: e, args: args, word: word}
	if !e.Given && args.MadeUp() {
		r.limit = min(b.sc.Timeout, slowestUnasked, b.sc.Budget/7)
	}
	b.about(r)
	answer := b.send(r)
	b.unanswered, b.opener = nil, cmp.Or(b.opener, e)
	if answer.Outcome == journal.TimedOut {
		b.unanswered = &r
	}
	b.erred = b.erred || answer.Outcome == journal.Errored
	_, dressed := survey.DressedError(e.Content(answer.Result))
	if !e.Works && (answer.OK() && !dressed || e.Given && !outcomeOf(answer).Errored) {
		b.note(analysis.ServerAnswers, journal.Called, r, answer)
	}
	// A client may put its timeout off for as long as progress comes.
	hung := answer.Outcome == journal.TimedOut && answer.Progressed < answer.Took/2
	if !e.Works && !e.Given && !args.MadeUp() && (internal(answer) || hung) {
		b.unserved[e] = b.event(analysis.ServerAnswers, journal.Unserved, r, answer)
	}
	reply := survey.Reply{Outcome: outcomeOf(answer), Result: answer.Result, Took: answer.Took}
	if answer.ToolError {
		reply.Text = content.Of("tools/call", answer.Result).Text
	}
	reply.Text = b.Scrub(withoutIDs(reply.Text, args))
	return reply
}

// internal is true of an error by which the server itself says that the fault is its own.
func internal(answer bare.Answer) bool {
	const internalError = -32603
	return !answer.Outside && journal.Refusal(answer.Status, answer.Text) == journal.Declined &&
		(answer.Code == internalError || answer.Status == http.StatusInternalServerError)
}

// failedAgain records the error of a read whose arguments have worked. One in the tool's own words may be a limit that we do not know, so it only warns.
func (b *bench) failedAgain(r request, answer bare.Answer) {
	switch {
	case r.Writes() || len(r.args.Borrowed()) > 0 || answer.Outside || answer.Outcome == journal.Missed:
	case internal(answer):
		b.note(analysis.ServerAnswers, journal.Called, r, answer)
	case journal.Refusal(answer.Status, answer.Text) == journal.Declined:
		e := b.event(analysis.ServerAnswers, journal.Unserved, r, answer)
		e.Probe.Sent += ", which had worked"
		b.keep(e)
	}
}

// withoutIDs takes out of an error the ids that we took from replies.
func withoutIDs(words string, args toolargs.Args) string {
	for _, id := range args.Borrowed() {
		if value := fmt.Sprint(id.Value); len(value) > 3 {
			words = strings.ReplaceAll(words, value, "<from "+id.Tool+">")
		}
	}
	return words
}

// afterSilence has the server looked over. It reports whether the call deserves another try, as on
// a new process if our own earlier errors may have wedged the old one.
func (b *bench) afterSilence() (again bool) {
	if b.unanswered == nil || b.session() == nil {
		b.close()
		return false
	}
	if b.erred && b.ours() == nil && (b.unanswered.Tries > 0 || !b.servesOthers()) {
		b.anew()
		return true
	}
	if light := b.run.Do(b.session(), b.run.Light()); light.Outcome == journal.TimedOut {
		e := b.event(analysis.ServerAnswers, journal.Aftermath, *b.unanswered, light)
		e.Probe.Sent += "; then " + b.run.Light().Method
		b.keep(e)
		b.anew()
		return false
	}
	// The first call may have had to wait for what the server starts lazily, such as a browser.
	return b.unanswered.Entry == b.opener && !b.opener.Writes() && !b.opener.Given
}

// servesOthers makes a quick call that has worked, if there is one.
func (b *bench) servesOthers() bool {
	e := b.survey.Best(func(e *survey.Entry) bool { return !e.Writes() && b.survey.Gate.Free(e.Name) })
	return e != nil && b.works(e).OK()
}

// event is a step about a tool.
func (b *bench) event(check journal.Check, step journal.Step, r request, answer bare.Answer) journal.Event {
	e := probed(check, step, r.Shown(r.args), answer)
	e.Probe.Tool, e.Text = r.Name, withoutIDs(e.Text, r.args)
	return e
}

func (b *bench) note(check journal.Check, step journal.Step, r request, answer bare.Answer) {
	b.keep(b.event(check, step, r, answer))
}

// keep leaves out what an interruption cut short, which says nothing of the server.
func (b *bench) keep(e journal.Event) {
	if b.ctx.Err() == nil {
		b.noteTool(e)
	}
}

// readers lists the entries that work, change nothing, and cost nobody money however often they are called.
func (b *bench) readers() []*survey.Entry {
	return slices.DeleteFunc(b.survey.Working(), func(e *survey.Entry) bool { return e.Writes() || !b.survey.Gate.Cheap(e.Name) })
}

// inTurn gives each item an equal part of the time that is left, and tells the check of those that got none.
func inTurn[T any](b *bench, check journal.Check, items []T, until time.Time, f func(item T, until time.Time)) {
	began := b.began
	for i, item := range items {
		// The time that it takes to confirm a finding is not charged.
		left := time.Until(until) + b.began.Sub(began)
		if b.ctx.Err() != nil {
			return
		}
		if left <= 0 {
			b.untried(cannot{fmt.Sprintf("there was no time for %d of %s", len(items)-i, text.Count(len(items), "call")), "raise --budget"}, check)
			return
		}
		f(item, time.Now().Add(left/time.Duration(len(items)-i)))
	}
}
