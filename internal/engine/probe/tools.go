package probe

// This file finds the calls that work, and gives each scene the one that suits it.

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/tidwall/gjson"

	"github.com/mcpquake/mcpquake/analysis"
	"github.com/mcpquake/mcpquake/internal/base/leave"
	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/internal/base/toolargs"
	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/internal/engine/bare"
	"github.com/mcpquake/mcpquake/internal/engine/play"
	"github.com/mcpquake/mcpquake/internal/engine/survey"
	"github.com/mcpquake/mcpquake/internal/engine/upstream"
	"github.com/mcpquake/mcpquake/results/journal"
)

// listOthers makes entries of the resources and prompts that the server's greeting declares.
func (a *attempt) listOthers(capabilities gjson.Result) []*survey.Entry {
	list := func(capability, what string) (items []gjson.Result) {
		if capabilities.Get(capability).Exists() && !a.sc.Terms().NoTools() {
			ctx, cancel := context.WithTimeout(a.ctx, a.sc.Timeout)
			defer cancel()
			var listed bare.Answer
			if items, listed = a.session().List(ctx, what); listed.OK() {
				a.player.Listing = max(a.player.Listing, listed.Took)
			}
		}
		return items
	}
	return survey.Others(list("resources", "resources"), list("resources", "resources/templates"), list("prompts", "prompts"))
}

// findCalls finds a call that works for all that has leave, times each, and settles on the one that the load gets.
func (p *prober) findCalls(ctx context.Context, others []*survey.Entry) error {
	if err := p.findNamed(); err != nil {
		return err
	}
	p.survey = survey.New(survey.Options{Entries: append(survey.Tools(p.player.Tools), others...), Terms: p.sc.Terms(), Eyes: p.server.Eyes(),
		Given: p.sc.GivenArgs(), Folder: p.folder})
	p.player.Pass, p.leaking, p.unserved = p.pass, map[string]bool{}, map[*survey.Entry]journal.Event{}
	b := p.bench(ctx)
	defer b.close()
	// Some tool must have had its turn, however long the server took to start.
	until := time.Now().Add(max(time.Until(p.until(0.4)), time.Second))
	p.survey.Run(ctx, func(e *survey.Entry) bool { return !destroys(e) || p.named(e) }, func() bool { return time.Now().After(until) })
	b.profile(p.until(0.1))
	p.settle(b)
	return nil
}

func destroys(e *survey.Entry) bool { return !e.ReadOnly && leave.Destroys(e.Tool) }

func (p *prober) named(e *survey.Entry) bool { return slices.Contains(p.survey.Terms.Named, e.Name) }

// findNamed refuses a mix with a tool that the server lacks.
func (p *prober) findNamed() error {
	for _, op := range p.sc.Mix {
		if op.Tool == "" || p.player.Tool(op.Tool).Exists() {
			continue
		}
		var tools []mcp.Tool
		for _, listed := range p.player.Tools {
			tools = append(tools, mcp.Tool{Name: listed.Get("name").Str})
		}
		return scenario.Usagef("%s has no tool %q. %s", p.server.Title, op.Tool, upstream.ListTools(tools))
	}
	return nil
}

// pass takes a call through the gate. Only what the user wrote in a mix names no tool.
func (p *prober) pass(ctx context.Context, tool string, send func() bare.Answer) (answer bare.Answer) {
	if tool == "" {
		return send()
	}
	passage, refusal := p.survey.Gate.Pass(ctx, tool, func() leave.Outcome {
		answer = send()
		return outcomeOf(answer)
	})
	if refusal != nil {
		return bare.Answer{Outcome: journal.Missed, Text: text.Line(tool, 60) + ": " + refusal.Error()}
	}
	answer.Replayed, answer.Outside = passage.Replayed, passage.Outside || passage.Refused || passage.Hindered
	return answer
}

func outcomeOf(answer bare.Answer) leave.Outcome {
	errored := answer.Outcome == journal.Errored || answer.Outcome == journal.Rejected
	words := answer.Text
	switch {
	case answer.Outcome == journal.TimedOut:
		words = "nothing in " + text.Duration(answer.Took)
	case answer.Outcome == journal.Rejected:
		words = fmt.Sprintf("HTTP %d %s", answer.Status, words)
	case answer.Outcome == journal.InputRequired:
		errored, words = true, "it asks the user for input"
	case !answer.OK():
		words = cmp.Or(words, string(answer.Outcome))
	}
	return leave.Outcome{OK: answer.OK(), Errored: errored, Text: words}
}

