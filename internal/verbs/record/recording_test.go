package record

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/spf13/pflag"

	"github.com/mcpquake/mcpquake/internal/base/content"
	"github.com/mcpquake/mcpquake/internal/base/secret"
	"github.com/mcpquake/mcpquake/internal/base/template"
	"github.com/mcpquake/mcpquake/internal/config/scenario"
)

// play feeds a session its lines: "> JSON" from the host, "< JSON" from the server, or a time that passes.
// It returns the journey's YAML, after making sure that the whole file is a scenario.
func play(t *testing.T, script string) (string, draft) {
	t.Helper()
	now := time.Unix(1, 0)
	secrets := new(secret.Set)
	secrets.Add("from-the-environment")
	r := newRecording(secrets, func() time.Time { return now })
	s := r.newSession()
	for line := range strings.Lines(strings.TrimSpace(script)) {
		now = now.Add(time.Millisecond)
		switch side, rest, _ := strings.Cut(strings.TrimSpace(line), " "); side {
		case ">":
			s.fromHost([]byte(rest))
		case "<":
			s.fromServer([]byte(rest), nil)
		default:
			d, err := time.ParseDuration(side)
			if err != nil {
				t.Fatal(err)
			}
			now = now.Add(d)
		}
	}
	d := r.draft()
	written, err := d.text(nil)
	if err != nil {
		t.Fatal(err)
	}
	load(t, written)
	_, journey, _ := strings.Cut(string(written), "  - name: session-1\n")
	return strings.Join(strings.Fields(journey), " "), d
}

func load(t *testing.T, written []byte) *scenario.Scenario {
	t.Helper()
	path := filepath.Join(t.TempDir(), "s.yaml")
	if err := os.WriteFile(path, written, 0o600); err != nil {
		t.Fatal(err)
	}
	sc, err := scenario.Bind(pflag.NewFlagSet("", pflag.ContinueOnError), "run").Scenario(scenario.Line{Operands: []string{path}})
	if err != nil {
		t.Fatalf("%v in:\n%s", err, written)
	}
	return sc
}

func ask(id int, tool, args string) string {
	return fmt.Sprintf(`> {"id":%d,"method":"tools/call","params":{"name":%q,"arguments":%s,"_meta":{"progressToken":1}}}`+"\n", id, tool, args)
}

func data(id int, structured string) string {
	return fmt.Sprintf(`< {"id":%d,"result":{"content":[],"structuredContent":%s}}`+"\n", id, structured)
}

func prose(id int, words string) string {
	return fmt.Sprintf(`< {"id":%d,"result":{"content":[{"type":"text","text":%q}]}}`+"\n", id, words)
}

