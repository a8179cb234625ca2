package scenario

import (
	"cmp"
	"encoding/json"
	"strings"
	"time"

	"github.com/mcpquake/mcpquake/internal/base/content"
	"github.com/mcpquake/mcpquake/internal/base/yamlfile"
)

type answers struct {
	Elicitation at[elicitation] `yaml:"elicitation" doc:"the user's answer to a question"`
	Sampling    at[sampling]    `yaml:"sampling" doc:"the model's answer, or its text alone"`
	Roots       at[roots]       `yaml:"roots" doc:"the client's roots, or the list of them alone"`
}

type delay struct {
	After at[pause] `yaml:"after" doc:"how long the answer takes, such as 2s or 1s..5s"`
}

type elicitation struct {
	Action  at[action]          `yaml:"action" doc:"accept, decline or cancel (default accept)"`
	Content at[yamlfile.Object] `yaml:"content" doc:"what the user filled in"`
	delay
}

type action string

func (action) choices() []string               { return []string{"accept", "decline", "cancel"} }
func (v *action) UnmarshalText(s []byte) error { return readKeyword(v, "action", s) }

type sampling struct {
	Content    at[json.RawMessage] `yaml:"content" alias:"text" doc:"text, or a content block as the protocol has it"`
	Role       at[word]            `yaml:"role" doc:"who speaks (default assistant)"`
	Model      at[word]            `yaml:"model" doc:"the model's name (default mcpquake)"`
	StopReason at[word]            `yaml:"stopReason" doc:"why it stopped (default endTurn)"`
	delay
}

func (s *sampling) DecodeNode(n yamlfile.Node) error {
	if n.IsScalar() {
		return n.Decode(&s.Content)
	}
	type keys sampling
	return n.Decode((*keys)(s))
}

type roots struct {
	Roots []at[root] `yaml:"roots" doc:"each a URI, or a uri and a name"`
	delay
}

func (r *roots) DecodeNode(n yamlfile.Node) error {
	if !n.IsMapping() {
		return n.Decode(&r.Roots)
	}
	type keys roots
	return n.Decode((*keys)(r))
}

type root struct {
	URI  word `yaml:"uri" json:"uri" doc:"such as file:///home/me/project"`
	Name word `yaml:"name" json:"name,omitempty" doc:"what to call it"`
}

func (r *root) DecodeNode(n yamlfile.Node) error {
	if n.IsScalar() {
		return n.Decode(&r.URI)
	}
	type keys root
	return n.Decode((*keys)(r))
}

// answers gives each the form in which it is sent.
func (s *scope) answers(a answers) (all Answers, err error) {
	all = Answers{}
	add := func(kind string, where given, d delay, result map[string]any) {
		if where.Given() {
			all[kind] = Answer{string(content.Encode(result)), Range[time.Duration](d.After.Value)}
			err = cmp.Or(err, s.use(all[kind].Result, where))
		}
	}
	e, filled := a.Elicitation.Value, map[string]any{}
	if filled["action"] = e.Action.Or("accept"); e.Content.Value != nil {
		filled["content"] = json.RawMessage(e.Content.Value)
	}
	add(Elicitation, a.Elicitation, e.delay, filled)

	m := a.Sampling.Value
	var block any = m.Content.Value
	if written := string(m.Content.Value); !strings.HasPrefix(written, "{") && !strings.HasPrefix(written, "[") {
		block = map[string]string{"type": "text", "text": content.Content{JSON: written}.At("").String()}
	}
	add(Sampling, a.Sampling, m.delay, map[string]any{"content": block,
		"role": m.Role.Or("assistant"), "model": m.Model.Or("mcpquake"), "stopReason": m.StopReason.Or("endTurn")})

	list := []root{}
	for _, r := range a.Roots.Value.Roots {
		if list = append(list, r.Value); r.Value.URI == "" {
			return nil, r.Errorf("this root has no uri; add one, such as file:///home/me/project")
		}
	}
	add(Roots, a.Roots, a.Roots.Value.delay, map[string]any{"roots": list})
	return all, err
}