// settle chooses the call that most scenes and the load make, which is the user's first if there is one.
func (p *prober) settle(b *bench) {
	for i, op := range p.sc.Mix {
		e := p.survey.Entry(op.Tool)
		if i == 0 {
			p.Call = op
		}
		switch {
		case e != nil && e.Works && i == 0:
			p.Usual = e.Took
		// What the user asked for is judged by its errors, as what we made up is not.
		case e != nil && !e.Works && !e.Silent, e == nil && i == 0:
			for range 2 {
				if answer := b.history().Play(stepOf(op)); answer.OK() && i == 0 {
					p.Usual = answer.Took
				}
			}
		}
	}
	if len(p.sc.Mix) == 0 {
		p.choose()
	}
}

// choose takes the lightest call that may be made often.
func (p *prober) choose() {
	gate := p.survey.Gate
	e := p.survey.Best(func(e *survey.Entry) bool { return gate.Free(e.Name) && !destroys(e) && !p.leaking[e.Name] })
	if e == nil && p.Usual > 0 {
		p.Unloaded = !p.sc.LoadAsked
		return
	}
	if e == nil && p.sc.LoadAsked && len(p.sc.Journeys) == 0 {
		if e = p.survey.Best(func(e *survey.Entry) bool { return !destroys(e) }); e != nil {
			gate.Lift(e.Name)
		}
	}
	if e == nil {
		p.Record(untried(p.whyNoCall(), analysis.ServerAnswers))
		return
	}
	p.Call, p.Usual = e.Operation(p.marked(e)), e.Took
	// Leave to call is no request for thousands of writes, and the load's own process has other ids and no such folder.
	p.Unloaded = !p.sc.LoadAsked && (e.Writes() || e.Took > tooSlow || len(e.Args.Borrowed()) > 0 || e.Args.Temporary())
	p.Calling = e.Shown(p.marked(e))
}

// marked has each call's marker in the arguments, if the tool repeats it. That is how crossed replies show.
func (p *prober) marked(e *survey.Entry) toolargs.Args {
	if args, ok := e.Args.Marked(); ok && e.Repeats {
		return args
	}
	return e.Args
}

func (p *prober) whyNoCall() error {
	if p.sc.Terms().NoTools() {
		return cannot{why: "--tools none was given"}
	}
	for _, e := range p.survey.Working() {
		if e.IsTool() && !p.survey.Gate.Free(e.Name) && len(p.sc.Mix) == 0 {
			return cannot{"the tools that work may reach other machines, so they get few calls", "name one with --tool"}
		}
	}
	return errNoCall
}

// stepOf is a call of the operation.
func stepOf(op scenario.Operation) play.Step {
	if op.Tool != "" {
		return play.Step{Do: journal.DoCall, Tool: op.Tool, Args: op.Args}
	}
	method, params := op.Request()
	return play.Step{Do: journal.DoCall, Method: method, Args: json.RawMessage(params)}
}

// sort is what a scene needs of a call.
type sort int

const (
	quick sort = iota
	// slow lasts long enough to do something in the middle of, and marked is best if it repeats its {{id}}.
	slow
	marked
)

// tooSlow is the longest call that a scene makes unasked, since it makes several.
const tooSlow = 3 * time.Second

// pick is the one place that gives scenes their calls. Its error says why there is none of that sort.
func (p *prober) pick(wanted sort) (play.Step, error) {
	timed := func(op scenario.Operation, usual time.Duration) play.Step {
		call := stepOf(op)
		call.Usual = play.Duration(max(usual-p.player.Lag, 0).Round(time.Millisecond))
		return call
	}
	call := timed(p.Call, p.Usual)
	switch {
	case wanted == slow && len(p.sc.Mix) > 0 && time.Duration(call.Usual) >= journal.SlowCall:
		return call, nil
	case wanted == slow && p.slow != nil:
		return timed(p.slow.Operation(p.marked(p.slow)), p.slow.Took), nil
	case p.Usual == 0:
		return call, p.whyNoCall()
	case wanted == slow:
		return call, errNoSlowCall
	}
	return call, nil
}

