package contract

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/mcpquake/mcpquake/internal/base/leave"
	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/internal/base/toolargs"
	"github.com/mcpquake/mcpquake/internal/base/toolschema"
	"github.com/mcpquake/mcpquake/internal/base/yamlfile"
	"github.com/mcpquake/mcpquake/results"
)

const argumentsRule = "A tool accepts the arguments that its schema allows, refuses the others, and applies its defaults."

type argumentsCase struct {
	subject
	Accepts []yamlfile.Object `yaml:"accepts"`
	Refuses []yamlfile.Object `yaml:"refuses"`
	Derive  *bool             `yaml:"derive"`
	Skip    []string          `yaml:"skip"`
	// chosen is true if "*" stood for the tool.
	chosen bool
}

func (c argumentsCase) validate() error {
	if c.Tool != everyReadOnly {
		return c.subject.validate()
	}
	if c.Args != nil || c.Accepts != nil || c.Refuses != nil || c.Name != "" {
		return fmt.Errorf("%q stands for many tools; give name, args, accepts and refuses in a case for one", everyReadOnly)
	}
	return nil
}

func argumentTrials(cases []yamlfile.At[argumentsCase], tools catalogue) (trials []trial) {
	hasOwn := func(name string) bool {
		return slices.ContainsFunc(cases, func(c yamlfile.At[argumentsCase]) bool { return c.Value.Tool == name })
	}
	for _, at := range cases {
		c := at.Value
		if c.Tool != everyReadOnly {
			trials = append(trials, c.trial())
			continue
		}
		readOnly := slices.DeleteFunc(tools.names(), func(name string) bool { return !tools[name].described.ReadOnly })
		if len(readOnly) == 0 {
			trials = append(trials, trial{kind: "arguments", label: everyReadOnly, rule: argumentsRule,
				run: func(context.Context, *session) finding { return unclear("not run: no tool is marked read-only") }})
		}
		c.chosen = true
		for _, c.Tool = range slices.DeleteFunc(readOnly, hasOwn) {
			trials = append(trials, c.trial())
		}
	}
	return trials
}

func (c argumentsCase) trial() trial {
	return trial{kind: "arguments", label: c.label(), rule: argumentsRule, tools: []string{c.Tool},
		run: func(ctx context.Context, s *session) finding {
			// The user who names a tool has allowed it any arguments that its schema does.
			tool := s.tools[c.Tool].described
			tool.ReadOnly = true
			return (&examination{argumentsCase: c, session: s, maker: &toolargs.Maker{Tool: tool, Folder: s.folder}}).run(ctx)
		}}
}

// An examination is one arguments case under way.
type examination struct {
	argumentsCase
	session *session
	maker   *toolargs.Maker
	// held is why the gate has stopped its calls.
	held    *leave.Refusal
	working []byte // arguments that have been seen to succeed

	accepted, refused, defaults int
	wrong, doubts               []finding
}

func (e *examination) run(ctx context.Context) finding {
	if e.Derive == nil || *e.Derive {
		e.derived(ctx)
	} else if e.Args != nil {
		if e.expect(ctx, probe{change: "the args in the file", args: decode(e.Args), valid: true}); e.accepted > 0 {
			e.working = e.Args
		}
	}
	for i, args := range e.Accepts {
		e.expect(ctx, probe{change: fmt.Sprintf("entry %d of accepts", i+1), args: decode(args), valid: true})
	}
	for i, args := range e.Refuses {
		e.expect(ctx, probe{change: fmt.Sprintf("entry %d of refuses", i+1), args: decode(args)})
	}
	switch {
	case len(e.wrong) > 0:
		return gather(e.wrong)
	case e.held != nil:
		return found(results.Skipped, "%s; name it in a case of its own for more", e.held.Why)
	case len(e.doubts) > 0:
		return gather(e.doubts)
	case e.accepted+e.refused == 0:
		return found(results.Skipped, "there are no arguments to try")
	}
	f := passed("%d valid accepted, %d invalid refused", e.accepted, e.refused)
	if e.defaults > 0 {
		f.summary += ", " + text.Count(e.defaults, "default") + " applied"
	}
	return f
}

func gather(all []finding) finding {
	first := all[0]
	for _, other := range all[1:] {
		first = first.because(other.evidence...)
	}
	if len(all) > 1 {
		first.summary += fmt.Sprintf(" (and %d more)", len(all)-1)
	}
	return first
}

func (e *examination) note(f finding) {
	switch {
	case e.held != nil:
	case f.verdict == results.Fail:
		e.wrong = append(e.wrong, f)
	default:
		e.doubts = append(e.doubts, f)
	}
}

// send takes the calls of a tool that the user did not name through the gate.
func (e *examination) send(ctx context.Context, args any) (r reply) {
	send := func() leave.Outcome {
		r = e.session.call(ctx, e.Tool, call{Args: encode(args)}.args(newID()))
		return leave.Outcome{OK: r.outcome == accepted}
	}
	if !e.chosen {
		send()
		return r
	}
	_, e.held = e.session.gate.Pass(ctx, e.Tool, send)
	return r
}

func (e *examination) derived(ctx context.Context) {
	schema, err := toolschema.Compile(e.session.tools[e.Tool].Input)
	if _, invalid := errors.AsType[*jsonschema.SchemaValidationError](err); invalid {
		e.note(failed("its inputSchema is not valid JSON Schema").because(err.Error()))
		return
	} else if err != nil {
		e.note(unclear("its inputSchema cannot be read: %v", err))
		return
	}
	if len(toolargs.Properties(schema)) == 0 && e.Args == nil {
		return
	}
	working, ok := e.findWorking(ctx, schema)
	if !ok {
		return
	}
	e.working = encode(working)
	probes := derive(e.maker, schema, working, e.Skip)
	if len(probes) > maxProbes {
		e.note(unclear("its schema gives over %s calls; leave some arguments out with skip", text.Number(maxProbes)))
		return
	}
	for _, p := range probes {
		if !e.expect(ctx, p) {
			return
		}
	}
}

