package scenario

import (
	"encoding/json"
	"os"
	"testing"
	"time"
)

const shopFile = `
journeys:
  - name: buyer
    weight: 3
    data: skus.csv
    think: 200ms..2s
    vanish: 20%
    answers: {sampling: Fine., roots: ["file:///a"]}
    steps:
      - list: tools
      - {tool: create, args: {sku: "{{row.sku}}"}, save: {order: id}, think: 0s}
      - parallel:
          - {resource: "orders://{{order}}", repeat: 1..3, think: 1s}
          - {prompt: summary, args: {id: "{{order}}"}, contains: "{{agent}}"}
      - think: 3s
      - {tool: refund, expect-error: true, expect: {code: 7}, answers: {elicitation: {content: {ok: true}, after: 1s}}}
  - {listen: false, steps: [{method: ping}]}
assert: [create.p99<1s, "orders://{{order}}.errors<=0", "chaos:buyer.p50<9s", initialize.max<1s]
`

func TestJourneysAreRead(t *testing.T) {
	inFolder(t, "s.yaml", shopFile, "skus.csv", "qty;sku\n1;A\n2;B\n")
	sc := typed(t, "run s.yaml")
	var again Scenario
	saved, err := json.Marshal(sc)
	must(t, err)
	must(t, json.Unmarshal(saved, &again))
	buyer, other := again.Journeys[0], again.Journeys[1]
	var requests []string
	for step := range buyer.Requests() {
		method, params := step.Request()
		requests = append(requests, step.Label()+" "+method+" "+params)
	}
	equal(t, "requests", requests, []string{`tools/list tools/list {}`, `create tools/call {"name":"create","arguments":{"sku":"{{row.sku}}"}}`,
		`orders://{{order}} resources/read {"uri":"orders://{{order}}"}`, `summary prompts/get {"name":"summary","arguments":{"id":"{{order}}"}}`,
		`refund tools/call {"name":"refund","arguments":{}}`})
	equal(t, "data", buyer.Data, Data{"skus.csv", []string{"row.sku"}, [][]string{{`"A"`}, {`"B"`}}})
	equal(t, "answers", []Answer{buyer.Answers[Sampling], buyer.Answers[Roots], buyer.Steps[4].Answers[Elicitation]}, []Answer{
		{Result: `{"content":{"text":"Fine.","type":"text"},"model":"mcpquake","role":"assistant","stopReason":"endTurn"}`},
		{Result: `{"roots":[{"uri":"file:///a"}]}`}, {`{"action":"accept","content":{"ok":true}}`, Range[time.Duration]{time.Second, time.Second}}})
	equal(t, "defaults", []any{buyer.Listen, buyer.Vanish, other.Name, other.Weight, other.Listen, sc.Concurrency, len(sc.Notes)},
		[]any{true, 0.2, "journey-2", 1.0, false, 10, 0})
	// Three in four agents pause for 1.1 + 0 + (2 + 1.1) + 3 + 1.1 seconds.
	equal(t, "pauses", sc.Journeys.Pauses(), 6225*time.Millisecond)
	must(t, validate(t, []byte(shopFile)))
}

func TestJourneyRefusalsGiveTheLine(t *testing.T) {
	inFolder(t, "rows.csv", "sku\nA\n", "bad.csv", "sku\nA\nB,C\n")
	const head = "journeys:\n- steps:\n  - {tool: a, save: {order: id}}\n"
	for rest, want := range map[string]string{
		`  - {tool: b, args: {o: "{{ordr}}"}}`:                                       `s.yaml:4: args: unknown name "ordr"; did you mean "order"?`,
		`  - {tool: b, expect: "{{x}}", save: {x: .}}`:                               `s.yaml:4: expect: unknown name "x"`,
		`  - {tool: b, save: {x: $.id}}`:                                             `s.yaml:4: x: "$.id" is not a path`,
		`  - {tool: b, save: {id: id}}`:                                              "s.yaml:4: id: {{id}} already stands",
		`  - {tool: b, save: {x: id}, repeat: 0..1}`:                                 "s.yaml:4: repeat: a step that may not run",
		`  - {tool: b, repeat: 5..1}`:                                                `s.yaml:4: repeat: "5..1" runs backwards`,
		`  - {tool: b, think: 1..2s}`:                                                `s.yaml:4: think: "1" has no unit`,
		`  - {tool: b, prompt: c}`:                                                   "s.yaml:4: steps: an entry is one call",
		`  - {repeat: 2}`:                                                            "s.yaml:4: steps: an entry is one call",
		`  - {think: 1s, expect: 1}`:                                                 "s.yaml:4: expect: this is about one request",
		`  - {method: initialize}`:                                                   "s.yaml:4: method: mcpquake sends the handshake",
		`  - {resource: "{{row.sku}}"}`:                                              "s.yaml:4: resource: {{row.sku}} needs rows",
		"  - {resource: \"{{row.sk}}\"}\n  data: rows.csv":                           `s.yaml:4: resource: rows.csv:1: unknown column "sk"`,
		"  - {resource: \"{{row.sku}}\"}\n  data: bad.csv":                           "s.yaml:5: data: bad.csv:3: this row has 2 cells",
		"  - {resource: \"{{row.sku}}\"}\n  data: gone.csv":                          "s.yaml:5: data: cannot read gone.csv",
		"  - parallel:\n    - {tool: b, save: {x: id}}\n    - {resource: \"{{x}}\"}": `s.yaml:6: resource: unknown name "x"`,
		"  vanish: 120%":                                                             "s.yaml:4: vanish: that is more than all",
		"- steps: [{think: 1s}]":                                                     "s.yaml:4: journeys: this journey sends nothing",
		"mix: [{tool: b}]":                                                           "s.yaml:4: mix: the journeys already say",
		"assert: [b.p99<1s]":                                                         `s.yaml:4: assert: unknown operation "b"`,
		"assert: per-call-chaos:max<1s":                                              "an arm that will not run",
		"url: http://shop.invalid/mcp":                                               "--concurrency",
	} {
		must(t, os.WriteFile("s.yaml", []byte(head+rest), 0o644))
		refused(t, "run s.yaml", want)
	}
}

func TestAPlaceholderOutsideJourneysIsSentWithANote(t *testing.T) {
	sc := typed(t, `run --tool a --args '{"a":"{{id}} {{order}}"}'`)
	equal(t, "mix and notes", []any{string(sc.Mix[0].Args), sc.Notes},
		[]any{`{"a":"{{id}} {{order}}"}`, []string{"--tool: {{order}} is sent as it is written; outside journeys, only {{id}} is filled in"}})
}

func TestJourneysLeaveTheLoadToAGate(t *testing.T) {
	inFolder(t, "s.yaml", "journeys:\n- steps:\n  - {tool: a, think: 1s}\n")
	sc := typed(t, "gate s.yaml --base sh --head sh")
	equal(t, "agents", sc.Concurrency, 0)
	equal(t, "place", sc.Journeys[0].Steps[0].Place, "s.yaml:3: steps: ")
	refused(t, "run s.yaml --arrivals poisson", "a closed loop has no arrivals")
}
