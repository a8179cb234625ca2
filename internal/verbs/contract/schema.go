package contract

import (
	"encoding/json"
	"maps"
	"math/big"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/mcpquake/mcpquake/internal/base/toolschema"
)

const (
	maxDepth = 4    // of the values that are made up and varied
	maxSize  = 1000 // of a made-up string or list, whatever the schema asks for
)

// parts lists a schema and those that it refers to or combines.
func parts(s *jsonschema.Schema) []*jsonschema.Schema {
	all := []*jsonschema.Schema{s}
	for i := 0; i < len(all); i++ {
		for _, part := range slices.Concat([]*jsonschema.Schema{all[i].Ref}, all[i].AllOf, all[i].AnyOf, all[i].OneOf) {
			if part != nil && !slices.Contains(all, part) {
				all = append(all, part)
			}
		}
	}
	return all
}

func properties(s *jsonschema.Schema) map[string]*jsonschema.Schema {
	all := map[string]*jsonschema.Schema{}
	for _, part := range slices.Backward(parts(s)) {
		maps.Copy(all, part.Properties)
	}
	return all
}

func items(s *jsonschema.Schema) *jsonschema.Schema {
	for _, part := range parts(s) {
		if older, ok := part.Items.(*jsonschema.Schema); ok {
			return older
		} else if part.Items2020 != nil {
			return part.Items2020
		}
	}
	return nil
}

func defaultOf(s *jsonschema.Schema) (any, bool) {
	for _, part := range parts(s) {
		if part.Default != nil {
			return *part.Default, true
		}
	}
	return nil, false
}

// A sample is a value that a schema allows.
type sample struct {
	value any
	// guessed means that it holds a string or number that we made up, which a
	// sound tool may refuse: it may name no record, say.
	guessed bool
}

// sampleOf prefers what the schema itself offers. Its objects have only their
// required members.
func sampleOf(s *jsonschema.Schema, depth int) (sample, bool) {
	for _, source := range []func(*jsonschema.Schema, int) []sample{offered, invented} {
		for _, part := range parts(s) {
			for _, candidate := range source(part, depth) {
				if candidate.value != nil && s.Validate(candidate.value) == nil {
					return candidate, true
				}
			}
		}
	}
	return sample{}, false
}

func offered(s *jsonschema.Schema, _ int) (samples []sample) {
	for _, value := range []*any{s.Const, s.Default} {
		if value != nil {
			samples = append(samples, sample{value: *value})
		}
	}
	for _, value := range s.Examples {
		samples = append(samples, sample{value, true})
	}
	if s.Enum != nil {
		for _, value := range s.Enum.Values {
			samples = append(samples, sample{value: value})
		}
	}
	return samples
}

func invented(s *jsonschema.Schema, depth int) (samples []sample) {
	var types []string
	switch {
	case s.Types != nil:
		types = s.Types.ToStrings()
	case s.Properties != nil:
		types = []string{"object"}
	case len(parts(s)) == 1:
		types = []string{"string"}
	}
	for _, kind := range types {
		switch {
		case kind == "boolean":
			samples = append(samples, sample{value: false})
		case kind == "number" || kind == "integer":
			samples = append(samples, numbers(s)...)
		case kind == "string":
			samples = append(samples, texts(s)...)
		case kind == "array" && depth < maxDepth:
			samples = append(samples, list(s, depth), sample{value: []any{}})
		case kind == "object" && depth < maxDepth:
			samples = append(samples, object(s, depth))
		}
	}
	return samples
}

func numbers(s *jsonschema.Schema) []sample {
	samples := []sample{{json.Number("1"), true}}
	for _, bound := range []*big.Rat{s.Minimum, s.ExclusiveMinimum, s.MultipleOf, s.Maximum, s.ExclusiveMaximum} {
		if bound != nil {
			near, _ := bound.Float64()
			near = max(min(near, 1e15), -1e15)
			for _, step := range []float64{0, 1, -1, 0.5, -0.5} {
				samples = append(samples, sample{json.Number(encode(near + step)), true})
			}
		}
	}
	return samples
}

func texts(s *jsonschema.Schema) (samples []sample) {
	if s.Format != nil && toolschema.Formatted[s.Format.Name] != "" {
		samples = append(samples, sample{toolschema.Formatted[s.Format.Name], true})
	}
	length := atLeastOne(s.MinLength)
	return append(samples, sample{"text", true}, sample{strings.Repeat("a", length), true}, sample{strings.Repeat("1", length), true})
}

func list(s *jsonschema.Schema, depth int) sample {
	item := sample{"text", true}
	if of := items(s); of != nil {
		item, _ = sampleOf(of, depth+1)
	}
	// Lists within lists multiply, so only the outermost may be long.
	n := atLeastOne(s.MinItems)
	if depth > 1 {
		n = min(n, 4)
	}
	return sample{slices.Repeat([]any{item.value}, n), item.guessed}
}

func object(s *jsonschema.Schema, depth int) sample {
	members, guessed, known := map[string]any{}, false, properties(s)
	for _, name := range s.Required {
		member := sample{"text", true}
		if of := known[name]; of != nil {
			member, _ = sampleOf(of, depth+1)
		}
		members[name], guessed = member.value, guessed || member.guessed
	}
	return sample{members, guessed}
}

func atLeastOne(n *int) int {
	if n == nil {
		return 1
	}
	return max(1, min(*n, maxSize))
}
