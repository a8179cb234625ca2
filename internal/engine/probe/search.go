package probe

// This file says what generated histories may do to the server.

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/mcpquake/mcpquake/analysis"
	"github.com/mcpquake/mcpquake/internal/base/content"
	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/internal/base/toolargs"
	"github.com/mcpquake/mcpquake/internal/engine/bare"
	"github.com/mcpquake/mcpquake/internal/engine/explore"
	"github.com/mcpquake/mcpquake/internal/engine/play"
	"github.com/mcpquake/mcpquake/internal/engine/survey"
	"github.com/mcpquake/mcpquake/internal/mcpwire"
	"github.com/mcpquake/mcpquake/results/journal"
)

// searched are the checks that a search is needed for. It gives evidence to the others too.
var searched = checks(analysis.ServerStaysUp, analysis.ServerAnswers, analysis.RepliesStayApart, analysis.SameBesideOthers,
	analysis.IdleIsQuiet, analysis.CleanStderr, analysis.ResourcesComeBack)

// usualBudget is that of an audit that was not asked to go deeper.
const usualBudget = 90 * time.Second

// prepare finds the calls that histories can be made of. It leaves the long texts for later, since no hold needs them.
func (p *prober) prepare(ctx context.Context) (lengthen func()) {
	if !p.wants(searched...) && !p.wants(analysis.LongCallSurvives, analysis.TextStaysWhole) && !p.NoScenes || ctx.Err() != nil {
		return func() {}
	}
	p.player.Newcomer = p.player.Newcomer || p.NoScenes && !p.server.Stdio()
	// An id that an earlier process gave out may mean nothing to the next.
	if p.ours() == nil && slices.ContainsFunc(p.survey.Working(), func(e *survey.Entry) bool { return len(e.Args.Borrowed()) > 0 }) {
		p.player.Fresh()
	}
	p.explorer.Aims = append(checks(analysis.TextStaysWhole), general...)
	p.awaitAftermath(ctx)
	run := p.player.Begin(ctx, p.revision)
	if run.Play(open).OK() {
		p.rehearse(run)
	}
	p.explorer.End(ctx, run)
	numbers, texts := p.arguments()
	p.goToExtremes(ctx, numbers, p.sc.Budget/15, p.raise)
	return func() { p.goToExtremes(ctx, texts, p.sc.Budget/15, p.lengthen) }
}

// awaitAftermath calls each tool and then waits, so that a crash from a timer is put down to the tool that set it.
func (p *prober) awaitAftermath(ctx context.Context) {
	const most = 40
	var calls steps
	for _, call := range p.callables() {
		if call.harmless && time.Duration(call.Usual) < journal.SlowCall && len(calls) < most {
			calls = append(calls, call.Step)
		}
	}
	if len(calls) > 0 && p.ours() == nil && p.wants(analysis.ServerStaysUp) {
		_, _ = p.explorer.Play(ctx, p.history(append(calls, play.Idle(min(2*time.Second, p.sc.Budget/15)))...)) // what is left out shows nothing
	}
}

var index = text.Pattern(`\d+`)

// withVariants follows each call that asks for a record with one that asks for another from the same list.
func (p *prober) withVariants(calls []callable) (all []callable) {
	for _, call := range calls {
		all = append(all, call)
		borrowed := p.survey.Entry(call.Tool).Args.Borrowed()
		if len(borrowed) != 1 || !call.harmless || p.survey.Entry(borrowed[0].Tool) == nil {
			continue
		}
		used, source := borrowed[0], p.survey.Entry(borrowed[0].Tool)
		for _, id := range toolargs.IDsIn(source.Tool, source.Args, source.Content(source.First)) {
			old := content.Canonical(used.Value)
			if id.Path != "" && index().ReplaceAllString(id.Path, "") == index().ReplaceAllString(used.Path, "") && content.Canonical(id.Value) != old {
				call.Args = content.Encode(replaced(content.Decode(call.Args), old, id.Value))
				all, p.otherIDs = append(all, call), append(p.otherIDs, id)
				break
			}
		}
	}
	return all
}

// rehearse finds the calls that work again and again on a new process, and marks those whose answer is steady.
func (p *prober) rehearse(run *play.Run) {
	const times, largest, atLeast = 3, 1 << 20, 4
	quickestFirst := slices.SortedStableFunc(slices.Values(p.withVariants(p.callables())), func(a, b callable) int { return cmp.Compare(a.Usual, b.Usual) })
	until := time.Now().Add(max(p.sc.Budget/15, time.Second))
	for _, call := range quickestFirst {
		// Leave to write is no request for thousands of writes.
		if e := p.survey.Entry(call.Tool); e.Writes() && !p.named(e) || time.Now().After(until) && len(p.calls) >= atLeast {
			continue
		}
		var replies []string
		run.Mention(call.Tool, "tools/call "+text.Line(call.Tool, 60))
		for range times {
			answer, marker := run.CallMarked(run.Session(play.First), call.Step)
			if !answer.OK() || len(answer.Result.Raw) > largest {
				replies = nil
				break
			}
			replies = append(replies, strings.ReplaceAll(answer.Result.Raw, marker, ""))
			if answer.Took > time.Second/2 || answer.Replayed {
				break
			}
		}
		if len(replies) == times && len(slices.Compact(replies)) == 1 {
			call.Manner = journal.Steady
		}
		if replies != nil {
			p.calls = append(p.calls, call)
		}
	}
	// What the user wrote in a mix may be no tool.
	if call, err := p.pick(quick); err == nil && len(p.calls) == 0 && len(p.sc.Mix) > 0 {
		p.calls = []callable{{Step: call}}
	}
}

