// Package toolargs makes arguments for tools: from their schemas and descriptions, from the ids in
// earlier replies, and from the words of a refusal. Every value is one that its schema allows.
package toolargs

import (
	"encoding/json"
	"math/big"
	"regexp/syntax"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/mcpquake/mcpquake/internal/base/content"
	"github.com/mcpquake/mcpquake/internal/base/leave"
	"github.com/mcpquake/mcpquake/internal/base/toolschema"
)

const (
	maxDepth   = 6    // of a value
	maxSize    = 1000 // of a string or a list, whatever the schema asks for
	maxValues  = 5000 // made for one argument, since a schema may refer to itself
	maxChoices = 6    // for one argument
)

// Maker makes the values for one tool.
type Maker struct {
	Tool toolschema.Tool
	// Folder is a temporary one, which holds every path that is made up.
	Folder string
	// Known, if not nil, lends the ids of earlier replies.
	Known *Known

	left int
}

// A Sample is a value that a schema allows.
type Sample struct {
	Value any
	// Guessed means that it holds something that we made up, which a sound tool may refuse: it may name no record, say.
	Guessed bool
}

// Sample gives the likeliest value for the argument of that name. Its objects have only their required members.
func (m *Maker) Sample(name string, s *jsonschema.Schema) (Sample, bool) {
	choices := m.argument(slot{name: name}, s)
	if len(choices) == 0 {
		return Sample{}, false
	}
	return Sample{plain(choices[0]), guessed(choices[0])}, true
}

// A slot is where a value goes.
type slot struct {
	// name and about are those of the nearest member.
	name, about string
	depth       int
	optional    bool
}

func (m *Maker) argument(at slot, schemas ...*jsonschema.Schema) []any {
	m.left = maxValues
	return m.choices(at, schemas...)
}

// choices lists values that fit all the schemas, the likeliest first. They are trees, as args.go describes.
func (m *Maker) choices(at slot, schemas ...*jsonschema.Schema) (fitting []any) {
	m.left--
	if m.left < 0 || at.depth > maxDepth {
		return nil
	}
	if len(schemas) == 0 {
		schemas = []*jsonschema.Schema{anything()}
	}
	seen := map[string]bool{}
	for _, s := range schemas {
		if about := description(s); about != "" {
			at.about = about
		}
		for _, candidate := range m.candidates(at, s) {
			value := plain(candidate)
			key := string(content.Encode(value))
			refuses := func(s *jsonschema.Schema) bool { return s.Validate(value) != nil }
			if len(fitting) < maxChoices && !seen[key] && !slices.ContainsFunc(schemas, refuses) {
				seen[key], fitting = true, append(fitting, candidate)
			}
		}
	}
	return fitting
}

func (m *Maker) candidates(at slot, s *jsonschema.Schema) (all []any) {
	path := m.isPath(at, s)
	// A value that we did not create may name one of the user's records, which a write must leave alone.
	guarded := !m.Tool.ReadOnly && m.namesRecord(at, s)
	switch {
	case m.Tool.ReadOnly:
		all = offered(s, !path)
	case !guarded && !path:
		all = m.harmless(offered(s, !allows(s, "string")))
	}
	for _, shape := range shapes(s) {
		for _, kind := range typesOf(shape) {
			switch {
			case kind == "string" && path:
				all = append(all, m.paths(at)...)
			case kind == "string":
				all = slices.Concat(all, m.borrowed(at, kind), m.texts(at, shape, guarded))
			case (kind == "number" || kind == "integer") && guarded:
				all = append(all, m.borrowed(at, kind)...)
			case kind == "number" || kind == "integer":
				all = slices.Concat(all, m.borrowed(at, kind), numbers(shape))
			case kind == "boolean":
				all = append(all, false, true)
			case kind == "array":
				all = append(all, m.lists(at, shape)...)
			case kind == "object":
				all = append(all, m.objects(at, shape)...)
			}
		}
	}
	if at.depth > 1 && allows(s, "null") {
		all = append(all, nil)
	}
	return all
}

// harmless keeps a write from choices that name a file or a host, and from those that destroy:
// leave to call manage_items is none for its action delete.
func (m *Maker) harmless(values []any) []any {
	return slices.DeleteFunc(values, func(value any) bool {
		word, isText := plain(value).(string)
		return !m.Tool.ReadOnly && isText && (leave.Destroys(toolschema.Tool{Name: word}) || elsewhere().MatchString(word))
	})
}

// offered has the values that the schema itself gives.
func offered(s *jsonschema.Schema, examples bool) (values []any) {
	for _, part := range parts(s) {
		for _, value := range []*any{part.Const, part.Default} {
			if value != nil {
				values = append(values, *value)
			}
		}
		for _, example := range part.Examples {
			if examples && example != nil {
				values = append(values, guess{example})
			}
		}
		if part.Enum != nil {
			values = append(values, part.Enum.Values...)
		}
	}
	return slices.DeleteFunc(values, func(value any) bool { return value == nil })
}

