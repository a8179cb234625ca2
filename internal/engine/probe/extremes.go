package probe

// This file finds how large a call's arguments and reply may get, and which call can be made to wait.

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/mcpquake/mcpquake/analysis"
	"github.com/mcpquake/mcpquake/internal/base/content"
	"github.com/mcpquake/mcpquake/internal/base/toolargs"
	"github.com/mcpquake/mcpquake/internal/base/toolschema"
	"github.com/mcpquake/mcpquake/internal/engine/play"
	"github.com/mcpquake/mcpquake/results/journal"
	"github.com/mcpquake/mcpquake/targets"
)

const (
	// A number is raised no further than highest, nor than would give a reply of hugeReply, take slowReply, or cost the server mostMemory.
	highest, hugeReply, mostMemory = 1e7, 48 << 20, 1 << 30
	slowReply                      = 2 * time.Second
	// held is a little over the minute at which many defaults cut a connection.
	held = 62 * time.Second
)

// fills are a little over the sizes of a pipe, and of common limits on a line or a body.
var fills = []int{70_000, 1_100_000, 4_300_000}

// argument is one of a harmless tool's, with the others as they are known to work.
type argument struct {
	callable
	name   string
	schema *jsonschema.Schema
	others map[string]any
}

// with is the call with another value, if the tool's schema allows that.
func (a argument) with(value any) (play.Step, bool) {
	args := maps.Clone(a.others)
	args[a.name] = value
	call := a.Step
	call.Args = content.Encode(args)
	return call, a.schema.Validate(content.Decode(call.Args)) == nil
}

// arguments are those that may be made large.
func (p *prober) arguments() (numbers, texts []argument) {
	p.untried(cmp.Or[error](p.ours(), cannot{why: "no read-only tool repeated a long text"}), analysis.TextStaysWhole)
	if p.ours() != nil || !p.wants(analysis.ServerStaysUp, analysis.ServerAnswers, analysis.LongCallSurvives, analysis.TextStaysWhole) {
		return nil, nil
	}
	for _, call := range p.calls {
		schema, err := toolschema.Compile([]byte(p.player.Tool(call.Tool).Get("inputSchema").Raw))
		others, isObject := content.Decode(call.Args).(map[string]any)
		if err != nil || !isObject || !call.harmless || p.survey.Entry(call.Tool).Writes() {
			continue
		}
		properties := toolargs.Properties(schema)
		for _, name := range slices.Sorted(maps.Keys(properties)) {
			a := argument{call, name, schema, others}
			_, isText := others[name].(string)
			_, takesText := a.with("some text")
			if isText && !toolargs.IsPath(name, properties[name].Description, properties[name]) {
				texts = append(texts, a)
			} else if !takesText {
				numbers = append(numbers, a)
			}
		}
	}
	return numbers, texts
}

// goToExtremes tries each argument in a history of its own, for about that long.
func (p *prober) goToExtremes(ctx context.Context, all []argument, length time.Duration, f func(*play.Run, argument)) {
	// However slow the machine, the quickest few get their turn.
	const atLeast = 2
	defer p.credit()
	began, shrinking := time.Now(), p.explorer.Shrinking
	p.explorer.Aims = general
	slices.SortStableFunc(all, func(a, b argument) int { return cmp.Compare(a.Usual, b.Usual) })
	for i, a := range all {
		if ctx.Err() != nil || i >= atLeast && time.Since(began)-(p.explorer.Shrinking-shrinking) > length {
			return
		}
		if i == 0 {
			p.Began("large calls")
		}
		run := p.player.Begin(ctx, p.revision)
		if run.Play(open).OK() {
			f(run, a)
		}
		p.explorer.End(ctx, run)
	}
}

// lengthen keeps for the generated histories the shortest of the long texts, which is enough to cross a chunk's edge.
func (p *prober) lengthen(run *play.Run, a argument) {
	for i, fill := range fills {
		_, allowed := a.with(play.Filling(fill))
		call, _ := a.with("{{id}} {{fill}}")
		call.Manner, call.Fill = journal.Large, fill
		if !allowed {
			return
		}
		answer := run.Play(call)
		if !answer.OK() || answer.Took > slowReply/8 {
			return
		}
		if i == 0 {
			call.Usual = play.Duration(max(answer.Took.Round(time.Millisecond), time.Millisecond))
			p.extremes = append(p.extremes, call)
		}
	}
}

// rung is what one value of a number cost.
type rung struct {
	value, bytes, memory float64
	took, cpu            time.Duration
}

// raise makes a number larger, step by step, until the reply is slow or huge.
func (p *prober) raise(run *play.Run, a argument) {
	given, _ := a.others[a.name].(json.Number)
	last := rung{took: time.Duration(a.Usual)}
	last.value, _ = given.Float64() // one that was not given counts as 0
	process, factor := run.Process(), 10.0
	if last.took > slowReply/10 {
		factor = 2
	}
	for next := math.Ceil(max(last.value, 1) * factor); next <= highest; next = math.Ceil(last.value * factor) {
		call, allowed := a.with(next)
		before, err := targets.Measure(process.PID())
		if !allowed || err != nil {
			return
		}
		call.Manner, call.For = journal.Raised, play.Duration(2*slowReply+time.Duration(2*factor)*last.took)
		answer := run.Play(call)
		after, err := targets.Measure(process.PID())
		if !answer.OK() || err != nil {
			return
		}
		now := rung{next, float64(len(answer.Result.Raw)), float64(after.RSS - before.RSS), answer.Took, after.CPU - before.CPU}
		p.learnFromRung(a, call, last, now)
		// The next value must stay within every limit, if the cost goes on rising in proportion.
		slow := slowReply
		if now.bytes > 1<<20 {
			slow *= 4
		}
		last, factor = now, min(10, hugeReply/now.bytes, mostMemory/max(now.memory, 1), max(slow.Seconds()/now.took.Seconds(), 2))
		if factor < 2 || now.took > slow || now.waited() {
			return
		}
	}
}

// waited is true of a slow reply that the server did no work for.
func (r rung) waited() bool {
	return r.took > 2*journal.SlowCall && r.cpu < r.took/5 && r.bytes < 1<<20
}

// learnFromRung keeps a value that makes a reply large or slow, but not yet a burden, and works out one that makes it wait a minute.
func (p *prober) learnFromRung(a argument, call play.Step, last, now rung) {
	const large = 100_000
	call.Usual, call.For = play.Duration(now.took.Round(time.Millisecond)), 0
	if now.took < time.Second && now.bytes < 20*large && (now.bytes > max(large, 2*last.bytes) && last.bytes > 0 || now.waited() && now.took > 2*last.took) {
		p.extremes = append(p.extremes, call)
	}
	if !now.waited() || now.took < last.took*3/2 || p.long.Do != "" {
		return
	}
	each := (now.took - last.took).Seconds() / (now.value - last.value)
	if long, allowed := a.with(math.Ceil(now.value + (held-now.took).Seconds()/each)); allowed {
		long.Manner, long.Usual = journal.Long, play.Duration(held)
		p.long = long
	}
}
