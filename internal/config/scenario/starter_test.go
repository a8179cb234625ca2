package scenario

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mark3labs/mcp-go/mcp"
)

func tool(name, description, inputSchema string, readOnly bool) mcp.Tool {
	return mcp.Tool{Name: name, Description: description, RawInputSchema: json.RawMessage(inputSchema),
		Annotations: mcp.ToolAnnotation{ReadOnlyHint: &readOnly}}
}

func start(t *testing.T, file, line string, tools ...mcp.Tool) Starter {
	t.Helper()
	flags, sc, err := parse(split(t, line)...)
	must(t, err)
	starter, err := flags.Starter(file, sc, tools)
	must(t, err)
	must(t, os.WriteFile(file, starter.Text, 0o644))
	return starter
}

func TestSampledArgumentsSatisfyTheirSchema(t *testing.T) {
	const inputSchema = `{"type": "object", "required": ["s", "n", "f", "e", "list", "maybe", "ref", "d"], "properties": {
		"s": {"type": "string", "minLength": 9}, "n": {"type": "integer", "minimum": 5},
		"f": {"type": "number", "exclusiveMinimum": 0.2, "exclusiveMaximum": 0.4}, "e": {"enum": ["x", "y"]},
		"list": {"type": "array", "minItems": 2, "items": {"type": ["null", "boolean"]}},
		"maybe": {"anyOf": [{"type": "null"}, {"type": "string", "maxLength": 2}]},
		"ref": {"$ref": "#/$defs/point"}, "d": {"type": "integer", "default": 3000000}, "extra": {"type": "string"}},
		"$defs": {"point": {"type": "object", "required": ["x"], "properties": {"x": {"const": 4}}}}}`
	args, optional := sampleArgs([]byte(inputSchema))
	var s schema
	must(t, json.Unmarshal([]byte(inputSchema), &s))
	resolved, err := s.Resolve(nil)
	must(t, err)
	must(t, resolved.Validate(args))
	equal(t, "optional", optional, []string{"extra"})

	want, err := json.Marshal(args)
	must(t, err)
	inFolder(t)
	start(t, "s.yaml", "init", tool("t", "", inputSchema, true))
	equal(t, "as read back", string(typed(t, "run s.yaml").Mix[0].Args), string(want))
}

func TestStarterEnablesOnlyReadOnlyTools(t *testing.T) {
	dir := inFolder(t, "sub/keep", "")
	const endless = `{"type": "object", "required": ["a"], "properties": {"a": {"$ref": "#/$defs/a"}},
		"$defs": {"a": {"type": "array", "minItems": 1000000, "items": {"$ref": "#/$defs/a"}}}}`
	const odd = "x\n  - tool: drop\u2028  - tool: drop\u0085  - tool: drop\r\uffff"
	oddSchema, _ := json.Marshal(map[string]any{"required": []string{odd}, "properties": map[string]any{odd: map[string]any{"default": odd}}})
	starter := start(t, "sub/s.yaml", "init --env API_KEY=s3cret --env MODE=1 -- ./srv 'a b' true",
		tool("true", odd, `{"type": "object"}`, true), tool(odd, odd, string(oddSchema), false), tool("deep", "", endless, false))
	if strings.Contains(string(starter.Text), "s3cret") || !strings.Contains(strings.Join(starter.Advice, "\n"), "export it as API_KEY") {
		t.Errorf("the secret is mishandled:\n%s\n%q", starter.Text, starter.Advice)
	}
	must(t, validate(t, starter.Text))
	t.Setenv("API_KEY", "k")
	sc := typed(t, "run sub/s.yaml")
	equal(t, "mix", sc.Mix, []Operation{{Tool: "true", Weight: 1}})
	u := sc.Upstreams[0]
	equal(t, "server", []any{u.Command, u.Dir, u.Env}, []any{[]string{filepath.Join(dir, "srv"), "a b", "true"}, dir, []string{"API_KEY=k", "MODE=1"}})
}

func TestStarterForAnotherHostIsGentle(t *testing.T) {
	inFolder(t, "mcp.json", `{"servers": {"far": {"url": "https://far.invalid/mcp"}}}`)
	start(t, "s.yaml", "init --config mcp.json")
	sc := typed(t, "run s.yaml")
	equal(t, "scenario", []any{sc.Upstreams[0].URL, sc.Rate, len(sc.Mix)}, []any{"https://far.invalid/mcp", 10.0, 0})
}
