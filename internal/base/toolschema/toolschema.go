// Package toolschema reads the JSON Schemas of tools as MCP means them.
package toolschema

import (
	"bytes"
	"errors"
	"regexp"
	"time"

	"github.com/dlclark/regexp2"
	"github.com/santhosh-tekuri/jsonschema/v6"
)

// Compile reads a tool's schema. It follows no reference to a file or a URL.
func Compile(raw []byte) (*jsonschema.Schema, error) {
	schema, err := compile(raw, jsonschema.Draft2020)
	// MCP named no dialect before 2025-11-25, and most generators wrote draft 7.
	if _, invalid := errors.AsType[*jsonschema.SchemaValidationError](err); invalid {
		if older, olderErr := compile(raw, jsonschema.Draft7); olderErr == nil {
			return older, nil
		}
	}
	return schema, err
}

// compile uses the draft if the schema names none.
func compile(raw []byte, draft *jsonschema.Draft) (*jsonschema.Schema, error) {
	const location = "mcp://tool/schema"
	compiler := jsonschema.NewCompiler()
	compiler.DefaultDraft(draft)
	compiler.UseLoader(nil)
	compiler.UseRegexpEngine(compilePattern)
	// A server need not enforce a format, so none makes a call invalid. But the
	// library keeps a format's name only if it is asserted.
	compiler.AssertFormat()
	for name := range Formatted {
		compiler.RegisterFormat(&jsonschema.Format{Name: name, Validate: func(any) error { return nil }})
	}
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(raw))
	if err == nil {
		err = compiler.AddResource(location, document)
	}
	if err != nil {
		return nil, err
	}
	return compiler.Compile(location)
}

// A pattern is in JavaScript's dialect, whose lookaheads Go's regexp refuses.
type pattern struct{ *regexp2.Regexp }

func compilePattern(source string) (jsonschema.Regexp, error) {
	re, err := regexp2.Compile(source, regexp2.ECMAScript|regexp2.Unicode)
	if err != nil && property.MatchString(source) {
		_, err = regexp2.Compile(property.ReplaceAllString(source, `\w`), regexp2.ECMAScript|regexp2.Unicode)
		return unjudged(source), err
	}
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

var property = regexp.MustCompile(`\\[pP]\{[\w=]+\}`)

// unjudged is a pattern with a Unicode property that JavaScript knows and the engine does not. It refuses nothing.
type unjudged string

func (u unjudged) String() string        { return string(u) }
func (unjudged) MatchString(string) bool { return true }

// Formatted has a value for each format that the library knows. None names a real host.
var Formatted = map[string]string{
	"date": "2024-01-31", "date-time": "2024-01-31T12:00:00Z", "time": "12:00:00Z",
	"duration": "PT1S", "period": "2024-01-31T12:00:00Z/PT1S",
	"email": "someone@example.invalid", "hostname": "example.invalid", "ipv4": "192.0.2.1", "ipv6": "2001:db8::1",
	"url": "https://example.invalid/", "uri": "https://example.invalid/", "iri": "https://example.invalid/", "uri-template": "https://example.invalid/",
	"uri-reference": "text", "iri-reference": "text", "json-pointer": "/text", "relative-json-pointer": "0",
	"uuid": "6f1c2f0e-8a4b-4c55-9d27-3b1e5a7c9d10", "semver": "1.0.0",
}
