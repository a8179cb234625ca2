package secret

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
)

func TestScrub(t *testing.T) {
	var s Set
	s.Add("Bearer sk-live-0123456789abcdef", "hunter2", "on", "")
	for text, want := range map[string]string{
		"bad token sk-live-0123456789abcdef, sorry":        "bad token [redacted], sorry",
		"sk-live-0123456789abcdefsk-live-0123456789abcdef": "[redacted]",
		"hunter2hunter2":         "[redacted][redacted]",
		"cut short: sk-live-012": "cut short: [redacted]",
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

func TestASecretIsHiddenWhole(t *testing.T) {
	const key = "-----BEGIN MADE UP KEY-----\nDUMMYbodyOfTheKey\nDUMMYsecondLine\n-----END MADE UP KEY-----"
	s := NewSet("correct horse battery staple", key, "it's  mine")
	for text, want := range map[string]string{
		"no: correct horse battery staple.":                "no: [redacted].",
		"?p=correct%20horse%20battery%20staple":            "?p=[redacted]",
		"a horse, and a staple":                            "",
		"no: " + key + ".":                                 "no: [redacted].",
		"no: " + strconv.Quote(key):                        `no: "[redacted]"`,
		"12:00 DUMMYbodyOfTheKey\r\n12:00 DUMMYsecondLine": "12:00 [redacted]\r\n12:00 [redacted]",
		`'it'\''s  mine' it's mine`:                        `'[redacted]' [redacted]`,
	} {
		if got := s.Scrub(text); got != cmp.Or(want, text) {
			t.Errorf("Scrub(%q) = %q", text, got)
		}
	}
}

func TestNamesGoByTheirWords(t *testing.T) {
	for _, name := range strings.Fields(`GITHUB_PAT db_pass DB_PWD PGPASSWORD personalToken APIKey x-api-key --key license_key Authorization AUTH_HEADER
		SLACK_WEBHOOK_URL client_secret token2 spring.datasource.password`) {
		if !Named(name) {
			t.Errorf("%s is taken for ordinary", name)
		}
	}
	for _, name := range strings.Fields(`author monkey keyword PATH passenger max_tokens page_token progressToken idempotency_key secret_name
		cookie_count password_min_length --no-auth --token-env TOKEN_URL WWW-Authenticate KeyError`) {
		if Named(name) {
			t.Errorf("%s is taken for secret", name)
		}
	}
}

// In each text, a secret stands between « and ».
func TestANameOrAShapeGivesASecretAwayWhereverItStands(t *testing.T) {
	for _, marked := range []string{
		`{"user":"ann","password":"«a \"b\" c»","pin":1234,"key":"colour","auth":{"type":"basic","user":"ann","code":"«x»"}}`,
		` [{"name":"Authorization","value":"Basic «YW5u»"}, {"name":"colour","value":"red"}, {"key":"«0123456789abcdef»"}]`,
		`{"body":"{\"user\":\"ann\",\"password\":\"«a\\\"b»\",\"n\":1}"}`,
		`bad request: {"a":{"api_key":"«abc»"},"token":null,"secret":"«cut sho»`,
		`{ user: 'ann', password: '«abc»' }`,
		`https://example.org/v1?api_key=«abc»&v=2&key=«d»#top`,
		`postgres://app:«s3c@ret»@db:5432/shop http://127.0.0.1:3000/a@b postgres://app:${PASSWORD}@db`,
		`curl -H 'X-Api-Key: «abc123»' -H "Authorization: Bearer «abc»" --password «hunter» --key=«/abc+def» localhost`,
		`Server=db;User Id=sa;Password=«a b»;Timeout=3`,
		"Cookie: «sid=a1; theme=dark»\nAccept: text/html",
		`TOKEN=«abc» DB_PASS="«a b»" API_KEY= node server.js --token $TOKEN --key ./tls.key --auth none --token {upstream_token}`,
		`«ghp_0123456789abcdefgh», «sk-ant-api03-0123456789abcdefXYZ», «eyJhbGciOiJI.eyJzdWIiOiIx.c2ln» and Bearer «0123456789abcdef».`,
		"«-----BEGIN RSA PRIVATE KEY-----\nabc\n-----END RSA PRIVATE KEY-----» is bad",
		`sk-learn-upgrade-to-version-2 docs/sk_buff_handling_notes.md`,
		`invalid token: expired; api_key: Required; at /app/auth.js:120:15; pass --token to sign in; KeyError: 'x'`,
		`Bearer resource_metadata="http://127.0.0.1/.well-known", error="invalid_token"`,
	} {
		text := strings.NewReplacer("«", "", "»", "").Replace(marked)
		if got := new(Set).Replace(text, mark); got != marked {
			t.Errorf("got  %s\nwant %s", got, marked)
		}
	}
}

func mark(value string) string { return "«" + value + "»" }

func TestInACommandASecretIsItsWholeWord(t *testing.T) {
	for _, marked := range [][]string{
		{"srv", "--password", "«it's $1 & more»", "--port", "3000"},
		{"srv", "--api-key=«a b;c»", "DB_PASS=«-x y»", "--header", "Authorization: Bearer «a b»"},
		{"srv", "--config", `{"apiKey":"«x»"}`, "--auth", "--verbose", "--no-auth", "start"},
		{"sh", "-c", "TOKEN=«abc» node auth-server streamableHttp"},
		{"srv", "--key", os.Args[0]},
	} {
		var words []string
		for _, word := range marked {
			words = append(words, strings.NewReplacer("«", "", "»", "").Replace(word))
		}
		if got := new(Set).ReplaceWords(words, mark); !slices.Equal(got, marked) {
			t.Errorf("got  %q\nwant %q", got, marked)
		}
	}
}

func TestInheritedSecrets(t *testing.T) {
	for name, value := range map[string]string{"SOME_KEY": "/0123456789", "DATABASE_URL": "postgres://app:p%40ssword@db/shop",
		"AUTH_ON": "short", "OLDPWD": "/no/such/folder", "GIT_AUTHOR_NAME": "Somebody Else", "GOOGLE_CREDENTIALS": os.Args[0]} {
		t.Setenv(name, value)
	}
	got := NewSet(Inherited()...).Scrub("/0123456789 p@ssword short /no/such/folder Somebody Else " + os.Args[0])
	if want := "[redacted] [redacted] short /no/such/folder Somebody Else " + os.Args[0]; got != want {
		t.Errorf("got %s", got)
	}
}

func FuzzScrub(f *testing.F) {
	for _, seed := range []string{`{"token":"Bearer "}`, `token=\"`, `--key`, `a://:@`, `{"\u0074oken":"\u0042earer x"}`, "password: '\\"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if got := NewSet("hunter2").Replace(text, func(value string) string { return value }); got != text {
			t.Errorf("%q became %q", text, got)
		}
		In(text)
	})
}

func TestOldSecretsAreLetGo(t *testing.T) {
	s := NewSet("given-at-the-start")
	for i := range kept + 10 {
		s.Add(fmt.Sprintf("%08d-token", i))
	}
	if len(s.byStem) != kept+1 || s.Scrub("given-at-the-start") != Mask {
		t.Errorf("holds %d secrets, want the first and the last %d", len(s.byStem), kept)
	}
	if newest := fmt.Sprintf("%08d-token", kept+9); s.Scrub(newest) != Mask {
		t.Errorf("the newest secret shows: %q", s.Scrub(newest))
	}
}
