package toolargs

import (
	"maps"
	"slices"
	"sync"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// parts lists a schema and those that it refers to or combines.
func parts(s *jsonschema.Schema) []*jsonschema.Schema {
	return closure(s, func(s *jsonschema.Schema) []*jsonschema.Schema { return slices.Concat(s.AllOf, s.AnyOf, s.OneOf) })
}

// binding lists a schema and the parts that every value must fit as well.
func binding(s *jsonschema.Schema) []*jsonschema.Schema {
	return closure(s, func(s *jsonschema.Schema) []*jsonschema.Schema { return s.AllOf })
}

func closure(s *jsonschema.Schema, next func(*jsonschema.Schema) []*jsonschema.Schema) []*jsonschema.Schema {
	all := []*jsonschema.Schema{s}
	for i := 0; i < len(all); i++ {
		for _, part := range append([]*jsonschema.Schema{all[i].Ref}, next(all[i])...) {
			if part != nil && !slices.Contains(all, part) {
				all = append(all, part)
			}
		}
	}
	return all
}

// shapes lists the ways to fit a schema: each is the parts that then apply.
func shapes(s *jsonschema.Schema) (all [][]*jsonschema.Schema) {
	always := binding(s)
	for _, part := range parts(s) {
		for _, alternative := range slices.Concat(part.AnyOf, part.OneOf) {
			all = append(all, slices.Concat(binding(alternative), always))
		}
	}
	return append(all, always)
}

// Properties has the members that any part of a schema describes.
func Properties(s *jsonschema.Schema) map[string]*jsonschema.Schema {
	all := map[string]*jsonschema.Schema{}
	for _, part := range slices.Backward(parts(s)) {
		maps.Copy(all, part.Properties)
	}
	return all
}

// Items is the schema of a list's items, or nil.
func Items(s *jsonschema.Schema) *jsonschema.Schema {
	for _, part := range parts(s) {
		if older, ok := part.Items.(*jsonschema.Schema); ok {
			return older
		}
		if part.Items2020 != nil {
			return part.Items2020
		}
	}
	return nil
}

// tuple has the schemas of a list's first items.
func tuple(s *jsonschema.Schema) []*jsonschema.Schema {
	if older, ok := s.Items.([]*jsonschema.Schema); ok {
		return older
	}
	return s.PrefixItems
}

// Default is the value that a schema says applies when none is given.
func Default(s *jsonschema.Schema) (any, bool) {
	for _, part := range parts(s) {
		if part.Default != nil {
			return *part.Default, true
		}
	}
	return nil, false
}

func description(s *jsonschema.Schema) string {
	for _, part := range parts(s) {
		if part.Description != "" {
			return part.Description
		}
	}
	return ""
}

// typesOf says what to make for a shape. One that says nothing gets text.
func typesOf(shape []*jsonschema.Schema) []string {
	for _, part := range shape {
		if part.Types != nil {
			return part.Types.ToStrings()
		}
	}
	if slices.ContainsFunc(shape, func(s *jsonschema.Schema) bool { return s.Properties != nil || s.Required != nil }) {
		return []string{"object"}
	}
	return []string{"string"}
}

func allows(s *jsonschema.Schema, kind string) bool {
	return slices.ContainsFunc(parts(s), func(part *jsonschema.Schema) bool {
		return part.Types != nil && slices.Contains(part.Types.ToStrings(), kind)
	})
}

// anything is the schema of a value of which nothing is said.
var anything = sync.OnceValue(func() *jsonschema.Schema {
	compiler := jsonschema.NewCompiler()
	_ = compiler.AddResource("mcp://anything", map[string]any{}) // the compiler is empty
	return compiler.MustCompile("mcp://anything")
})