// chooseSlow finds the slowest tool that may be called often. The user's own come first, and then those that work on any session.
func (p *prober) chooseSlow() {
	fit := slices.DeleteFunc(p.survey.Working(), func(e *survey.Entry) bool {
		unasked := e.Writes() || e.Took > tooSlow
		return !e.IsTool() || !p.survey.Gate.Free(e.Name) || e.Took-p.player.Lag < journal.SlowCall || unasked && !p.named(e)
	})
	rank := func(e *survey.Entry) time.Duration {
		switch {
		case p.named(e):
			return e.Took + 2*time.Hour
		case len(e.Args.Borrowed()) == 0:
			return e.Took + time.Hour
		}
		return e.Took
	}
	if len(fit) > 0 {
		p.slow = slices.MaxFunc(fit, func(a, b *survey.Entry) int { return cmp.Compare(rank(a), rank(b)) })
	}
}

// A callable is a call that works and may be repeated freely.
type callable struct {
	play.Step
	// harmless is true if it changes nothing and stays on this machine.
	harmless bool
}

// callables leaves out the tools that may destroy data, and those that take seconds, unless the user named them.
func (p *prober) callables() (all []callable) {
	for _, e := range p.survey.Working() {
		if !e.IsTool() || !p.survey.Gate.Free(e.Name) || (destroys(e) || e.Took > tooSlow) && !p.named(e) {
			continue
		}
		call := stepOf(e.Operation(p.marked(e)))
		call.Usual = play.Duration(max(e.Took-p.player.Lag, 0).Round(time.Millisecond))
		all = append(all, callable{call, !e.Writes() && p.local(e)})
	}
	return all
}

// destroy calls the tools that may destroy data, once nothing else needs that.
func (p *prober) destroy(ctx context.Context) {
	b, until := p.bench(ctx), time.Now().Add(max(time.Until(p.until(0.1)), time.Second))
	defer b.close()
	p.survey.Run(ctx, destroys, func() bool { return time.Now().After(until) })
	for _, e := range p.survey.Working() {
		if destroys(e) && !p.named(e) {
			b.noteProfile(e, 0)
		}
	}
}

// account records what became of each entry, and says what that means for the audit.
func (p *prober) account() {
	tools, tried, others, read := 0, 0, 0, 0
	for _, e := range p.survey.Entries {
		method, _ := e.Operation(e.Args).Request()
		surveyed := journal.Event{Kind: journal.Surveyed, Method: method, Text: p.survey.Untried(e), Probe: &journal.Probe{Tool: e.Name}}
		if e.Works {
			surveyed.N = p.survey.Gate.Successes(e.Name)
		}
		p.noteTool(surveyed)
		if failure, failed := p.unserved[e]; failed && !e.Works && !p.survey.Gate.Reaches(e.Name) {
			p.noteTool(failure)
		}
		worked := int(min(surveyed.N, 1))
		if e.IsTool() {
			tools, tried = tools+1, tried+worked
		} else {
			others, read = others+1, read+worked
		}
		if refusal := p.survey.Gate.Refuse(e.Name); refusal != nil && refusal.Kind == leave.Exhausted {
			p.Obstacle, p.Unloaded = text.Line(p.Scrub(refusal.Why), 300), true
		}
	}
	if tools > 0 && tried == 0 && p.Usual == 0 && !p.sc.Terms().NoTools() && len(p.sc.Only) == 0 && len(p.sc.Journeys) == 0 {
		p.Obstacle = p.Scrub(p.survey.Obstacle())
	} else if flag := p.survey.ToolsFlag(); flag != "" {
		p.Notes = append(p.Notes, "Some tools look like reads, but are not marked read-only. To allow them, add "+flag)
	}
	if p.wants(analysis.RepliesFit, analysis.StaysResponsive, analysis.RecoversFromErrors, analysis.CallsAreFreed, analysis.WritesSurvive) {
		p.Obstacle = cmp.Or(p.Obstacle, p.survey.Shortfall())
	}
	if others > 0 {
		p.Notes = append(p.Notes, fmt.Sprintf("%d of %d resources and prompts that were tried worked, and were checked as the tools are.", read, others))
	}
	if e := p.survey.Entry(p.Call.Tool); e != nil && e.Works && !p.survey.Gate.Free(e.Name) {
		p.Unloaded = p.Unloaded || len(p.sc.Mix) == 0
	}
	p.Tools = analysis.ToolRows(p.toolEvents)
}

// noteTool records an event about a tool, and keeps it for the tool's row.
func (p *prober) noteTool(e journal.Event) {
	e.Text, e.Probe.Sent = p.Scrub(e.Text), text.Line(p.Scrub(e.Probe.Sent), 400)
	p.toolEvents = append(p.toolEvents, e)
	p.Record(e)
}
