package hostconfig

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
)

func save(t *testing.T, path, content string) string {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// Each file describes the same two servers, in its host's own way.
var hosts = map[string]string{
	".vscode/mcp.json": `{"servers": {
		"near": {"command": "srv", "args": ["a"], "envFile": "${workspaceFolder}/.env"},
		"far": {"type": "http", "url": "http://h/mcp", "headers": {"Authorization": "Bearer ${env:SHOP_KEY}"}}}}`,
	".gemini/settings.json": `{"mcp": {"allowed": ["near"]}, "mcpServers": {
		"near": {"command": "srv", "args": ["a"], "env": {"KEY": "$SHOP_KEY"}, "trust": true},
		"far": {"httpUrl": "http://h/mcp", "headers": {"Authorization": "Bearer $SHOP_KEY"}}}}`,
	".github/mcp.json": `{"mcpServers": {
		"near": {"type": "local", "command": "srv", "args": ["a"], "env": {"KEY": "$SHOP_KEY"}, "tools": ["*"]},
		"far": {"type": "http", "url": "http://h/mcp", "headers": {"Authorization": "Bearer ${SHOP_KEY}"}}}}`,
	".mcp.json": `{"mcpServers": {
		"near": {"command": "srv", "args": ["a"], "env": {"KEY": "${SHOP_KEY}"}},
		"far": {"type": "http", "url": "http://h/mcp", "headers": {"Authorization": "Bearer ${SHOP_KEY}"}}}}`,
	".zed/settings.json": `{"context_servers": {
		"near": {"source": "custom", "command": "srv", "args": ["a"], "env": {"KEY": "k$Y1"}},
		"far": {"url": "http://h/mcp", "headers": {"Authorization": "Bearer k$Y1"}}}}`,
	".zed/older.json": `{"context_servers": {
		"near": {"command": {"path": "srv", "args": ["a"], "env": {"KEY": "k$Y1"}}},
		"far": {"url": "http://h/mcp", "headers": {"Authorization": "Bearer k$Y1"}}}}`,
	"opencode.json": `{"mcp": {
		"near": {"type": "local", "command": ["srv", "a"], "environment": {"KEY": "{env:SHOP_KEY}"}, "enabled": true},
		"far": {"type": "remote", "url": "http://h/mcp", "headers": {"Authorization": "Bearer {file:key.txt}"}}}}`,
	"opencode.jsonc": `{"mcp": {"servers": {
		"near": {"type": "local", "command": ["srv", "a"], "cwd": ".", "environment": {"KEY": "{env:SHOP_KEY}"}},
		"far": {"type": "remote", "url": "http://h/mcp", "headers": {"Authorization": "Bearer {env:SHOP_KEY}"}}}}}`,
	".codex/config.toml": `[projects."/x"]
		trust_level = "trusted"
		[mcp_servers.near]
		command = "srv"
		args = ["a"]
		env = { KEY = "k$Y1" }
		[mcp_servers.far]
		url = "http://h/mcp"
		bearer_token_env_var = "SHOP_KEY"
		env_http_headers = { X-Region = "NOT_SET_ANYWHERE" }`,
}

func TestEachHostsFileHoweverItWasSaved(t *testing.T) {
	t.Setenv("SHOP_KEY", "k$Y1")
	for file, clean := range hosts {
		comment := map[bool]string{true: "# mine\n", false: "// mine\n"}[strings.HasSuffix(file, ".toml")]
		for form, saved := range map[string]func(string, string) string{
			"clean":   func(_, s string) string { return s },
			"windows": func(comment, s string) string { return "\uFEFF" + strings.ReplaceAll(comment+s+"\n", "\n", "\r\n") },
		} {
			project := t.TempDir()
			save(t, filepath.Join(project, ".env"), saved("# mine\n", "export KEY=k$Y1"))
			save(t, filepath.Join(project, "key.txt"), saved("", "k$Y1"))
			path := save(t, filepath.Join(project, file), saved(comment, clean))
			want := Server{Name: "near", Written: "srv a", Command: []string{"srv", "a"}, Env: map[string]string{"KEY": "k$Y1"}, Dir: project, Transport: "stdio"}
			if got, err := Load(path, "near"); err != nil || !reflect.DeepEqual(got, want) {
				t.Errorf("%s, %s: got %+v, %v", file, form, got, err)
			}
			got, err := Load(path, "far")
			if err != nil || got.URL != "http://h/mcp" || got.Notes != nil || !reflect.DeepEqual(got.Headers, map[string]string{"Authorization": "Bearer k$Y1"}) {
				t.Errorf("%s, %s: got %+v, %v", file, form, got, err)
			}
		}
	}
}

func TestAUsersOwnFileStartsServersWhereMcpquakeRuns(t *testing.T) {
	home := t.TempDir()
	t.Setenv("HOME", home)
	for _, file := range []string{".gemini/settings.json", ".config/opencode/opencode.json", "notes/mcp.json"} {
		if got, err := Load(save(t, filepath.Join(home, file), string(one(`{"command": "srv"}`))), ""); err != nil || got.Dir != "" {
			t.Errorf("%s: got %+v, %v", file, got, err)
		}
	}
}

func TestTheProjectThatMcpquakeRunsInComesFirst(t *testing.T) {
	shop, blog := t.TempDir(), t.TempDir()
	file := fmt.Appendf(nil, `{"mcpServers": {"db": {"command": "anywhere"}}, "projects": {
		%q: {"mcpServers": {"db": {"command": "${workspaceFolderBasename}"}, "twice": {"command": "a"}}},
		%q: {"mcpServers": {"posts": {"command": "posts"}, "twice": {"command": "b"}}}}}`, shop, blog)
	for _, c := range []struct{ from, name, command, dir string }{
		{shop, "db", filepath.Base(shop), shop},
		{shop, "twice", "a", shop},
		{shop, "posts", "posts", blog},
		{t.TempDir(), "", "anywhere", ""},
	} {
		t.Chdir(c.from)
		if got, err := parse("f", file, c.name); err != nil || got.Command[0] != c.command || got.Dir != c.dir {
			t.Errorf("%+v: got %+v, %v", c, got, err)
		}
	}
	if _, err := parse("f", file, "twice"); err == nil || !strings.Contains(err.Error(), "2 projects have a server") {
		t.Errorf("got %v", err)
	}
}

func TestAProjectHasNoneOfItsParentsServers(t *testing.T) {
	home := t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("USERPROFILE", home)
	work := filepath.Join(home, "work")
	file := fmt.Appendf(nil, `{"mcpServers": {"db": {"command": "user"}}, "projects": {%q: {"mcpServers": {"db": {"command": "home"}}},
		%q: {"mcpServers": {"db": {"command": "work"}}}, %q: {"mcpServers": {}}}}`, home, work, filepath.Join(work, "shop"))
	save(t, filepath.Join(work, "clone", ".git"), "")
	for from, want := range map[string]string{".": "home", "other": "user", "work/notes": "work", "work/shop/src": "user", "work/clone/src": "user"} {
		t.Chdir(filepath.Dir(save(t, filepath.Join(home, from, "file"), "")))
		if got, err := parse("f", file, "db"); err != nil || got.Command[0] != want {
			t.Errorf("in %s: got %+v, %v", from, got, err)
		}
	}
}

func TestAnEnvFileKeepsItsBackslashes(t *testing.T) {
	want := map[string]string{"A": `C:\Users\me\`, "B": `^\d+$`, "C": "two\nlines", "D": `C:\new`, "E": `say \"so\" twice`, "F": `\\host\a`}
	path := save(t, filepath.Join(t.TempDir(), ".env"), strings.Join([]string{
		`A="C:\Users\me\"`, `B="^\d+$" # digits`, `C="two\nlines"`, `D=C:\new`, `E="say \"so\" twice"`, `F='\\host\a'`}, "\r\n"))
	if got, err := readEnvFile(path); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestWhatIsNotHonouredIsNamed(t *testing.T) {
	got, err := parse("f", one(`{"command": "srv", "sandboxEnabled": true, "startup_timeout_sec": 60, "dev": null, "disabled": true,
		"description": "d", "env": {"A": "$HOME", "B": null, "C": "pa$SWORD"}}`), "")
	want := []string{
		"it is switched off in the host, and is used all the same",
		`the variable "B" is made empty, not removed`,
		`"sandboxEnabled" is not honoured`,
		`"startup_timeout_sec" is not honoured; use --start-timeout`,
		`$HOME in "A" is sent as written, as this file's host would send it`,
	}
	if err != nil || !reflect.DeepEqual(got.Notes, want) {
		t.Errorf("got %q, %v", got.Notes, err)
	}
}

func TestAnEnvFileYieldsToEnvAndIsNeverQuoted(t *testing.T) {
	project := t.TempDir()
	path, entry := filepath.Join(project, ".vscode", "mcp.json"), one(`{"command": "srv", "envFile": ".env", "env": {"A": "own"}}`)
	if _, err := parse(path, entry, ""); err == nil || !strings.Contains(err.Error(), `"envFile": cannot read`) {
		t.Errorf("got %v", err)
	}
	save(t, filepath.Join(project, ".env"), "A=file\nB='two words'\n")
	if got, err := parse(path, entry, ""); err != nil || !reflect.DeepEqual(got.Env, map[string]string{"A": "own", "B": "two words"}) {
		t.Errorf("got %+v, %v", got, err)
	}
	for _, flawed := range []string{"A=\"hush\n", "hush hush!\n", "A=1\nhush"} {
		save(t, filepath.Join(project, ".env"), flawed)
		if _, err := parse(path, entry, ""); err == nil || strings.Contains(err.Error(), "hush") {
			t.Errorf("%q: got %v", flawed, err)
		}
	}
}

func TestBadTOMLGivesItsLine(t *testing.T) {
	if _, err := parse("config.toml", []byte("[mcp_servers.a]\ncommand = srv\n"), ""); err == nil || !strings.Contains(err.Error(), "not valid TOML: line 2") {
		t.Errorf("got %v", err)
	}
}
