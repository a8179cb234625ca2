package scenario

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/mcpquake/mcpquake/analysis"
	"github.com/mcpquake/mcpquake/internal/base/yamlfile"
)

// Operation is a method with params. Read it through Request: Tool and Resource
// are short forms, which a driver of an older build understands too.
type Operation struct {
	// Upstream is an index into Upstreams.
	Upstream int
	// Name labels its figures, if the default will not do.
	Name string `json:",omitempty"`
	// Params and Args are compact JSON objects, or nil when not given.
	Method   string          `json:",omitempty"`
	Params   json.RawMessage `json:",omitempty"`
	Tool     string
	Args     json.RawMessage `json:",omitempty"`
	Resource string
	// Weight is positive in a mix.
	Weight     float64
	Idempotent bool
	// Place starts an error about a journey's step with its file and line.
	Place string `json:"-"`
}

// Request returns what goes on the wire. params is a JSON object.
func (op Operation) Request() (method, params string) {
	switch {
	case op.Tool != "":
		return "tools/call", `{"name":` + jsonString(op.Tool) + `,"arguments":` + cmp.Or(string(op.Args), "{}") + "}"
	case op.Resource != "":
		return "resources/read", `{"uri":` + jsonString(op.Resource) + "}"
	}
	return op.Method, cmp.Or(string(op.Params), "{}")
}

func jsonString(s string) string {
	encoded, _ := json.Marshal(s) // A string always encodes.
	return string(encoded)
}

// Label is the name of its figures. Operations with one label share them.
func (op Operation) Label() string { return cmp.Or(op.Name, op.Tool, op.Resource, op.Method) }

// String describes it for a report.
func (op Operation) String() string {
	if op.Resource != "" {
		return "read " + op.Resource
	}
	return strings.TrimSpace(op.Tool + op.Method + " " + string(op.Args) + string(op.Params))
}

// request is the keys that say what to send, in an entry of the mix or a step of a journey.
type request struct {
	Tool       at[word]            `yaml:"tool"`
	Prompt     at[word]            `yaml:"prompt" doc:"the prompt to get"`
	Args       at[yamlfile.Object] `yaml:"args" alias:"arguments"`
	Resource   at[word]            `yaml:"resource"`
	List       at[listing]         `yaml:"list" doc:"what to list"`
	Method     at[word]            `yaml:"method" doc:"any other method to call"`
	Params     at[yamlfile.Object] `yaml:"params" doc:"that method's params"`
	Name       at[word]            `yaml:"name" doc:"the label of its figures (default: its tool, prompt, URI or method)"`
	Idempotent at[bool]            `yaml:"idempotent"`
}

type listing string

func (listing) choices() []string {
	return []string{"tools", "resources", "prompts", "resources/templates"}
}

func (v *listing) UnmarshalText(s []byte) error { return readKeyword(v, "list", s) }

func (r request) kinds() []given {
	return slices.DeleteFunc([]given{r.Tool, r.Resource, r.Prompt, r.List, r.Method}, func(g given) bool { return !g.Given() })
}

// operation checks that the keys describe one request. where is the entry that holds them.
func (r request) operation(where given) (Operation, error) {
	op := Operation{Name: strings.Join(strings.Fields(string(r.Name.Value)), " "), Idempotent: r.Idempotent.Value}
	method := string(r.Method.Value)
	switch {
	case len(r.kinds()) != 1:
		return op, where.Errorf("an entry is one call or one read; give it just one of tool, resource, prompt, list and method")
	case r.Args.Given() && r.Resource.Given():
		return op, r.Args.Errorf("reading a resource takes no arguments; remove them")
	case r.Args.Given() && !r.Tool.Given() && !r.Prompt.Given():
		return op, r.Args.Errorf("only a tool or a prompt takes these; a method takes params")
	case r.Params.Given() && !r.Method.Given():
		return op, r.Params.Errorf("only a method takes these; a tool or a prompt takes args")
	case method == Handshake || strings.HasPrefix(method, "notifications/"):
		return op, r.Method.Errorf("mcpquake sends the handshake and notifications itself; name a request, such as ping")
	case strings.ContainsFunc(method, func(c rune) bool { return c <= ' ' || c > '~' || c == '"' || c == '\\' }):
		return op, r.Method.Errorf("%s is not a method; write it like completion/complete", yamlfile.Quote(method))
	case r.Prompt.Given():
		op.Name, op.Method = cmp.Or(op.Name, string(r.Prompt.Value)), "prompts/get"
		op.Params = []byte(`{"name":` + jsonString(string(r.Prompt.Value)) + `,"arguments":` + cmp.Or(string(r.Args.Value), "{}") + "}")
	case r.List.Given():
		op.Method = string(r.List.Value) + "/list"
	default:
		op.Tool, op.Args, op.Resource = string(r.Tool.Value), json.RawMessage(r.Args.Value), string(r.Resource.Value)
		op.Method, op.Params = method, json.RawMessage(r.Params.Value)
	}
	return op, nil
}

// Handshake is the operation that opens an agent's session.
const Handshake = "initialize"

// labels lists what has figures of its own, or nothing if the run is left to choose what to call.
func (s *Scenario) labels() (labels []string) {
	for _, op := range s.Mix {
		labels = append(labels, op.Label())
	}
	for _, j := range s.Journeys {
		labels = append(labels, j.Name, Handshake)
		for step := range j.Requests() {
			labels = append(labels, step.Label())
		}
	}
	return labels
}

// assertionsHaveASubject refuses an assertion on an arm or an operation that the run lacks.
func (b *builder) assertionsHaveASubject() error {
	labels := b.labels()
	for _, list := range []at[[]assertion]{b.document.Asserts, b.document.SLO} {
		for _, expr := range list.Value {
			a, _ := analysis.ParseAssertion(string(expr)) // It was parsed as it was read.
			if a.Arm() != "" && !slices.Contains(b.Arms, a.Arm()) {
				return list.Errorf("%s is about an arm that will not run; the arms are %s", yamlfile.Quote(a.String()), strings.Join(b.Arms, ", "))
			}
			if a.Operation() != "" && len(labels) > 0 && !slices.Contains(labels, a.Operation()) {
				return list.Errorf("%w", yamlfile.Unknown("operation", a.Operation(), slices.Compact(slices.Sorted(slices.Values(labels)))))
			}
		}
	}
	return nil
}
