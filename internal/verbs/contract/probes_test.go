package contract

import (
	"encoding/json"
	"slices"
	"testing"

	"github.com/mcpquake/mcpquake/internal/base/toolargs"
	"github.com/mcpquake/mcpquake/internal/base/toolschema"
)

// The schemas are in the forms that zod, pydantic and hand-written servers give.
func TestProbesOfRealSchemaForms(t *testing.T) {
	for _, c := range []struct {
		property       string
		valid, invalid string // one probe of each, as the value of x
	}{
		{`{"type":["string","null"]}`, `null`, `1`},
		{`{"anyOf":[{"type":"integer","exclusiveMinimum":9},{"type":"null"}],"default":null}`, `10`, `1.5`},
		{`{"type":"number","exclusiveMinimum":0,"exclusiveMaximum":1}`, `0.5`, `"text"`},
		{`{"type":"string","format":"email","pattern":"^(?!\\.)[\\w.]+@[a-z.]+$"}`, `"someone@example.invalid"`, `null`},
		{`{"type":"string","minLength":6,"pattern":"^[0-9]+$"}`, `"111111"`, `"text"`},
		{`{"enum":["a","b"]}`, `"a"`, `"text"`},
		{`{"type":"array","minItems":2,"items":{"type":"boolean"}}`, `[false,false]`, `["text",false]`},
		{`{"allOf":[{"$ref":"#/$defs/Node"}]}`, `{"id":1}`, `{"id":1,"next":{"id":"text"}}`},
		{`{"type":"object","additionalProperties":{"type":"string"}}`, `{}`, `[]`},
	} {
		schema, err := toolschema.Compile(json.RawMessage(`{"type":"object","properties":{"x":` + c.property + `},
			"$defs":{"Node":{"type":"object","required":["id"],"properties":{"id":{"type":"integer"},"next":{"$ref":"#/$defs/Node"}}}}}`))
		must(t, err)
		probes := derive(&toolargs.Maker{Tool: toolschema.Tool{ReadOnly: true}}, schema, map[string]any{}, nil)
		for value, valid := range map[string]bool{c.valid: true, c.invalid: false} {
			if !slices.ContainsFunc(probes, func(p probe) bool { return p.valid == valid && string(encode(p.args)) == `{"x":`+value+`}` }) {
				t.Errorf("%s: no probe has %s with valid=%v", c.property, value, valid)
			}
		}
	}
}
