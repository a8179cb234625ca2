package reference

import (
	"fmt"
	"math"
	"unicode/utf8"

	"github.com/mark3labs/mcp-go/mcp"
)

// arguments have passed their tool's check, so an absent one reads as zero.
type arguments struct {
	values map[string]any
	params *mcp.CallToolParams
}

func (a arguments) text(name string) string    { s, _ := a.values[name].(string); return s }
func (a arguments) number(name string) float64 { n, _ := a.values[name].(float64); return n }
func (a arguments) flag(name string) bool      { return a.values[name] == true }

// A parameter gives both a tool's schema and its check, which costs a small part
// of what a general JSON Schema validator would on every call.
type parameter struct {
	name, kind, help string
	header           string // the Mcp-Param header that repeats it
	required         bool
	limit            int // of a number's value or a string's length; 0 for none
}

func (p parameter) addTo(schema *mcp.ToolInputSchema) {
	property := map[string]any{"type": p.kind, "description": p.help}
	switch {
	case p.limit == 0:
	case p.kind == "string":
		property["maxLength"] = p.limit
	default:
		property["minimum"], property["maximum"] = 0, p.limit
	}
	if p.header != "" {
		property["x-mcp-header"] = p.header
	}
	schema.Properties[p.name] = property
	if p.required {
		schema.Required = append(schema.Required, p.name)
	}
}

func (p parameter) check(args arguments) error {
	value, given := args.values[p.name]
	if !given {
		if p.required {
			return fmt.Errorf("%s is required", p.name)
		}
		return nil
	}
	var fits bool
	switch v := value.(type) {
	case bool:
		fits = p.kind == "boolean"
	case string:
		if fits = p.kind == "string"; fits && p.limit > 0 && utf8.RuneCountInString(v) > p.limit {
			return fmt.Errorf("%s may have up to %d characters", p.name, p.limit)
		}
	case float64:
		if fits = p.kind == "number" || p.kind == "integer" && v == math.Trunc(v); fits && (v < 0 || v > float64(p.limit)) {
			return fmt.Errorf("%s must be from 0 to %d", p.name, p.limit)
		}
	}
	if !fits {
		return fmt.Errorf("%s must be of type %s", p.name, p.kind)
	}
	return nil
}
