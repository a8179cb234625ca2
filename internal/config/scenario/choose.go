package scenario

import (
	"encoding/json"
	"slices"

	"github.com/mark3labs/mcp-go/mcp"
)

// ChooseTool picks what to call when the user did not say: a tool marked
// read-only, and by preference an echo, or else one that stays within its own
// world and needs the fewest arguments. The arguments come from its schema.
func ChooseTool(tools []mcp.Tool) (op Operation, found bool) {
	safe := slices.DeleteFunc(slices.Clone(tools), func(t mcp.Tool) bool {
		return t.Annotations.ReadOnlyHint == nil || !*t.Annotations.ReadOnlyHint
	})
	if len(safe) == 0 {
		return Operation{}, false
	}
	tool := slices.MinFunc(safe, func(a, b mcp.Tool) int { return risk(a) - risk(b) })
	schema := []byte(tool.RawInputSchema)
	if schema == nil {
		schema, _ = json.Marshal(tool.InputSchema)
	}
	args, _ := sampleArgs(schema)
	if _, text := args["message"].(string); text && tool.Name == "echo" {
		args["message"] = "{{id}}"
	}
	op = Operation{Tool: tool.Name, Weight: 1}
	if args != nil {
		op.Args, _ = json.Marshal(args)
	}
	return op, true
}

func risk(t mcp.Tool) int {
	switch {
	case t.Name == "echo":
		return -1
	case t.Annotations.OpenWorldHint != nil && *t.Annotations.OpenWorldHint:
		return 1000 + len(t.InputSchema.Required)
	}
	return len(t.InputSchema.Required)
}
