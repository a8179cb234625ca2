package scenario

import (
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/mcpquake/mcpquake/internal/base/yamlfile"
)

var update = flag.Bool("update", false, "write docs/scenario.schema.json again")

// schemaPath is absolute, because tests change the working directory.
var schemaPath, _ = filepath.Abs("../../../docs/scenario.schema.json")

type schema = jsonschema.Schema

func anyOf(forms ...*schema) *schema { return &schema{AnyOf: forms} }
func listOf(item *schema) *schema    { return &schema{Type: "array", Items: item} }
func plainText() *schema             { return &schema{Type: "string", MinLength: new(1)} }
func scalar() *schema                { return &schema{Types: []string{"string", "number", "boolean"}} }

func upTo(kind string, least, most float64) *schema {
	return &schema{Type: kind, Minimum: &least, Maximum: &most}
}

func oneOfWords(k keyword) *schema {
	s := &schema{Type: "string"}
	for _, choice := range k.choices() {
		s.Enum = append(s.Enum, choice)
	}
	return s
}

// schemaOf describes the usual spelling of a type of the document. The reader
// accepts more, such as another letter case.
func schemaOf(t reflect.Type) *schema {
	switch v := reflect.Zero(t).Interface().(type) {
	case given:
		value, _ := t.FieldByName("Value")
		return schemaOf(value.Type)
	case arms:
		return anyOf(listOf(oneOfWords(v)), plainText())
	case keyword:
		return oneOfWords(v)
	case inFlight:
		return upTo("integer", 1, MaxInFlight)
	case users:
		return upTo("integer", 1, MaxUsers)
	case subscribers:
		return upTo("integer", 1, maxSubscribers)
	case replicas:
		return upTo("integer", 1, maxReplicas)
	case processID:
		return upTo("integer", 1, 1<<31-1)
	case entries:
		return upTo("integer", 1, maxEntries)
	case repeats:
		return upTo("integer", 1, maxRepeats)
	case total:
		return upTo("integer", 1, maxCalls)
	case rate:
		return upTo("number", minRate, MaxRate)
	case churn:
		return upTo("number", 0, maxChurn)
	case weight:
		return upTo("number", 1.0/maxWeight, maxWeight)
	case int64:
		return &schema{Type: "integer", Minimum: new(0.0)}
	case bool:
		return &schema{Type: "boolean"}
	case span, time.Duration:
		return &schema{Type: "string", Pattern: `^([0-9.]+(ns|us|µs|ms|s|m|h|d))+$`}
	case fraction:
		return anyOf(&schema{Type: "string", Pattern: `^[0-9.]+%$`}, upTo("number", 0, 1))
	case shard:
		return &schema{Type: "string", Pattern: `^[0-9]+/[0-9]+$`}
	case address:
		return plainText()
	case command:
		return anyOf(listOf(scalar()), plainText())
	case headers, environment:
		return anyOf(&schema{Type: "object", AdditionalProperties: scalar()}, listOf(plainText()), plainText())
	case yamlfile.Object:
		return &schema{Types: []string{"object", "string"}}
	case fault:
		return anyOf(keysOf(t, "kind"), &schema{Type: "string", Pattern: "^(" + strings.Join(faultKind("").choices(), "|") + ")(,|$)"})
	case subscription:
		return anyOf(keysOf(t, "resource"), plainText())
	case pause:
		return &schema{Type: "string", Pattern: `^[0-9.]+[a-zµ0-9. ]*$`}
	case times:
		return anyOf(upTo("integer", 0, maxRepeats), &schema{Type: "string", Pattern: `^[0-9]+\.\.[0-9]+$`})
	case json.RawMessage:
		return &schema{Types: []string{"object", "array", "string", "number", "boolean", "null"}}
	case map[string]at[word]:
		return &schema{Type: "object", AdditionalProperties: plainText()}
	case sampling, root:
		return anyOf(keysOf(t), plainText())
	case roots:
		return anyOf(keysOf(t), listOf(schemaOf(reflect.TypeFor[root]())))
	case stage:
		return keysOf(t, "duration")
	}
	switch t.Kind() {
	case reflect.String:
		return plainText()
	case reflect.Int, reflect.Int64:
		return &schema{Type: "integer"}
	case reflect.Float64:
		return &schema{Type: "number"}
	case reflect.Struct:
		return keysOf(t)
	}
	list := &schema{Types: []string{"array", "null"}, Items: schemaOf(t.Elem())}
	if list.Items.Type == "object" {
		return list
	}
	return anyOf(list, plainText())
}

func keysOf(t reflect.Type, required ...string) *schema {
	s := &schema{Type: "object", Required: required, Properties: map[string]*schema{}, AdditionalProperties: &schema{Not: &schema{}}}
	for _, field := range yamlfile.Fields(t) {
		property := schemaOf(field.Type)
		property.Description = option{field: field}.describe("")
		if property.Description == "" {
			property.Description = options()[slices.IndexFunc(options(), func(o option) bool { return o.name == field.Key })].describe("")
		}
		s.Properties[field.Key] = property
		s.PropertyOrder = append(s.PropertyOrder, field.Key)
	}
	return s
}

func TestPublishedSchemaIsCurrent(t *testing.T) {
	s := schemaOf(reflect.TypeFor[document]())
	s.Schema, s.Title = "https://json-schema.org/draft/2020-12/schema", "mcpquake scenario"
	want, err := json.MarshalIndent(s, "", "  ")
	must(t, err)
	want = append(want, '\n')
	if *update {
		must(t, os.WriteFile(schemaPath, want, 0o644))
	}
	got, err := os.ReadFile(schemaPath)
	must(t, err)
	if string(got) != string(want) {
		t.Error("the schema is out of date; run: go test ./internal/config/scenario -run Schema -update")
	}
}

func validate(t *testing.T, content []byte) error {
	t.Helper()
	published, err := os.ReadFile(schemaPath)
	must(t, err)
	var s schema
	must(t, json.Unmarshal(published, &s))
	resolved, err := s.Resolve(nil)
	must(t, err)
	var raw json.RawMessage
	must(t, yamlfile.Decode("scenario.yaml", content, &raw))
	var instance any
	must(t, json.Unmarshal(raw, &instance))
	return resolved.Validate(instance)
}

func TestExamplesLoadAndSatisfyTheSchema(t *testing.T) {
	paths, _ := filepath.Glob("../../../examples/scenarios/*.yaml")
	if len(paths) < 7 {
		t.Fatalf("found only %v", paths)
	}
	for _, path := range paths {
		content, err := os.ReadFile(path)
		must(t, err)
		if err := validate(t, content); err != nil {
			t.Errorf("%s: %v", path, err)
		}
		if sc := build(t, "run", path); len(sc.Notes) > 0 || !sc.Upstreams[0].BuiltIn() {
			t.Errorf("%s: notes %q, upstreams %+v", path, sc.Notes, sc.Upstreams)
		}
	}
}

func TestSchemaJudgesLikeTheReader(t *testing.T) {
	must(t, validate(t, []byte(fullFile)))
	for _, wrong := range []string{"rat: 1", "rate: 0", "duration: 10", "users: 10001", "faults: [explode]", "mix: [{tool: a, wieght: 1}]"} {
		if validate(t, []byte(wrong)) == nil {
			t.Errorf("the schema accepts %q", wrong)
		}
	}
}