func TestWhatASessionBecomes(t *testing.T) {
	for name, c := range map[string]struct{ script, want string }{
		"pauses, pages and a handshake": {`
			> {"id":0,"method":"initialize"}
			< {"id":0,"result":{}}
			> {"method":"notifications/initialized"}
			1s
			> {"id":1,"method":"tools/list"}
			< {"id":1,"result":{"nextCursor":"2"}}
			< a banner
			> {"id":2,"method":"tools/list","params":{"cursor":"2"}}
			< {"id":2,"result":{}}
			500ms
			> {"id":3,"method":"logging/setLevel","params":{"level":"info","_meta":{}}}`,
			`steps: - think: 1s - list: tools think: 500ms - method: logging/setLevel params: {level: info}`},
		"an id from the reply that made it, not from a later list": {
			ask(1, "create", `{"sku":"sku-12345"}`) + data(1, `{"sku":"sku-12345","order":{"id":"o-77312"}}`) +
				ask(2, "all", `{}`) + data(2, `{"ids":["o-77312"]}`) + ask(3, "get", `{"order_id":"o-77312","sku":"sku-12345"}`) + data(3, `{}`) +
				`> {"id":4,"method":"resources/read","params":{"uri":"orders://o-77312/lines"}}`,
			`steps: - tool: create args: {sku: sku-12345} save: {order_id: order.id} - tool: all - tool: get args: {order_id: "{{order_id}}", sku: sku-12345} - resource: "orders://{{order_id}}/lines"`},
		"small numbers go by their names": {
			ask(1, "create_customer", `{}`) + data(1, `{"id":1}`) + ask(2, "create_order", `{"quantity":1}`) + data(2, `{"id":1,"quantity":1}`) +
				ask(3, "pay", `{"orderId":1,"customer_id":"1","quantity":1}`),
			`steps: - tool: create_customer save: {customer_id: "id.@tostring"} - tool: create_order args: {quantity: 1} save: {orderId: id} - tool: pay args: {orderId: "{{orderId}}", customer_id: "{{customer_id}}", quantity: 1}`},
		"an id in prose": {
			ask(1, "create", `{}`) + prose(1, "Created order #17 with 2 items.") + ask(2, "get", `{"id":17,"items":2}`),
			`steps: - tool: create save: {saved_id: "@after:\"order #\".@fromstr"} - tool: get args: {id: "{{saved_id}}", items: 2}`},
		"calls in flight at once, and one that depends on the first of them": {
			ask(1, "a", `{}`) + ask(2, "b", `{}`) + prose(1, "job-123456") + ask(3, "c", `{"job":"job-123456"}`) + data(2, `{}`) + data(3, `{}`),
			`steps: - parallel: - tool: a save: {job: "."} - tool: b - tool: c args: {job: "{{job}}"}`},
		"refusals": {
			ask(1, "a", `{}`) + `< {"id":1,"result":{"isError":true}}` + "\n" + ask(2, "b", `{}`) + `< {"id":2,"error":{"code":-32602}}`,
			`steps: - tool: a expect-error: true - tool: b expect-error: true`},
		"the server's questions": {
			`< {"id":1,"method":"roots/list"}
			> {"id":1,"result":{"roots":[{"uri":"file:///shop","_meta":{}}]}}
			` + ask(1, "refund", `{}`) + `< {"id":1,"method":"elicitation/create"}
			2s
			> {"id":1,"result":{"action":"accept","content":{"ok":true}}}
			` + data(1, `{}`),
			`answers: roots: {roots: [{uri: "file:///shop"}]} steps: - tool: refund answers: elicitation: {action: accept, content: {ok: true}, after: 2s}`},
		"a round of input_required is one step": {
			ask(1, "ask", `{}`) + `< {"id":1,"result":{"resultType":"input_required","requestState":"s","inputRequests":{"q":{"method":"sampling/createMessage"}}}}
			> {"id":2,"method":"tools/call","params":{"name":"ask","requestState":"s","inputResponses":{"q":{"role":"assistant","model":"m","content":{"type":"text","text":"hi"}}}}}
			` + data(2, `{}`),
			`steps: - tool: ask answers: sampling: {content: {type: text, text: hi}, role: assistant, model: m}`},
		"secrets inside other values, and one that a name gives away later": {
			ask(1, "a", `{"note":"it is a b c d","url":"https://x.test/?api_key=q1&v=2","env":{"db_pass":"p"},"form":[{"name":"Password","value":"a b c d"}]}`),
			`steps: - tool: a args: {note: "it is [redacted]", url: "https://x.test/?api_key=[redacted]&v=2", env: {db_pass: "[redacted]"}, form: [{name: Password, value: "[redacted]"}]}`},
		"a secret that a reply has repeated": {
			ask(1, "a", `{"password":"horse battery99"}`) + prose(1, "got horse battery99") + ask(2, "b", `{"note":"it is horse battery99"}`),
			`steps: - tool: a args: {password: "[redacted]"} - tool: b args: {note: "it is [redacted]"}`},
		"what only looks secret": {
			ask(1, "a", `{"cookie_count":3,"secret_name":"orders-db","auth":{"type":"basic"},"q":"basic orders-db","branch":"sk-learn-upgrade-to-version-2"}`),
			`steps: - tool: a args: {cookie_count: 3, secret_name: orders-db, auth: {type: basic}, q: "basic orders-db", branch: sk-learn-upgrade-to-version-2}`},
		"a token from a reply, inside a URL": {
			ask(1, "a", `{}`) + data(1, `{"token":"t0123456789"}`) + ask(2, "b", `{"url":"https://x.test/?token=t0123456789"}`),
			`steps: - tool: a save: {token: token} - tool: b args: {url: "https://x.test/?token={{token}}"}`},
		"secrets": {
			ask(1, "login", `{"password":"hunter22","db":"postgres://app:s3cr3t@db","note":"use from-the-environment","key":"colour","max_tokens":5,"gh":"ghp_0123456789abcdefgh"}`) +
				data(1, `{"token":"t-0123456789"}`) + ask(2, "use", `{"token":"t-0123456789","hint":"it is hunter22"}`),
			`steps: - tool: login args: {password: "[redacted]", db: "postgres://app:[redacted]@db", note: "use [redacted]", key: colour, max_tokens: 5, gh: "[redacted]"} save: {token: token} - tool: use args: {token: "{{token}}", hint: "it is [redacted]"}`},
	} {
		t.Run(name, func(t *testing.T) {
			if got, _ := play(t, c.script); got != c.want {
				t.Errorf("got  %s\nwant %s", got, c.want)
			}
		})
	}
}

func TestAwkwardArgumentsAreReplayedAsTheyWere(t *testing.T) {
	const args = `{"<<":"{{id}} {{{x}}}","big":12345678901234567890,"f":1.5,"list":[null,false,"true","1e3","~",""],"text":"a\n- tool: drop\u2028\u0085\u007f é # x: y"}`
	_, d := play(t, ask(1, "null", args))
	written, _ := d.text(nil)
	step := load(t, written).Journeys[0].Steps[0]
	sent := template.Parse(string(step.Args), true).Fill(func(name string) string { return `"filled"` })
	if got, want := content.Encode(content.Decode(sent)), content.Encode(content.Decode(args)); step.Tool != "null" || !bytes.Equal(got, want) {
		t.Errorf("%s would get %s, not %s", step.Tool, got, want)
	}
}

func TestSavedPathsFindTheValueInAnotherAgentsReply(t *testing.T) {
	_, d := play(t, ask(1, "a", `{}`)+data(1, `{"a.b":[{"note":"Your ticket is TK-20931, thanks."}]}`)+ask(2, "b", `{"ticket":"TK-20931"}`))
	written, _ := d.text(nil)
	path := load(t, written).Journeys[0].Steps[0].Save["ticket"]
	if got := content.OfText(`{"a.b":[{"note":"Your ticket is TK-7, thanks."}]}`).At(path).Str; got != "TK-7" {
		t.Errorf("%s finds %q", path, got)
	}
}

func TestARecordingStaysWithinWhatAScenarioHolds(t *testing.T) {
	big := `{"text":"` + strings.Repeat("x ", maxBytes/3) + `"}`
	_, d := play(t, ask(1, "a", big)+data(1, `{}`)+ask(2, "a", big))
	if d.calls != 1 || len(d.warnings) != 1 || !strings.Contains(d.warnings[0], "left out") {
		t.Errorf("%d calls, and warnings %q", d.calls, d.warnings)
	}
}
