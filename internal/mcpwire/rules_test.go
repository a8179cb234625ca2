package mcpwire

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/mcpquake/mcpquake/results/journal"
)

const (
	fits, tolerated, refused = journal.OK, journal.Errored, journal.Rejected

	session = NewestSession
	hints   = `"resultType":"complete","ttlMs":0,"cacheScope":"public"`
)

func result(members string) string { return `{"jsonrpc":"2.0","id":1,"result":{` + members + `}}` }
func tools(members string) string  { return result(`"tools":[{"name":"t",` + members + `}]`) }
func blocks(block string) string   { return result(`"content":[` + block + `]`) }

// crowd is more members than a value keeps.
var crowd = strings.Repeat(`"extra":1,`, mostMembers)

var replies = []struct {
	revision, method, reply string
	want                    journal.Outcome
	words                   string
}{
	{session, "initialize", result(`"protocolVersion":"2025-11-25","capabilities":{},"serverInfo":{"name":"a","version":"1"}`), fits, ""},
	{session, "initialize", result(`"protocolVersion":"2025-11-25","capabilities":{},"serverInfo":{"name":"a"}`), refused, "result.serverInfo.version is missing, on 2025-11-25"},
	{session, "initialize", result(`"protocolVersion":"2025-11-25","capabilities":{"tools":true},"serverInfo":{"name":"a","version":"1"}`), refused, "tools is a boolean, not an object"},
	{session, "initialize", result(`"protocolVersion":"2025-11-25","capabilities":{"logging":null},"serverInfo":{"name":"a","version":"1"}`), refused, "logging is null"},

	{session, "tools/list", tools(`"inputSchema":{"type":"object","properties":{"a":{}}},"extra":1`), fits, ""},
	{session, "tools/list", tools(crowd + `"inputSchema":{"type":"object"}`), fits, ""},
	{session, "tools/list", tools(crowd + `"inputSchema":{"type":"object"},"title":1`), refused, "title is a number"},
	{session, "tools/list", tools(`"inputSchema":{}`), refused, "result.tools[t].inputSchema.type is missing"},
	{session, "tools/list", tools(`"inputSchema":{"type":"object","required":null}`), refused, "required is null"},
	{session, "tools/list", tools(`"inputSchema":{"type":"object","properties":{"a":true}}`), refused, "properties[a] is a boolean"},
	{session, "tools/list", tools(`"inputSchema":{"type":"object"},"description":null`), refused, "description is null"},
	{session, "tools/list", tools(`"inputSchema":{"type":"object"},"outputSchema":{"type":"array"}`), refused, `outputSchema.type is not "object"`},
	{session, "tools/list", tools(`"inputSchema":{"type":"object"},"annotations":{"readOnlyHint":"true"}`), refused, "readOnlyHint is a string"},
	{session, "tools/list", result(`"tools":null`), refused, "tools is null, not a list"},
	{session, "tools/list", result(`"tools":[],"nextCursor":null`), refused, "nextCursor is null"},
	{session, "resources/list", result(`"resources":[{"uri":"a:b"}]`), refused, "name is missing"},
	{session, "prompts/list", result(`"prompts":[{"name":"p","arguments":[{"name":"a","required":1}]}]`), refused, "prompts[p].arguments[a].required is a number"},
	{session, "resources/read", result(`"contents":[{"uri":"a:b","blob":"AA=="},{"uri":"a:b","text":""}]`), fits, ""},
	{session, "resources/read", result(`"contents":[{"uri":"a:b"}]`), refused, "text is missing"},
	{session, "prompts/get", result(`"messages":[{"role":"system","content":{"type":"text","text":""}}]`), refused, "role is not"},

	{session, "tools/call", blocks(`{"type":"text","text":""},{"type":"image","data":"AA==","mimeType":"a/b"},{"type":"resource_link","uri":"a:b","name":"a"}`), fits, ""},
	{session, "tools/call", result(`"structuredContent":{}`), tolerated, "result.content is missing"},
	{session, "tools/call", result(`"content":"secret"`), refused, "content is a string, not a list"},
	{session, "tools/call", result(`"content":[],"structuredContent":[]`), refused, "structuredContent is a list"},
	{session, "tools/call", blocks(`{"type":"text","text":{"secret":1}}`), refused, "result.content[].text is an object"},
	{session, "tools/call", blocks(`{"type":"json"}`), refused, "type is not"},
	{session, "tools/call", blocks(`{"type":"image","data":"data:a/b;base64,AA==","mimeType":"a/b"}`), refused, "data is not Base64"},
	{session, "tools/call", blocks(`{"type":"text","text":"","annotations":{"priority":5}}`), refused, "priority is not from 0 to 1"},
	{Batching, "tools/call", blocks(`{"type":"resource_link","uri":"a:b","name":"a"}`), tolerated, "only later revisions"},

	{session, "tools/call", `{"jsonrpc":"2.0","id":1,"error":{"code":-32602,"message":"no"}}`, fits, ""},
	{session, "tools/call", `{"jsonrpc":"2.0","id":1,"error":{"code":"E1","message":"no"}}`, refused, "error.code is a string"},
	{session, "tools/call", `{"jsonrpc":"2.0","id":1,"result":{"content":[]},"error":null}`, refused, "error is null"},
	{session, "tools/call", `{"id":1,"result":{"content":[]}}`, refused, "jsonrpc is missing"},
	{session, "tools/call", `{"jsonrpc":"2.0","id":1,"result":null}`, refused, "result is null"},

	{Modern, "server/discover", result(hints + `,"supportedVersions":["2026-07-28"],"capabilities":{}`), fits, ""},
	{Modern, "server/discover", result(`"supportedVersions":["2026-07-28"],"capabilities":{}`), tolerated, "resultType is missing"},
	{Modern, "server/discover", result(hints + `,"supportedVersions":["2026-07-28"]`), refused, "capabilities is missing"},
	{Modern, "tools/list", result(hints + `,"tools":[{"name":"t","inputSchema":{"type":"object","properties":{"a":true}},"outputSchema":{"type":"array"}}]`), fits, ""},
	{Modern, "tools/list", result(`"tools":[],"ttlMs":0,"cacheScope":"public"`), refused, "result.resultType is missing, on 2026-07-28"},
	{Modern, "tools/list", result(`"tools":[],"resultType":"complete","cacheScope":"public"`), refused, "ttlMs is missing"},
	{Modern, "tools/list", result(`"tools":[],"resultType":"complete","ttlMs":0`), refused, "cacheScope is missing"},
	{Modern, "tools/list", result(`"tools":[],"resultType":"complete","ttlMs":-1,"cacheScope":"public"`), refused, "ttlMs is not 0 or more"},
	{Modern, "resources/read", result(`"contents":[],"resultType":"complete"`), refused, "ttlMs is missing"},
	{Modern, "tools/call", result(`"resultType":"complete","content":[],"structuredContent":[]`), fits, ""},
	{Modern, "tools/call", result(`"content":[]`), refused, "resultType is missing"},
	{Modern, "tools/call", result(`"resultType":"complete"`), refused, "content is missing"},
}

