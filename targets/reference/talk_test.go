package reference

import (
	"bufio"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/tidwall/gjson"
	"golang.org/x/oauth2/clientcredentials"
)

func declaring(message string) string {
	return strings.Replace(message, `apabilities":{}`, `apabilities":{"elicitation":{},"sampling":{}}`, 1)
}

func (s *served) postModern(tool, params string, headers ...string) *http.Response {
	s.Helper()
	body := declaring(request(1, "tools/call", fmt.Sprintf(`%s,"name":%q,%s`, modernMeta, tool, params)))
	return s.do("POST", s.url, body, append(headers, "Mcp-Protocol-Version", modern, "Mcp-Method", "tools/call", "Mcp-Name", tool)...)
}

func TestProgressComesBeforeTheReplyAndOnlyIfAskedFor(t *testing.T) {
	s := serve(t, Options{})
	session := s.open(legacy)
	stream := bufio.NewReader(s.post(session, request(1, "tools/call", `"name":"progress","arguments":{"steps":2,"message":"m"},"_meta":{"progressToken":"p"}`)).Body)
	expect(t, nextData(t, stream), "params.[progressToken,progress,total]", `["p",1,2]`)
	expect(t, nextData(t, stream), "params.progress", "2")
	expect(t, nextData(t, stream), text, "m")
	expect(t, read(t, s.post(session, call(2, "progress", `"message":"m"`))), text, "m")
}

func TestTheServerAsksOnlyWhatWasDeclared(t *testing.T) {
	s := serve(t, Options{})
	for tool, c := range map[string][3]string{
		"elicit": {"elicitation/create", `{"action":"accept","content":{"answer":"yes"}}`, "content.answer"},
		"sample": {"sampling/createMessage", `{"role":"assistant","model":"m","content":{"type":"text","text":"yes"}}`, "content.text"},
	} {
		method, answer, path := c[0], c[1], "result.structuredContent."+c[2]
		expect(t, read(t, s.post(s.open(legacy), call(1, tool, ""))), "result.structuredContent.error.code", "undeclared")

		session := s.post("", declaring(initialize(legacy))).Header.Get("Mcp-Session-Id")
		stream := bufio.NewReader(s.post(session, call(1, tool, "")).Body)
		asked := nextData(t, stream)
		expect(t, asked, "method", method)
		expectStatus(t, s.post(session, `{"jsonrpc":"2.0","id":`+gjson.Get(asked, "id").Raw+`,"result":`+answer+`}`), 202)
		expect(t, nextData(t, stream), path, "yes")

		expect(t, read(t, s.postModern(tool, `"arguments":{}`)), "result.[resultType,inputRequests.answer.method]", `["input_required","`+method+`"]`)
		expect(t, read(t, s.postModern(tool, `"arguments":{},"inputResponses":{"answer":`+answer+`}`)), path, "yes")
	}
}

func TestAChangeIsAnnouncedAndListed(t *testing.T) {
	s := serve(t, Options{})
	listener := s.open(legacy)
	stream := bufio.NewReader(s.do("GET", s.url, "", "Mcp-Session-Id", listener).Body)
	read(t, s.post(s.open(legacy), call(1, "change-tools", `"times":2`)))
	for range 2 {
		expect(t, nextData(t, stream), "method", "notifications/tools/list_changed")
	}
	expect(t, read(t, s.post(listener, request(1, "tools/list", ""))), `result.tools.#(name%"changed-*")#.name`, `["changed-2"]`)
}

func TestAReplyWaitsForItsStreamToBeResumed(t *testing.T) {
	s := serve(t, Options{})
	session := s.open(legacy)
	var id string
	_, err := fmt.Sscanf(read(t, s.post(session, call(1, "resume", `"message":"m"`))), "id: %s\nretry: 100\ndata: \n", &id)
	must(t, err)
	expect(t, nextData(t, bufio.NewReader(s.do("GET", s.url, "", "Mcp-Session-Id", session, "Last-Event-ID", id).Body)), text, "m")
	expect(t, read(t, s.post(s.open("2025-06-18"), call(1, "resume", `"message":"m"`))), text, "m")
}

func TestAModernOnlyServer(t *testing.T) {
	s := serve(t, Options{Protocol: ModernOnly})
	expect(t, expectStatus(t, s.post("", initialize(legacy)), 400), "error.[code,data.supported]", `[-32022,["2026-07-28"]]`)
	expectStatus(t, s.do("GET", s.url, ""), 405)
	discovered := s.do("POST", s.url, request(1, "server/discover", modernMeta), "Mcp-Protocol-Version", modern, "Mcp-Method", "server/discover")
	expect(t, read(t, discovered), "result.supportedVersions", `["2026-07-28"]`)
	const args = `"arguments":{"region":"eu","message":"m"}`
	expect(t, expectStatus(t, s.postModern("region", args), 400), "error.code", "-32020")
	expect(t, read(t, s.postModern("region", args, "Mcp-Param-Region", "eu")), text, "m")
}

func TestANumberedServerTagsItsTools(t *testing.T) {
	s := serve(t, Options{Number: 2})
	session := s.open(legacy)
	if tool := gjson.Get(read(t, s.post(session, request(1, "tools/list", ""))), `result.tools.#(name=="wait2")`); !strings.Contains(tool.Get("description").Str, Tag("wait", 2)) ||
		!strings.Contains(tool.Get("inputSchema").Raw, Tag("wait", 2)) {
		t.Errorf("no tag in %s", tool.Raw)
	}
	reply := read(t, s.post(session, call(2, "unicode2", `"n":1000`)))
	if got := gjson.Get(reply, text).Str; utf8.RuneCountInString(got) != 1000 || len(got) < 2000 || got != gjson.Get(reply, "result.structuredContent.text").Str {
		t.Errorf("got %.200s", reply)
	}
	expect(t, read(t, s.post(session, request(3, "prompts/get", `"name":"summary2","arguments":{"topic":"it"}`))), "result.messages.0.content.text", "Summarize it.")
}

func TestAChallengeLeadsToATokenForClientCredentials(t *testing.T) {
	s := serve(t, Options{OAuth: true})
	_, address, _ := strings.Cut(s.post("", initialize(legacy)).Header.Get("WWW-Authenticate"), "resource_metadata=")
	resource := read(t, s.do("GET", strings.Trim(address, `"`), ""))
	expect(t, resource, "resource", s.url)
	metadata := read(t, s.do("GET", gjson.Get(resource, "authorization_servers.0").Str+"/.well-known/oauth-authorization-server", ""))
	defer http.DefaultClient.CloseIdleConnections()
	config := clientcredentials.Config{ClientID: "user-3", ClientSecret: "wrong", TokenURL: gjson.Get(metadata, "token_endpoint").Str}
	if _, err := config.Token(t.Context()); err == nil || !strings.Contains(err.Error(), "invalid_client") {
		t.Errorf("with a wrong secret: %v", err)
	}
	config.ClientSecret = clientSecret
	token, err := config.Token(t.Context())
	must(t, err)
	expectStatus(t, s.do("POST", s.url, initialize(legacy), "Authorization", "Bearer "+token.AccessToken), 200)
}
