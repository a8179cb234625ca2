package contract

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/mcpquake/mcpquake/internal/base/toolargs"
)

const (
	maxProbes = 2000 // calls that are derived for one tool
	maxDepth  = 4    // of the values that are varied
)

// A probe is a working call with one thing changed. Whether it must be accepted
// is for the validator to say, never for the code that made it.
type probe struct {
	change  string
	args    any
	valid   bool
	guessed bool
	// emptied is args with an empty array or object in place of a guessed one.
	emptied any
	// omitted is args without property, whose default they hold.
	omitted  any
	property string
}

// wrongValues has one of each type. None is a number or a boolean in quotes,
// which many servers convert on purpose.
var wrongValues = []any{"text", json.Number("1"), json.Number("1.5"), true, []any{}, map[string]any{}}

type prober struct {
	maker  *toolargs.Maker
	schema *jsonschema.Schema
	skip   []string
	probes []probe
	seen   map[string]bool
}

// A place is one value inside the arguments.
type place struct {
	path   []string
	schema *jsonschema.Schema
	isPath bool
	// with gives the whole arguments with another value here.
	with func(any) any
}

func (p place) String() string { return strings.ReplaceAll(strings.Join(p.path, "."), ".[]", "[]") }

func derive(maker *toolargs.Maker, schema *jsonschema.Schema, working any, skip []string) []probe {
	p := &prober{maker: maker, schema: schema, skip: skip, seen: map[string]bool{string(encode(working)): true}}
	p.inside(place{schema: schema, with: func(v any) any { return v }}, working, false)
	return p.probes
}

func (p *prober) allows(args any) bool { return p.schema.Validate(args) == nil }

func (p *prober) add(next probe) {
	if key := string(encode(next.args)); !p.seen[key] || next.omitted != nil {
		p.seen[key], next.valid = true, p.allows(next.args)
		p.probes = append(p.probes, next)
	}
}

// inside varies the members or the first item of the value at a place. guessed
// says that the value is not part of the working call, and may not work itself.
func (p *prober) inside(at place, value any, guessed bool) {
	if len(at.path) >= maxDepth || len(p.probes) > maxProbes {
		return
	}
	switch value := value.(type) {
	case map[string]any:
		known := toolargs.Properties(at.schema)
		for _, name := range slices.Sorted(maps.Keys(known)) {
			p.member(at, value, name, known[name], guessed)
		}
	case []any:
		if of := toolargs.Items(at.schema); of != nil && len(value) > 0 {
			first := place{append(slices.Clip(at.path), "[]"), of, at.isPath, func(v any) any {
				return at.with(append([]any{v}, value[1:]...))
			}}
			p.replace(first, guessed)
			p.inside(first, value[0], guessed)
		}
	}
}

func (p *prober) member(parent place, object map[string]any, name string, schema *jsonschema.Schema, guessed bool) {
	at := place{append(slices.Clip(parent.path), name), schema, toolargs.IsPath(name, "", schema), func(v any) any {
		changed := maps.Clone(object)
		changed[name] = v
		return parent.with(changed)
	}}
	if slices.Contains(p.skip, at.String()) {
		return
	}
	rest := maps.Clone(object)
	delete(rest, name)
	without := parent.with(rest)
	value, present := object[name]
	if present {
		p.addUnlessUnsure(probe{change: "without " + at.String(), args: without}, guessed)
	}
	if usual, has := toolargs.Default(schema); has && !guessed && p.allows(at.with(usual)) && p.allows(without) {
		p.add(probe{change: at.String() + " at its default", args: at.with(usual), omitted: without, property: name})
	}
	madeUp := false
	if made, ok := p.maker.Sample(name, schema); ok && !present && p.allows(at.with(made.Value)) {
		added := probe{change: "with " + at.String(), args: at.with(made.Value), guessed: made.Guessed}
		if empty := emptyLike(made.Value); empty != nil && p.allows(at.with(empty)) {
			added.emptied = at.with(empty)
		}
		p.addUnlessUnsure(added, guessed)
		value, madeUp = made.Value, made.Guessed
	}
	p.replace(at, guessed)
	p.inside(at, value, guessed || madeUp)
}

// replace tries null, and each type that the schema refuses, at a place.
func (p *prober) replace(at place, guessed bool) {
	if null := at.with(nil); !at.isPath || p.allows(null) {
		p.addUnlessUnsure(probe{change: "null for " + at.String(), args: null}, guessed)
	}
	// A lenient tool would take any of the others for the name of a file in the user's folder.
	if at.isPath {
		return
	}
	for _, wrong := range wrongValues {
		if args := at.with(wrong); !p.allows(args) {
			p.add(probe{change: string(encode(wrong)) + " for " + at.String(), args: args})
		}
	}
}

// addUnlessUnsure leaves out a valid change inside a guessed value, whose
// refusal would say nothing about the change.
func (p *prober) addUnlessUnsure(next probe, insideGuess bool) {
	if !insideGuess || !p.allows(next.args) {
		p.add(next)
	}
}

func emptyLike(value any) any {
	switch value.(type) {
	case []any:
		return []any{}
	case map[string]any:
		return map[string]any{}
	}
	return nil
}