func inspected(heard ...Heard) (events []journal.Event) {
	var in Inspector
	for _, h := range heard {
		in.Inspect(h, func(e journal.Event) { events = append(events, e) })
	}
	return events
}

func TestRepliesAreHeldToTheirRevision(t *testing.T) {
	for _, c := range replies {
		h := Heard{Message: gjson.Parse(c.reply), Answers: c.method, Revision: c.revision}
		got := inspected(h, h)
		if len(got) != 1 || got[0].Outcome != c.want || !strings.Contains(got[0].Text, c.words) || strings.Contains(got[0].Text, "secret") {
			t.Errorf("%s: got %+v, want %s with %q", c.reply, got, c.want, c.words)
		}
	}
}

func TestWhatIsNoFinalResult(t *testing.T) {
	for _, c := range []struct {
		Heard
		want journal.Outcome
	}{
		{Heard{Message: gjson.Parse(result(`"resultType":"input_required"`)), Answers: "tools/call", Revision: Modern}, fits},
		{Heard{Message: gjson.Parse(result(``)), Answers: "server/discover", Revision: Modern}, fits},
		{Heard{Message: gjson.Parse(blocks(``)), Answers: "tools/call", Revision: Batching, Batched: true}, fits},
		{Heard{Message: gjson.Parse(blocks(``)), Answers: "tools/call", Revision: session, Batched: true}, tolerated},
		{Heard{Message: gjson.Parse(`{"jsonrpc":"2.0","method":"notifications/message","params":{"level":"warn","data":1}}`)}, tolerated},
	} {
		if got := inspected(c.Heard); len(got) != 1 || got[0].Outcome != c.want {
			t.Errorf("%+v: got %+v", c, got)
		}
	}
}

// A reply fails the check exactly if an official client refuses it.
func TestTheOfficialClientsAgree(t *testing.T) {
	modules := os.Getenv("MCPQUAKE_NODE_MODULES")
	if modules == "" {
		t.Skip("MCPQUAKE_NODE_MODULES is not set")
	}
	var cases []string
	for _, c := range replies {
		cases = append(cases, fmt.Sprintf(`{"revision":%q,"method":%q,"reply":%s}`, c.revision, c.method, c.reply))
	}
	cmd := exec.CommandContext(t.Context(), "node", "testdata/official.cjs")
	cmd.Env, cmd.Stdin, cmd.Stderr = append(os.Environ(), "NODE_PATH="+modules), strings.NewReader("["+strings.Join(cases, ",")+"]"), os.Stderr
	out, err := cmd.Output()
	var refusals []bool
	if err != nil || json.Unmarshal(out, &refusals) != nil || len(refusals) != len(replies) {
		t.Fatalf("%v: %s", err, out)
	}
	for i, c := range replies {
		if refusals[i] != (c.want == refused) {
			t.Errorf("on %s, %s: refused is %t", c.revision, c.reply, refusals[i])
		}
	}
}
