package contract

import (
	"encoding/json"
	"maps"
	"math/big"
	"slices"
	"strings"
	"time"

	"github.com/dlclark/regexp2"
	"github.com/santhosh-tekuri/jsonschema/v6"
)

const (
	maxDepth = 4    // of the values that are made up and varied
	maxSize  = 1000 // of a made-up string or list, whatever the schema asks for
)

// compile reads a tool's schema. It follows no reference to a file or a URL.
func compile(raw json.RawMessage) (*jsonschema.Schema, error) {
	const location = "mcp://tool/inputSchema"
	compiler := jsonschema.NewCompiler()
	compiler.DefaultDraft(jsonschema.Draft2020) // MCP's default
	compiler.UseLoader(nil)
	compiler.UseRegexpEngine(compilePattern)
	// A server need not enforce a format, so none makes a call invalid. But the
	// library keeps a format's name only if it is asserted.
	compiler.AssertFormat()
	for name := range formatted {
		compiler.RegisterFormat(&jsonschema.Format{Name: name, Validate: func(any) error { return nil }})
	}
	if err := compiler.AddResource(location, decode(raw)); err != nil {
		return nil, err
	}
	return compiler.Compile(location)
}

// A pattern is in JavaScript's dialect, whose lookaheads Go's regexp refuses.
type pattern struct{ *regexp2.Regexp }

func compilePattern(source string) (jsonschema.Regexp, error) {
	re, err := regexp2.Compile(source, regexp2.ECMAScript|regexp2.Unicode)
	if err != nil {
		return nil, err
	}
	re.MatchTimeout = time.Second
	return pattern{re}, nil
}

func (p pattern) MatchString(s string) bool {
	matched, _ := p.Regexp.MatchString(s)
	return matched
}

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

// formatted has a value for each format that the library knows. None names a real host.
var formatted = map[string]string{
	"date": "2024-01-31", "date-time": "2024-01-31T12:00:00Z", "time": "12:00:00Z",
	"duration": "PT1S", "period": "2024-01-31T12:00:00Z/PT1S",
	"email": "someone@example.invalid", "hostname": "example.invalid", "ipv4": "192.0.2.1", "ipv6": "2001:db8::1",
	"uri": "https://example.invalid/", "iri": "https://example.invalid/", "uri-template": "https://example.invalid/",
	"uri-reference": "text", "iri-reference": "text", "json-pointer": "/text", "relative-json-pointer": "0",
	"uuid": "6f1c2f0e-8a4b-4c55-9d27-3b1e5a7c9d10", "semver": "1.0.0",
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
	if s.Format != nil && formatted[s.Format.Name] != "" {
		samples = append(samples, sample{formatted[s.Format.Name], true})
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