// findWorking finds the call that the probes vary: the file's, or else the
// required arguments alone, or else all of them.
func (e *examination) findWorking(ctx context.Context, schema *jsonschema.Schema) (args any, ok bool) {
	if e.Args != nil {
		args = decode(e.Args)
		if err := schema.Validate(decode(e.args(newID()))); err != nil {
			e.note(unclear("the args in the file do not fit the tool's schema").because(err.Error()))
			return nil, false
		}
		e.expect(ctx, probe{change: "the args in the file", args: args, valid: true})
		return args, e.accepted > 0
	}
	least, err := toolargs.NewSearch(e.maker).Least()
	required, _ := decode(least.JSON()).(map[string]any)
	if err != nil {
		e.note(unclear("%v; give args", err))
		return nil, false
	}
	first := e.send(ctx, required)
	if first.outcome == accepted {
		e.accepted++
		return required, true
	}
	if first.outcome == refused {
		if all := e.withOptional(schema, required); len(all) > len(required) && e.send(ctx, all).outcome == accepted {
			e.accepted++
			e.note(failed("refused its required arguments alone, but not with the optional ones").because(first.String()))
			return all, true
		}
		if quoted := quoteContainers(required); quoted != nil {
			if r := e.send(ctx, quoted); r.outcome == accepted {
				e.note(failed("takes an array or object only as a string").because(first.String(), r.String()))
				return nil, false
			}
		}
	}
	e.note(unclear("the arguments made up from its schema did not work; give args that do").because(first.String()))
	return nil, false
}

func (e *examination) withOptional(schema *jsonschema.Schema, required map[string]any) map[string]any {
	all := maps.Clone(required)
	for name, of := range toolargs.Properties(schema) {
		if made, ok := e.maker.Sample(name, of); ok && all[name] == nil && !slices.Contains(e.Skip, name) {
			all[name] = made.Value
		}
	}
	if schema.Validate(all) != nil {
		return nil
	}
	return all
}

// quoteContainers gives args with each array and object as JSON in a string, or
// nil if it has none.
func quoteContainers(args map[string]any) map[string]any {
	quoted := maps.Clone(args)
	for name, value := range args {
		if emptyLike(value) != nil {
			quoted[name] = string(encode(value))
		}
	}
	if bytes.Equal(encode(quoted), encode(args)) {
		return nil
	}
	return quoted
}

// expect sends a probe and judges the reply. It reports whether to go on.
func (e *examination) expect(ctx context.Context, p probe) bool {
	r := e.send(ctx, p.args)
	if r.outcome != accepted && !e.stillWorks(ctx) {
		return false
	}
	switch {
	case r.outcome == crashed:
		e.note(failed("HTTP 500 for a call: %s", p.change).because(r.String()))
	case r.outcome == unanswered && !p.valid && e.working != nil && e.send(ctx, p.args).outcome == unanswered:
		// Twice, with a call that works in between, is no accident.
		e.note(failed("crashes or hangs on an invalid call: %s", p.change).because(r.String()).late())
		return false
	case !r.answered():
		e.note(unclear("no answer to a call: %s", p.change).because(r.String()))
		return false
	case r.outcome == accepted && p.valid:
		e.accepted++
		if p.omitted != nil {
			e.compareDefault(ctx, p, r)
		}
	case r.outcome == accepted:
		e.note(failed("accepted an invalid call: %s", p.change).because(r.String()))
	case !p.valid:
		e.refused++
	case !p.guessed:
		e.note(failed("refused a valid call: %s", p.change).because(r.String()))
	default:
		e.judgeGuess(ctx, p, r)
	}
	return true
}

// stillWorks repeats the working call. A refusal says something about its
// arguments only while the tool is not refusing everything, as under a rate limit.
func (e *examination) stillWorks(ctx context.Context) bool {
	if e.working == nil {
		return true
	}
	r := e.send(ctx, decode(e.working))
	if r.outcome != accepted {
		e.note(unclear("a call that worked has stopped working; if the tool refuses repeats, put %s in its args", idMark).because(r.String()))
	}
	return r.outcome == accepted
}

// judgeGuess decides on the refusal of a made-up value. An array or object is
// tried again empty, which leaves nothing to object to but its type.
func (e *examination) judgeGuess(ctx context.Context, p probe, r reply) {
	if p.emptied != nil {
		if empty := e.send(ctx, p.emptied); empty.outcome == refused {
			e.note(failed("refused a valid call, filled and empty: %s", p.change).because(r.String(), empty.String()))
			return
		}
	}
	e.note(unclear("refused a made-up value: %s; put a real one in args, or list it under skip", p.change).because(r.String()))
}

// compareDefault checks that leaving an argument out is the same as giving its
// default. It cannot tell if replies vary anyway, or repeat their arguments.
func (e *examination) compareDefault(ctx context.Context, p probe, given reply) {
	omitted := e.send(ctx, p.omitted)
	if omitted.outcome != accepted || strings.Contains(given.whole, p.property) && !strings.Contains(omitted.whole, p.property) {
		return
	}
	if omitted.whole == given.whole {
		e.defaults++
		return
	}
	// The order is irregular, so that no clock or toggle can keep in step with it.
	for _, turn := range "oggogoogoggo" {
		args, before := p.args, given
		if turn == 'o' {
			args, before = p.omitted, omitted
		}
		if e.send(ctx, args).whole != before.whole {
			return
		}
	}
	e.note(failed("leaving out %s is not the same as giving its default", p.property).because(omitted.String(), given.String()))
}
