package secret

import (
	"cmp"
	"fmt"
	"slices"
	"testing"
)

func TestScrub(t *testing.T) {
	var s Set
	s.Add("Bearer sk-live-0123456789abcdef", "hunter2", "on", "")
	for text, want := range map[string]string{
		"bad token sk-live-0123456789abcdef, sorry":           "bad token [redacted], sorry",
		"sk-live-0123456789abcdefsk-live-0123456789abcdef":    "[redacted][redacted]",
		"cut short: sk-live-012":                              "cut short: [redacted]",
		"cut short: sk-live-012… (the call may have run)":     "cut short: [redacted]… (the call may have run)",
		"sk-live-0 is how other keys start too":               "sk-live-0 is how other keys start too",
		"password hunter2 refused on a Bearer scheme request": "password [redacted] refused on a Bearer scheme request",
	} {
		if got := s.Scrub(text); got != want {
			t.Errorf("Scrub(%q) = %q, want %q", text, got, want)
		}
	}
}

func TestEscapedSecretsAreHidden(t *testing.T) {
	var s Set
	s.Add(`a"b\c/<d>&0123`)
	for _, text := range []string{`a"b\c/<d>&0123`, `a\"b\\c/<d>&0123`, `a\"b\\c\/<d>&0123`, `a\\\"b\\\\c/<d>&0123`,
		`a\"b\\c/\u003cd\u003e\u00260123`, `a%22b%5Cc%2F%3Cd%3E%260123`} {
		if got := s.Scrub("got " + text + "."); got != "got [redacted]." {
			t.Errorf("%s became %s", text, got)
		}
	}
}

func TestSecretsInAnEnvironment(t *testing.T) {
	pairs := []string{"API_KEY=sk-0123456789", "AUTH_ENABLED=false", "SSH_AUTH_SOCK=/run/agent.sock", "HOME=/home/someone",
		"DATABASE_URL=postgres://app:p%40ssword@db/shop", "GIT_AUTHOR_NAME=Somebody"}
	if got, want := InEnvironment(pairs, true), []string{"sk-0123456789", "p%40ssword", "p@ssword"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if got := InEnvironment([]string{"PASSWORD=short"}, false); !slices.Equal(got, []string{"short"}) {
		t.Errorf("of a variable that was given for the server: %q", got)
	}
}

func TestOldSecretsAreLetGo(t *testing.T) {
	var s Set
	for i := range kept + 10 {
		s.Add(fmt.Sprintf("%08d-token", i))
	}
	if len(s.byStem) != kept {
		t.Errorf("holds %d secrets, want %d", len(s.byStem), kept)
	}
	if newest := fmt.Sprintf("%08d-token", kept+9); s.Scrub(newest) != Mask {
		t.Errorf("the newest secret shows: %q", s.Scrub(newest))
	}
}

func TestMaskCommand(t *testing.T) {
	for line, want := range map[string]string{
		"server --api-key sk-0123456789 --port 3000":                          "server --api-key *** --port 3000",
		"env GITHUB_TOKEN=ghp_0123456789 server":                              "env GITHUB_TOKEN=*** server",
		"proxy --header 'Authorization: Bearer 0123456789' url":               "proxy --header 'Authorization: Bearer ***' url",
		"proxy 'https://example.org/mcp?apiKey=0123456789&v=2'":               "proxy 'https://example.org/mcp?apiKey=***&v=2'",
		"gateway --token {upstream_token} --key ./server.key":                 "",
		"server postgres://app:s3c@ret@db:5432/shop":                          "server postgres://app:***@db:5432/shop",
		"server postgres://app:${PASSWORD}@db/shop http://127.0.0.1:3000/a@b": "",
		"node auth-server streamableHttp --auth none":                         "",
		"server --password $DATABASE_PASSWORD":                                "",
	} {
		if got := MaskCommand(line); got != cmp.Or(want, line) {
			t.Errorf("MaskCommand(%q) = %q", line, got)
		}
	}
}