// compare has two users make the quickest steady calls at once.
func compare(p *prober) (all steps, err error) {
	const most = 6
	other := play.First
	if p.player.Newcomer {
		other = "b"
		all = steps{open.At(other).By(1 % p.Set.Users())}
	}
	compared := 0
	for _, call := range p.calls {
		if call.Manner == journal.Steady && compared < most {
			compared++
			// The last call of a tool has other arguments, if any are known.
			twin := call
			for _, later := range p.calls {
				if later.Tool == call.Tool && later.Manner == journal.Steady {
					twin = later
				}
			}
			all = append(all, explore.Comparison(call.Step, twin.At(other), fmt.Sprint("x", compared))...)
		}
	}
	if compared == 0 {
		return nil, cannot{"no call gives the same answer each time", "name a --tool that does"}
	}
	return all, nil
}

// gentle is true of a server that is neither ours nor offered for load.
func (p *prober) gentle() bool { return !p.server.Spec.Owned() && !p.sc.LoadAsked }

func (p *prober) repertoire() explore.Repertoire {
	r := explore.Repertoire{Revisions: p.revisions(), Stdio: p.server.Stdio(), Streamable: p.overHTTP() == nil, Stateful: p.stateful,
		Several: p.player.Newcomer, Strangers: p.twoUsers() == nil, Users: p.Set.Users(), Ours: p.ours() == nil, Gentle: p.gentle(),
		Extremes: p.extremes, Patience: p.sc.Timeout / 4, Startup: p.startup}
	for _, call := range p.calls {
		r.Calls = append(r.Calls, call.Step)
	}
	ask := func(capability, method string, params bare.Object) steps {
		if declared := p.capabilities.Get(capability).Type; declared == gjson.Null || declared == gjson.False {
			return nil
		}
		return steps{{Do: journal.DoRequest, Method: method, Args: content.Encode(params)}}
	}
	r.Requests = slices.Concat(ask("resources", "resources/list", bare.Object{}), ask("prompts", "prompts/list", bare.Object{}))
	if uri := p.someResource(); uri != "" {
		r.Requests = slices.Concat(r.Requests, ask("resources.subscribe", "resources/unsubscribe", bare.Object{"uri": uri}),
			ask("resources.subscribe", "resources/subscribe", bare.Object{"uri": uri}))
	}
	if !r.Gentle {
		r.Requests = append(r.Requests, ask("logging", "logging/setLevel", bare.Object{"level": "debug"})...)
		r.Mistakes = ask("tools", "tools/list", bare.Object{"cursor": "no-such-page"})
	}
	// A server that may not be called gets nothing that looks like a call.
	if len(r.Calls) > 0 {
		r.Mistakes = append(r.Mistakes, ask("tools", "tools/call", bare.Object{"name": "mcpquake-no-such-tool", "arguments": bare.Object{}})...)
	}
	if len(r.Calls) > 0 && !r.Gentle {
		r.Mistakes = slices.Concat(r.Mistakes, ask("tools", "tools/call", bare.Object{}),
			ask("resources", "resources/read", bare.Object{"uri": "mcpquake://no-such-resource"}), ask("prompts", "prompts/get", bare.Object{"name": "mcpquake-no-such-prompt"}))
	}
	for i := range r.Mistakes {
		r.Mistakes[i].Manner = journal.Wrong
	}
	return r
}

func (p *prober) someResource() string {
	if len(p.sc.Subscriptions) > 0 {
		return p.sc.Subscriptions[0].Resource
	}
	for _, e := range p.survey.Working() {
		if uri := e.Operation(e.Args).Resource; uri != "" && len(e.Args.Borrowed()) == 0 {
			return uri
		}
	}
	return ""
}

// revisions are those to offer, the newest most often. On stdio each change of revision costs a process.
func (p *prober) revisions() []string {
	offered := slices.Repeat(p.Revisions, 6)
	for _, older := range []string{mcpwire.Structured, mcpwire.Batching} {
		if p.server.Spec.Protocol == "auto" && older < p.Revisions[0] && p.Revisions[0] != bare.Modern && p.player.Newcomer {
			offered = append(offered, older)
		}
	}
	return offered
}

// firstSearch is the time that generated histories get before the measurements of leaks.
func (p *prober) firstSearch() time.Duration {
	const forLeaks = 0.3
	if p.NoScenes {
		return p.sc.Budget / 4
	}
	if len(p.sc.Only) > 0 {
		return min(p.sc.Budget, usualBudget) / 15
	}
	return min(p.sc.Budget/4, max(time.Until(p.untilLeaving(1, forLeaks)), p.sc.Budget/10))
}

// secondSearch is what the budget leaves, but for a history that has just begun. With --only, that is only what was added to it.
func (p *prober) secondSearch() time.Duration {
	left := p.left() - 2*time.Second
	if p.Set.Gateway() != nil {
		left -= p.sc.Budget / underFaults
	}
	if len(p.sc.Only) > 0 || p.NoScenes {
		return min(left, p.sc.Budget-usualBudget)
	}
	return left
}

func (p *prober) search(ctx context.Context, length time.Duration) {
	if !p.wants(searched...) && !p.NoScenes || ctx.Err() != nil || length <= 0 {
		return
	}
	p.Began("histories")
	p.explorer.Search(ctx, p.repertoire(), uint64(p.sc.Seed), length)
	p.credit()
}

func (p *prober) noteReach() {
	if reach := p.explorer.Reach; reach.Histories > 0 {
		p.Notes = append(p.Notes, fmt.Sprintf("Generated histories: %s, with %s. A larger --budget goes deeper.", text.Number(reach.Histories), text.Count(reach.Steps, "step")))
	}
}
