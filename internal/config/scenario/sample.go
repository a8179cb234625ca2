package scenario

import (
	"cmp"
	"encoding/json"
	"maps"
	"math"
	"net/url"
	"regexp/syntax"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/tidwall/gjson"
)

// maxSampled bounds the values made for one tool, since a schema may refer to itself.
const maxSampled = 200

// sampleArgs makes the smallest arguments that a tool's schema is likely to
// accept, and names the optional ones that it leaves out.
func sampleArgs(inputSchema []byte) (args map[string]any, optional []string) {
	var root jsonschema.Schema
	if json.Unmarshal(inputSchema, &root) != nil {
		return nil, nil
	}
	args, _ = (&sampler{source: inputSchema, left: maxSampled}).value(&root, nil).(map[string]any)
	for _, name := range slices.Sorted(maps.Keys(root.Properties)) {
		if _, made := args[name]; !made {
			optional = append(optional, name)
		}
	}
	return args, optional
}

type sampler struct {
	source []byte
	left   int
	// looped counts the references met inside what they refer to.
	looped int
}

// target follows a JSON pointer into the tool's own schema.
func (m *sampler) target(ref string) *jsonschema.Schema {
	found := gjson.ParseBytes(m.source)
	ref, _ = url.PathUnescape(ref)
	for _, step := range strings.Split(ref, "/")[1:] {
		found = found.Get(gjson.Escape(strings.NewReplacer("~1", "/", "~0", "~").Replace(step)))
	}
	var s jsonschema.Schema
	if json.Unmarshal([]byte(found.Raw), &s) != nil {
		return nil
	}
	return &s
}

// ends makes a value, and reports whether it got by without a schema that contains itself.
func (m *sampler) ends(s *jsonschema.Schema, inside []string) (any, bool) {
	before := m.looped
	value := m.value(s, inside)
	ended := m.looped == before
	m.looped = before
	return value, ended
}

// both is a schema for what s and other each ask for. Where they differ, other wins.
func both(s, other *jsonschema.Schema) *jsonschema.Schema {
	if other == nil {
		return s
	}
	keywords := map[string]json.RawMessage{}
	for _, part := range []*jsonschema.Schema{s, other} {
		encoded, _ := json.Marshal(part)
		_ = json.Unmarshal(encoded, &keywords) // A schema of true or false has none.
	}
	merged := new(jsonschema.Schema)
	encoded, _ := json.Marshal(keywords)
	_ = json.Unmarshal(encoded, merged)
	merged.Required = slices.Concat(s.Required, other.Required)
	merged.AllOf = slices.Concat(s.AllOf, other.AllOf)
	if s.Properties != nil {
		merged.Properties = maps.Clone(s.Properties)
		for name, property := range other.Properties {
			merged.Properties[name] = both(cmp.Or(s.Properties[name], new(jsonschema.Schema)), property)
		}
	}
	return merged
}

// value is given the references that it is inside.
func (m *sampler) value(s *jsonschema.Schema, inside []string) any {
	if m.left--; s == nil || m.left < 0 {
		return nil
	}
	var preset any
	rest := *s
	switch {
	case s.Const != nil:
		return *s.Const
	case json.Unmarshal(s.Default, &preset) == nil && preset != nil:
		return preset
	case len(s.Examples) > 0:
		return s.Examples[0]
	case len(s.Enum) > 0:
		return s.Enum[0]
	case slices.Contains(inside, s.Ref):
		m.looped++
		return nil
	case s.Ref != "":
		rest.Ref = ""
		return m.value(both(&rest, m.target(s.Ref)), append(slices.Clip(inside), s.Ref))
	case len(s.AllOf) > 0:
		rest.AllOf = s.AllOf[1:]
		return m.value(both(&rest, s.AllOf[0]), inside)
	case len(s.AnyOf)+len(s.OneOf) > 0:
		rest.AnyOf, rest.OneOf = nil, nil
		for _, alternative := range slices.Concat(s.AnyOf, s.OneOf) {
			if value, ended := m.ends(both(&rest, alternative), inside); ended && value != nil {
				return value
			}
		}
		return nil
	}
	switch typeOf(s) {
	case "object":
		object := map[string]any{}
		for _, name := range s.Required {
			object[name] = m.value(s.Properties[name], inside)
		}
		return object
	case "array":
		list := []any{}
		for len(list) < max(orZero(s.MinItems), 1) && m.left > 0 && s.Items != nil {
			item, ended := m.ends(s.Items, inside)
			if !ended {
				break
			}
			list = append(list, item)
		}
		return list
	case "integer", "number":
		return sampleNumber(s)
	case "boolean":
		return false
	case "null":
		return nil
	}
	return sampleString(s)
}

func typeOf(s *jsonschema.Schema) string {
	for _, name := range s.Types {
		if name != "null" {
			return name
		}
	}
	if s.Type == "" && s.Properties != nil {
		return "object"
	}
	return s.Type
}

func orZero[T any](p *T) (value T) {
	if p != nil {
		value = *p
	}
	return value
}

// sampleNumber is 1, or the nearest to it that the bounds allow.
func sampleNumber(s *jsonschema.Schema) float64 {
	low, high := math.Inf(-1), math.Inf(1)
	if s.Minimum != nil {
		low = *s.Minimum
	}
	if s.Maximum != nil {
		high = *s.Maximum
	}
	if s.ExclusiveMinimum != nil {
		low = math.Floor(*s.ExclusiveMinimum) + 1
	}
	if s.ExclusiveMaximum != nil {
		high = math.Ceil(*s.ExclusiveMaximum) - 1
	}
	if low > high {
		return (orZero(s.Minimum) + orZero(s.ExclusiveMinimum) + orZero(s.Maximum) + orZero(s.ExclusiveMaximum)) / 2
	}
	return min(max(1, low), high)
}

var formatSamples = map[string]string{
	"date":      "2026-01-31",
	"date-time": "2026-01-31T12:00:00Z",
	"time":      "12:00:00Z",
	"email":     "user@example.invalid",
	"hostname":  "example.invalid",
	"uri":       "https://example.invalid/",
	"url":       "https://example.invalid/",
	"uuid":      "00000000-0000-4000-8000-000000000000",
}

func sampleString(s *jsonschema.Schema) string {
	if sample, ok := formatSamples[s.Format]; ok {
		return sample
	}
	if pattern, err := syntax.Parse(s.Pattern, syntax.Perl); err == nil && s.Pattern != "" {
		for repeats := 1; ; repeats *= 2 {
			if sample := matching(pattern, repeats); len(sample) >= orZero(s.MinLength) || repeats > 100 {
				return sample
			}
		}
	}
	sample := MadeUpText
	sample += strings.Repeat("x", min(max(orZero(s.MinLength)-len(sample), 0), 1000))
	if s.MaxLength != nil {
		sample = sample[:min(max(*s.MaxLength, 0), len(sample))]
	}
	return sample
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

// MadeUpText is the value of a string of which its schema says nothing more.
const MadeUpText = "example"
