package toolargs

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/mcpquake/mcpquake/internal/base/content"
	"github.com/mcpquake/mcpquake/internal/base/toolschema"
)

// A Search looks for arguments that one tool accepts. It offers none twice.
type Search struct {
	maker  *Maker
	schema *jsonschema.Schema
	tried  map[string]bool
	last   Args
}

// NewSearch reads the tool's schema. One that cannot be read gets no arguments.
func NewSearch(m *Maker) *Search {
	schema, _ := toolschema.Compile([]byte(m.Tool.Input))
	return &Search{maker: m, schema: schema, tried: map[string]bool{}}
}

// Knowing is a new search for the same tool, with other ids.
func (s *Search) Knowing(known *Known) *Search {
	maker := *s.maker
	maker.Known = known
	return &Search{maker: &maker, schema: s.schema, tried: map[string]bool{}}
}

// Given takes arguments that the user wrote.
func (s *Search) Given(raw json.RawMessage) Args {
	tree, _ := content.Decode(raw).(map[string]any)
	return Args{tree: tree, schema: s.schema}
}

// Optional names the arguments that the tool can do without.
func (s *Search) Optional() []string {
	if s.schema == nil {
		return nil
	}
	needed := required(binding(s.schema))
	return slices.DeleteFunc(slices.Sorted(maps.Keys(Properties(s.schema))), func(name string) bool { return slices.Contains(needed, name) })
}

// Least has the likeliest value for each required argument.
func (s *Search) Least() (Args, error) {
	if s.schema == nil {
		return Args{}, nil
	}
	problem := errors.New("no arguments that fit its schema could be made up")
	for _, shape := range shapes(s.schema) {
		args := Args{tree: map[string]any{}, schema: s.schema}
		for _, name := range required(shape) {
			at, schemas := slot{name: name, depth: 1}, memberOf(shape, name)
			if choices := s.maker.argument(at, schemas...); len(choices) > 0 {
				args.tree[name] = choices[0]
			} else if !s.maker.Tool.ReadOnly && len(schemas) > 0 && s.maker.namesRecord(at, schemas[0]) {
				problem = fmt.Errorf("it writes, and %s would name a record that this audit did not create", name)
			}
		}
		if args.valid() {
			return args, nil
		}
	}
	return Args{}, problem
}

// Wants counts the required arguments that look like ids, and for which no reply has given one.
func (s *Search) Wants() (n int) {
	args, err := s.Least()
	if err != nil {
		return 1
	}
	for name, value := range args.tree {
		if (kindOf(name) != "" || len(leavesOf[scratchPath](value)) > 0) && guessed(value) && len(leavesOf[ID](value)) == 0 {
			n++
		}
	}
	return n
}

// Next gives arguments that have not been tried. refusal is what the tool said to the last ones;
// with none, only the likeliest are offered, which change as ids become known.
func (s *Search) Next(refusal string) (Args, bool) {
	least, err := s.Least()
	if err != nil {
		return Args{}, false
	}
	candidates := []Args{least}
	if refusal != "" && s.schema != nil {
		candidates = append(candidates, s.variations(least, refusal)...)
	}
	for _, args := range candidates {
		if key := string(args.JSON()); !s.tried[key] && args.valid() {
			s.tried[key], s.last = true, args
			return args, true
		}
	}
	return Args{}, false
}

// Blames reports whether a refusal names one of the arguments.
func (s *Search) Blames(refusal string) bool {
	return s.schema != nil && slices.ContainsFunc(slices.Collect(maps.Keys(Properties(s.schema))), func(name string) bool { return mention(refusal, name) >= 0 })
}

// variations starts with the arguments that the refusal names.
func (s *Search) variations(least Args, refusal string) (all []Args) {
	known := Properties(s.schema)
	names := slices.Sorted(maps.Keys(known))
	optional := func(name string) bool { return least.tree[name] == nil }
	choices := map[string][]any{}
	for _, name := range names {
		// A switch such as force or overwrite is not ours to turn.
		if s.maker.Tool.ReadOnly || !allows(known[name], "boolean") {
			choices[name] = s.maker.argument(slot{name: name, depth: 1, optional: optional(name)}, known[name])
		}
	}
	set := func(base Args, name string, values []any) {
		for _, value := range values {
			next := Args{tree: map[string]any{}, schema: s.schema}
			maps.Copy(next.tree, base.tree)
			next.tree[name] = value
			all = append(all, next)
		}
	}
	first := func(name string) []any { return choices[name][:min(len(choices[name]), 1)] }
	blamed := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return mention(refusal, name) < 0 })
	slices.SortStableFunc(blamed, func(a, b string) int { return cmp.Compare(mention(refusal, a), mention(refusal, b)) })
	for _, name := range blamed {
		if s.last.tree[name] == nil {
			set(s.last, name, first(name))
			set(least, name, first(name))
		}
	}
	for _, name := range names {
		at := slot{name: name}
		suspect := slices.Contains(blamed, name) || len(blamed) == 0 && guessed(s.last.tree[name])
		if suspect && !s.maker.isPath(at, known[name]) && (s.maker.Tool.ReadOnly || !s.maker.namesRecord(at, known[name])) {
			set(s.last, name, s.maker.harmless(named(refusal)))
		}
	}
	for _, name := range blamed {
		set(s.last, name, choices[name])
	}
	for rank := 1; rank < maxChoices; rank++ {
		for _, name := range names {
			if !optional(name) && rank < len(choices[name]) {
				set(least, name, choices[name][rank:rank+1])
			}
		}
	}
	everything := least
	for _, name := range names {
		if _, hasDefault := Default(known[name]); optional(name) && !hasDefault && len(choices[name]) > 0 {
			set(everything, name, first(name))
			everything, all = all[len(all)-1], all[:len(all)-1]
			if len(leavesOf[ID](choices[name][0])) > 0 {
				set(least, name, first(name))
			}
		}
	}
	return append(all, everything)
}

// mention is where a text names an argument, or -1.
func mention(text, name string) int {
	word, err := regexp.Compile(`(?i)(^|\W)` + regexp.QuoteMeta(name) + `($|\W)`)
	if err != nil {
		return -1
	}
	if at := word.FindStringIndex(text); at != nil {
		return at[0]
	}
	return -1
}
