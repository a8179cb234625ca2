package scenario

import (
	"os"
	"regexp"
	"strings"
	"testing"
)

func TestStarterNamesAVariableForEachSecret(t *testing.T) {
	inFolder(t)
	starter := start(t, "s.yaml", `init --url 'http://me:hush1@127.0.0.1:{port}/mcp?key=hush2&v=2&sig=hush3-is-long' --env DB=mysql://a:hush4@db --env GITHUB_PAT=hush7 `+
		`-- srv 'postgres://app:hush5@db/my shop' --api-key 'hush6 hush6' --config '{"apiKey":"hush8"}' '' '{port}'`)
	if strings.Contains(string(starter.Text), "hush") {
		t.Fatalf("a secret is in the file:\n%s", starter.Text)
	}
	for _, line := range starter.Advice {
		if _, name, found := strings.Cut(line, "export it as "); found {
			t.Setenv(strings.TrimSuffix(name, "."), "x")
		}
	}
	u := typed(t, "run s.yaml").Upstreams[0]
	equal(t, "server", []any{u.URL, u.Env, u.Command}, []any{"http://me:x@127.0.0.1:{port}/mcp?key=x&v=2&sig=x", []string{"DB=mysql://a:x@db", "GITHUB_PAT=x"},
		[]string{"srv", "postgres://app:x@db/my shop", "--api-key", "x", "--config", `{"apiKey":"x"}`, "", "{port}"}})
}

func TestStartersJourneyRunsOnceItTakesTheMixsPlace(t *testing.T) {
	inFolder(t)
	flags, sc, err := parse("init")
	must(t, err)
	starter, err := flags.Starter("s.yaml", sc, nil, []OfferedStep{{"look", `{"n":4}`, map[string]string{"item": `@after:"id: "`}}, {"get", `{"id":"{{item}}"}`, nil}})
	must(t, err)
	text := string(starter.Text)
	journey := regexp.MustCompile(`(?s)# journeys:.*?\n\n`).FindString(text)
	must(t, os.WriteFile("s.yaml", []byte(regexp.MustCompile(`(?m)^# `).ReplaceAllString(journey, "")), 0o644))
	steps := typed(t, "run s.yaml").Journeys[0].Steps
	equal(t, "steps", []any{len(steps), steps[0].Method, steps[1].Tool, string(steps[1].Args)}, []any{3, "tools/list", "look", `{"n":4}`})
	equal(t, "the chain", []any{steps[1].Save["item"], string(steps[2].Args)}, []any{`@after:"id: "`, `{"id":"{{item}}"}`})
}
