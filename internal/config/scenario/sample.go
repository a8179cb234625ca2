package scenario

import (
	"encoding/json"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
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
	args, _ = (&sampler{root: &root, left: maxSampled}).value(&root, 0).(map[string]any)
	for _, name := range slices.Sorted(maps.Keys(root.Properties)) {
		if _, made := args[name]; !made {
			optional = append(optional, name)
		}
	}
	return args, optional
}

type sampler struct {
	root *jsonschema.Schema
	left int
}

func (m *sampler) value(s *jsonschema.Schema, depth int) any {
	if m.left--; s == nil || m.left < 0 || depth > 16 {
		return nil
	}
	var preset any
	switch alternatives := slices.Concat(s.AnyOf, s.OneOf, s.AllOf); {
	case s.Const != nil:
		return *s.Const
	case json.Unmarshal(s.Default, &preset) == nil && preset != nil:
		return preset
	case len(s.Examples) > 0:
		return s.Examples[0]
	case len(s.Enum) > 0:
		return s.Enum[0]
	case s.Ref != "":
		name := s.Ref[strings.LastIndex(s.Ref, "/")+1:]
		if target := m.root.Defs[name]; target != nil {
			return m.value(target, depth+1)
		}
		return m.value(m.root.Definitions[name], depth+1)
	case len(alternatives) > 0 && s.Properties == nil:
		notNull := slices.IndexFunc(alternatives, func(a *jsonschema.Schema) bool { return a != nil && a.Type != "null" })
		return m.value(alternatives[max(notNull, 0)], depth+1)
	}
	switch typeOf(s) {
	case "object":
		object := map[string]any{}
		for _, name := range s.Required {
			object[name] = m.value(s.Properties[name], depth+1)
		}
		return object
	case "array":
		list := []any{}
		for len(list) < max(orZero(s.MinItems), 1) && m.left > 0 && s.Items != nil {
			list = append(list, m.value(s.Items, depth+1))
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
	sample := "example"
	sample += strings.Repeat("x", min(max(orZero(s.MinLength)-len(sample), 0), 1000))
	if s.MaxLength != nil {
		sample = sample[:min(max(*s.MaxLength, 0), len(sample))]
	}
	return sample
}