// numbers has 1, and those near the bounds.
func numbers(shape []*jsonschema.Schema) []any {
	values := []any{guess{json.Number("1")}}
	for _, s := range shape {
		for _, bound := range []*big.Rat{s.Minimum, s.ExclusiveMinimum, s.MultipleOf, s.Maximum, s.ExclusiveMaximum} {
			if bound == nil {
				continue
			}
			near, _ := bound.Float64()
			// A limit such as 2^53 says nothing of what the tool expects, and may ask for an endless amount of work.
			if near > 1e9 || near < -1e9 || near > 1 && (bound == s.Maximum || bound == s.ExclusiveMaximum) {
				continue
			}
			for _, step := range []float64{0, 1, -1, 0.5, -0.5, 0.01} {
				values = append(values, guess{json.Number(content.Encode(near + step))})
			}
		}
	}
	return values
}

// texts has only a fresh word, and what no record can be called, if it is guarded.
func (m *Maker) texts(at slot, shape []*jsonschema.Schema, guarded bool) (values []any) {
	least := 1
	for _, s := range shape {
		if s.Format != nil && toolschema.Formatted[s.Format.Name] != "" {
			values = append(values, guess{toolschema.Formatted[s.Format.Name]})
		}
		least = max(least, atLeastOne(s.MinLength))
	}
	if guarded {
		return append(values, freeText{})
	}
	usual := suggested(at, m.Tool.ReadOnly)
	if m.Tool.ReadOnly {
		values = append(append(values, usual...), freeText{})
	} else {
		values = append(append(append(values, conventional(at)...), freeText{}), m.harmless(usual)...)
	}
	// These are for a schema that refuses the others.
	fits := func(value any) bool {
		return !slices.ContainsFunc(shape, func(s *jsonschema.Schema) bool { return s.Validate(plain(value)) != nil })
	}
	if slices.ContainsFunc(values, fits) {
		return values
	}
	values = append(values, guess{strings.Repeat("a", least)}, guess{strings.Repeat("1", least)})
	for _, s := range shape {
		if s.Pattern != nil {
			values = append(values, guess{matchingAtLeast(s.Pattern.String(), least)})
		}
	}
	return values
}

func matchingAtLeast(source string, length int) string {
	pattern, err := syntax.Parse(source, syntax.Perl)
	if err != nil {
		return ""
	}
	for repeats := 1; ; repeats *= 2 {
		if sample := matching(pattern, repeats); len(sample) >= length || repeats > 100 {
			return sample
		}
	}
}

// matching makes a text that the pattern matches, taking an open repeat that many times.
func matching(pattern *syntax.Regexp, repeats int) string {
	switch pattern.Op {
	case syntax.OpLiteral:
		return string(pattern.Rune)
	case syntax.OpAnyChar, syntax.OpAnyCharNotNL:
		return "a"
	case syntax.OpCharClass:
		// A 1 makes a valid day, month or id, where a 0 seldom does.
		for _, r := range append([]rune("1aA"), pattern.Rune...) {
			for span := range slices.Chunk(pattern.Rune, 2) {
				if span[0] <= r && r <= span[1] {
					return string(r)
				}
			}
		}
	case syntax.OpCapture, syntax.OpAlternate:
		return matching(pattern.Sub[0], repeats)
	case syntax.OpStar, syntax.OpPlus:
		return strings.Repeat(matching(pattern.Sub[0], 1), repeats)
	case syntax.OpRepeat:
		if pattern.Max >= 0 {
			repeats = min(repeats, pattern.Max)
		}
		return strings.Repeat(matching(pattern.Sub[0], 1), max(repeats, pattern.Min))
	case syntax.OpConcat:
		var all strings.Builder
		for _, part := range pattern.Sub {
			all.WriteString(matching(part, repeats))
		}
		return all.String()
	}
	return ""
}

func (m *Maker) lists(at slot, shape []*jsonschema.Schema) (values []any) {
	at.depth++
	length, item := 1, []*jsonschema.Schema(nil)
	for _, s := range shape {
		length = max(length, atLeastOne(s.MinItems))
		if of := Items(s); of != nil && !slices.Contains(item, of) {
			item = append(item, of)
		}
		var fixed []any
		for _, of := range tuple(s) {
			if choices := m.choices(at, of); len(choices) > 0 {
				fixed = append(fixed, choices[0])
			}
		}
		if fixed != nil {
			values = append(values, fixed)
		}
	}
	// Lists within lists multiply, so only the outermost may be long.
	if at.depth > 2 {
		length = min(length, 4)
	}
	choices := m.choices(at, item...)
	for _, choice := range choices[:min(len(choices), 3)] {
		values = append(values, slices.Repeat([]any{choice}, length))
	}
	if length > 1 && len(choices) >= length {
		values = append(values, choices[:length])
	}
	return append(values, []any{})
}

// objects has one with the required members, or none if one of those cannot be made.
func (m *Maker) objects(at slot, shape []*jsonschema.Schema) []any {
	object := map[string]any{}
	for _, name := range required(shape) {
		choices := m.choices(slot{name: name, depth: at.depth + 1, optional: at.optional}, memberOf(shape, name)...)
		if len(choices) == 0 {
			return nil
		}
		object[name] = choices[0]
	}
	return []any{object}
}

func required(shape []*jsonschema.Schema) (names []string) {
	for _, s := range shape {
		for _, name := range s.Required {
			if !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
	}
	return names
}

func memberOf(shape []*jsonschema.Schema, name string) (schemas []*jsonschema.Schema) {
	for _, s := range shape {
		if of := s.Properties[name]; of != nil {
			schemas = append(schemas, of)
		}
	}
	return schemas
}

func atLeastOne(n *int) int {
	if n == nil {
		return 1
	}
	return max(1, min(*n, maxSize))
}
