package survey

import (
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	"github.com/yosida95/uritemplate/v3"

	"github.com/mcpquake/mcpquake/internal/base/content"
	"github.com/mcpquake/mcpquake/internal/base/leave"
	"github.com/mcpquake/mcpquake/internal/base/toolargs"
	"github.com/mcpquake/mcpquake/internal/base/toolschema"
	"github.com/mcpquake/mcpquake/internal/config/scenario"
)

// An Entry is a tool, or a resource or a prompt in the guise of a read-only one.
type Entry struct {
	toolschema.Tool
	// Args are the last that were tried.
	Args toolargs.Args
	// Works is true if they succeeded. Given says that they are the user's, and Repeats that the reply held their mark.
	Works, Given, Repeats bool
	// Took and First are of that call.
	Took  time.Duration
	First gjson.Result
	Tries int
	// Words are the last error's, and Silent says that it was no answer of the server's.
	Words  string
	Silent bool
	// Refusal says why it was never called.
	Refusal *leave.Refusal

	method string
	// target is a prompt's name, or a resource's URI.
	target   string
	template *uritemplate.Template
	search   *toolargs.Search
	done     bool
	// stopped is why the gate ended its tries.
	stopped *leave.Refusal
}

const (
	callTool, readResource, getPrompt = "tools/call", "resources/read", "prompts/get"
	// mostOfAKind bounds the resources, templates and prompts, since those of a kind mostly share their code.
	mostOfAKind = 8
)

// Tools makes entries of those that tools/list gave.
func Tools(listed []gjson.Result) (entries []*Entry) {
	for _, tool := range toolschema.ReadAll(listed) {
		entries = append(entries, &Entry{Tool: tool, method: callTool})
	}
	return entries
}

// Others makes entries of the first resources, resource templates and prompts.
func Others(resources, templates, prompts []gjson.Result) (entries []*Entry) {
	add := func(kind, method, target string, properties map[string]any, required []string) *Entry {
		schema := content.Encode(map[string]any{"type": "object", "properties": properties, "required": required})
		e := &Entry{method: method, target: target, Tool: toolschema.Tool{Name: kind + " " + target, Input: string(schema), ReadOnly: true}}
		entries = append(entries, e)
		return e
	}
	first := func(all []gjson.Result) []gjson.Result { return all[:min(len(all), mostOfAKind)] }
	for _, resource := range first(resources) {
		add("resource", readResource, resource.Get("uri").Str, map[string]any{}, []string{})
	}
	for _, listed := range first(templates) {
		template, err := uritemplate.New(listed.Get("uriTemplate").Str)
		if err != nil {
			continue
		}
		properties := map[string]any{}
		for _, name := range template.Varnames() {
			properties[name] = map[string]any{"type": []string{"string", "integer"}}
		}
		add("resource", readResource, template.Raw(), properties, append([]string{}, template.Varnames()...)).template = template
	}
	for _, prompt := range first(prompts) {
		properties, required := map[string]any{}, []string{}
		for _, argument := range prompt.Get("arguments").Array() {
			name := argument.Get("name").Str
			properties[name] = map[string]any{"type": "string", "description": argument.Get("description").Str}
			if argument.Get("required").Bool() {
				required = append(required, name)
			}
		}
		add("prompt", getPrompt, prompt.Get("name").Str, properties, required)
	}
	return entries
}

func toolsOf(entries []*Entry) (tools []toolschema.Tool) {
	for _, e := range entries {
		tools = append(tools, e.Tool)
	}
	return tools
}

// IsTool is false of a resource or a prompt.
func (e *Entry) IsTool() bool { return e.method == callTool }

// Writes is true unless it is marked read-only, or says nothing and looks like a read.
func (e *Entry) Writes() bool {
	return !e.ReadOnly && (e.NotReadOnly || !leave.LooksLikeRead(e.Tool))
}

// acting is the tool as its arguments are made for it.
func (e *Entry) acting() toolschema.Tool {
	tool := e.Tool
	tool.ReadOnly = !e.Writes()
	return tool
}

// Optional names the arguments that it can do without.
func (e *Entry) Optional() []string { return e.search.Optional() }

// Content reads a result of its.
func (e *Entry) Content(result gjson.Result) content.Content { return content.Of(e.method, result) }

// Operation is a call of it with these arguments, in which the mark still stands.
func (e *Entry) Operation(args toolargs.Args) scenario.Operation {
	op := scenario.Operation{Weight: 1}
	switch {
	case e.method == callTool:
		op.Tool, op.Args = e.Name, args.JSON()
	case e.method == getPrompt:
		op.Name, op.Method = e.target, e.method
		op.Params = content.Encode(map[string]any{"name": e.target, "arguments": args.JSON()})
	case e.template == nil:
		op.Resource = e.target
	default:
		values := uritemplate.Values{}
		for name, value := range gjson.ParseBytes(args.JSON()).Map() {
			values.Set(name, uritemplate.String(value.String()))
		}
		uri, _ := e.template.Expand(values) // text fits any variable
		op.Resource = strings.ReplaceAll(uri, "%7B%7Bid%7D%7D", toolargs.Mark)
	}
	return op
}

// Shown describes a call of it, and holds nothing from a reply.
func (e *Entry) Shown(args toolargs.Args) string {
	if shown := args.Shown(); shown != "{}" {
		return fmt.Sprint(e.Name, " ", shown)
	}
	return e.Name
}

var errorText = regexp.MustCompile(`(?i)^[\W_]{0,6}(error\b[^\n:=]{0,80}:\s|error \d|failed to |traceback \(most recent|an error occurred)`)

// DressedError returns the words of a result that reads as an error, though it is not marked as one.
func DressedError(reply content.Content) (string, bool) {
	whole := reply.At("")
	if members := whole.Map(); len(members) == 1 && members["result"].Type == gjson.String {
		whole = members["result"]
	}
	if len(whole.Raw) > 4000 {
		return "", false
	}
	if whole.Type == gjson.String {
		return whole.Str, errorText.MatchString(whole.Str)
	}
	problem := whole.Get("error")
	said := problem.Type == gjson.String && problem.Str != "" || problem.Get("message").Exists()
	// A record of a job or a log line may have an error of its own among its fields.
	return problem.String(), said && len(whole.Map()) <= 3 && !whole.Get("id").Exists()
}
