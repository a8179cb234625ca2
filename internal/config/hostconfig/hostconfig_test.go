package hostconfig

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

const files = `{"files": {"command": "srv", "args": ["--port", 80], "env": {"Debug": true}, "disabled": false, "autoApprove": ["a"]}}`

func one(entry string) []byte { return []byte(`{"mcpServers": {"s": ` + entry + `}}`) }

func TestEveryHostsLayoutGivesTheSameServer(t *testing.T) {
	want := Server{Name: "files", Written: "srv --port 80", Command: []string{"srv", "--port", "80"},
		Env: map[string]string{"Debug": "true"}, Transport: "stdio"}
	plain := `{"mcpServers": ` + files + `}`
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(plain)
	path := filepath.Join(t.TempDir(), "mcp.json")
	for _, content := range []string{
		plain,
		`{"inputs": [{"id": "key"}], "servers": ` + files + `}`,
		`{"editor.tabSize": 2, "mcp": {"servers": ` + files + `}}`,
		`{"mcp.servers": ` + files + `}`,
		"\uFEFF// mine\r\n{\r\n/* all */ \"MCPServers\": " + files + ",\r\n} // end",
		wide,
	} {
		if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
		if got, err := Load(path, ""); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q: got %+v, %v", content, got, err)
		}
	}
}

func TestTransports(t *testing.T) {
	for entry, want := range map[string]string{
		`{"url": "u"}`:                              "",
		`{"serverUrl": "u"}`:                        "",
		`{"httpUrl": "u"}`:                          "http",
		`{"url": "u", "type": "http"}`:              "http",
		`{"url": "u", "type": "streamable-http"}`:   "http",
		`{"url": "u", "type": "streamableHttp"}`:    "http",
		`{"url": "u", "type": "SSE"}`:               "sse",
		`{"url": "u", "transport": "sse"}`:          "sse",
		`{"url": "u", "transport": {"retries": 1}}`: "",
	} {
		if got, err := parse("f", one(entry), "s"); err != nil || got.Transport != want || got.URL != "u" {
			t.Errorf("%s: got %+v, %v", entry, got, err)
		}
	}
}

func TestVariables(t *testing.T) {
	t.Setenv("X", "${Y}")
	t.Setenv("EMPTY", "")
	t.Setenv("MCPQUAKE_INPUT_API_KEY", "typed")
	project := t.TempDir()
	path := filepath.Join(project, ".vscode", "mcp.json")
	got, err := parse(path, one(`{"command": "${X}", "cwd": "sub", "env": {"A": "${input:api-key}"},
		"args": ["${env:X}", "${NOT_SET_ANYWHERE:-a:b}", "${EMPTY:-d}", "${EMPTY}", "$X", "${workspaceFolder}"]}`), "")
	if want := []string{"${Y}", "${Y}", "a:b", "d", "", "$X", project}; err != nil || !reflect.DeepEqual(got.Command, want) ||
		got.Env["A"] != "typed" || got.Dir != filepath.Join(project, "sub") {
		t.Errorf("got %+v, %v", got, err)
	}
	got, err = parse(path, one(`{"url": "http://h/${EMPTY:-p}", "headers": {"A": "Bearer ${input:api-key}"}}`), "")
	if err != nil || got.URL != "http://h/p" || got.Headers["A"] != "Bearer typed" {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestAnotherEntrysFlawsDoNotMatter(t *testing.T) {
	content := `{"servers": {"a": {"command": "${NOT_SET_ANYWHERE}", "args": 1}, "b": {"command": "srv"}}}`
	if got, err := parse("f", []byte(content), "b"); err != nil || got.Name != "b" {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestRefusals(t *testing.T) {
	const two = `{"servers": {"files": {}, "web": {}}}`
	for _, c := range [][3]string{
		{two, "", "f has 2 servers; choose one with --server: files, web"},
		{two, "file", `unknown server "file"; did you mean "files"?`},
		{two, "web", `neither a "command" nor a "url"`},
		{" ", "", "f: the file is empty"},
		{"{}", "", "no servers here"},
		{"[]", "", "expected an object"},
		{"{\n\"servers\": {\n\"a\" {}}}", "", "f: not valid JSON: line 3"},
		{strings.Repeat("[", 1<<20), "", "over the limit"},
		{string(one(`{"command": "a", "args": "b"}`)), "", `"args": expected a list`},
		{string(one(`{"command": "a", "url": "b"}`)), "", `add a "type"`},
		{string(one(`{"type": "http", "command": "a"}`)), "", `no "url"`},
		{string(one(`{"type": "websocket", "url": "a"}`)), "", `unknown type "websocket"`},
		{string(one(`{"url": "u", "headers": {"A": "${NOT_SET_ANYWHERE}"}}`)), "", `"NOT_SET_ANYWHERE", which is not set`},
		{string(one(`{"command": "${input:my-key}"}`)), "", "environment variable MCPQUAKE_INPUT_MY_KEY"},
		{string(one(`{"command": "${command:pick}"}`)), "", "known only to the editor"},
	} {
		if _, err := parse("f", []byte(c[0]), c[1]); err == nil || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("%.60s\n got %v\nwant %s", c[0], err, c[2])
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{`{"servers": ` + files + `}`, string(one(`{"url": "${A:-b}"}`)), string(one("null")), "/*", `{"mcp": 1}`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if got, err := parse("f", data, ""); err == nil && (got.Transport == "stdio") != (len(got.Command) > 0) {
			t.Errorf("%q gives %+v", data, got)
		}
	})
}
