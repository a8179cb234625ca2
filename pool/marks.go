package pool

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/tidwall/gjson"
)

const headerMark = "x-mcp-header"

// markedArguments holds, by tool, the arguments that go into headers.
type markedArguments map[string][]mcp.ParamHeaderBinding

func findMarked(tools []json.RawMessage) markedArguments {
	marked := markedArguments{}
	for _, raw := range tools {
		marked[gjson.GetBytes(raw, "name").String()], _ = marksOf(raw)
	}
	return marked
}

// usable leaves out the tools whose marks break the rules, as the protocol demands of a client over HTTP.
func (s *session) usable(tools []json.RawMessage) []json.RawMessage {
	return slices.DeleteFunc(tools, func(raw json.RawMessage) bool {
		_, err := marksOf(raw)
		if err != nil {
			s.entry.emit(EventToolRejected, fmt.Sprintf("%.80q: %.200s", gjson.GetBytes(raw, "name").String(), err), 0)
		}
		return err != nil
	})
}

func marksOf(raw json.RawMessage) ([]mcp.ParamHeaderBinding, error) {
	if !bytes.Contains(raw, []byte(headerMark)) {
		return nil, nil
	}
	schema := gjson.GetBytes(raw, "inputSchema")
	tool := &mcp.Tool{RawInputSchema: json.RawMessage(schema.Raw)}
	if err := mcp.ValidateParamHeaderAnnotations(tool); err != nil {
		return nil, err
	}
	bindings := mcp.ExtractParamHeaderBindings(tool)
	if countMarks(schema) > len(bindings) {
		return nil, errors.New(headerMark + " may only mark what is reached through properties alone")
	}
	slices.SortFunc(bindings, func(a, b mcp.ParamHeaderBinding) int { return slices.Compare(a.Path, b.Path) })
	return bindings, nil
}

// countMarks looks in every subschema, but not in the values that a schema holds as data.
func countMarks(schema gjson.Result) (n int) {
	if !schema.IsObject() && !schema.IsArray() {
		return 0
	}
	schema.ForEach(func(key, value gjson.Result) bool {
		switch key.Str {
		case headerMark:
			n++
		case "const", "default", "enum", "examples":
		case "properties", "patternProperties", "$defs", "definitions":
			for _, named := range value.Map() {
				n += countMarks(named)
			}
		default:
			n += countMarks(value)
		}
		return true
	})
	return n
}

// headerValue spells an argument for its header. One that is absent or null has none.
func headerValue(argument gjson.Result) (string, bool) {
	if argument.Type == gjson.Number {
		return strconv.FormatFloat(argument.Num, 'f', -1, 64), true
	}
	return mcp.EncodeHeaderValue(argument.Value())
}
