package scenario

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func start(t *testing.T, file, line string, tools ...Offer) Starter {
	t.Helper()
	flags, sc, err := parse(split(t, line)...)
	must(t, err)
	starter, err := flags.Starter(file, sc, tools, nil)
	must(t, err)
	must(t, os.WriteFile(file, starter.Text, 0o644))
	return starter
}

func TestStarterKeepsArgumentsAsTheyAre(t *testing.T) {
	const args = `{"big":12345678901234567890,"f":0.25,"list":[false,null],"ref":{"x":"4"}}`
	inFolder(t)
	start(t, "s.yaml", "init", Offer{Name: "t", Args: args, Enabled: true})
	equal(t, "as read back", string(typed(t, "run s.yaml").Mix[0].Args), args)
}

func TestAServersTextCannotEnableATool(t *testing.T) {
	dir := inFolder(t, "sub/keep", "")
	const odd = "x\n  - tool: drop\u2028  - tool: drop\u0085  - tool: drop\r\uffff"
	oddArgs, _ := json.Marshal(map[string]any{odd: odd})
	starter := start(t, "sub/s.yaml", "init --env API_KEY=s3cret --env MODE=1 -- ./srv 'a b' true",
		Offer{Name: "true", Description: odd, Enabled: true}, Offer{Name: odd, Description: odd, Args: string(oddArgs), Optional: []string{odd}})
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
