package scenario

import (
	"encoding/json"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
)

func TestMadeUpArgumentsKeepToTheSchema(t *testing.T) {
	const node = `"$defs": {"n": {"type": "object", "additionalProperties": false, "required": ["label", "more"], "properties": {"label": {"type": "string"}, "more": `
	for _, members := range []string{
		`"a": {"$ref": "#/$defs/n"}}, ` + node + `{"type": "array", "items": {"$ref": "#/$defs/n"}}}}}`,
		`"a": {"$ref": "#/$defs/n"}}, ` + node + `{"anyOf": [{"$ref": "#/$defs/n"}, {"type": "null"}]}}}}`,
		`"a": {"type": "array", "items": {"$ref": "#"}}}`,
		`"a": {"$ref": "#/properties/b~1c.d"}, "b/c.d": {"type": "string", "pattern": "^\\d{4}-(0[1-9]|1[0-2])$"}}`,
		`"a": {"type": "string", "pattern": "^[A-Z]+_[^_]*$", "minLength": 9}}`,
		`"a": {"enum": ["x", "y"]}, "b": {"type": "integer"}}, "oneOf": [{"properties": {"a": {"const": "y"}}, "required": ["b"]}, {"properties": {"a": {"const": "x"}}}]`,
		`"a": {"allOf": [{"type": "object", "properties": {"x": {"type": "boolean"}}, "required": ["x"]}, {"properties": {"y": {"type": "number", "minimum": 5}}, "required": ["y"]}]}}`,
	} {
		source := []byte(`{"type": "object", "required": ["a"], "properties": {` + members + `}`)
		var schema jsonschema.Schema
		if err := json.Unmarshal(source, &schema); err != nil {
			t.Fatal(members, err)
		}
		resolved, err := schema.Resolve(nil)
		if err != nil {
			t.Fatal(members, err)
		}
		args, _ := sampleArgs(source)
		if err := resolved.Validate(args); err != nil {
			t.Errorf("%s\ngives %v: %v", members, args, err)
		}
	}
}
