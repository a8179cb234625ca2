package template

import (
	"encoding/json"
	"slices"
	"testing"
)

var values = map[string]string{"n": `12345678901234567890`, "s": `"a\"b\n"`, "o": `{"k":"v"}`, "row.Größe": `"XL"`}

func value(name string) string { return values[name] }

func TestFill(t *testing.T) {
	for _, c := range []struct {
		json  string
		typed bool
		want  string
	}{
		{`{"a":"{{n}}","b":["{{ o }}","{{s}}"]}`, true, `{"a":12345678901234567890,"b":[{"k":"v"},"a\"b\n"]}`},
		{`"<{{n}}|{{s}}|{{o}}>"`, true, `"<12345678901234567890|a\"b\n|{\"k\":\"v\"}>"`},
		{`{"{{n}}":"{{n}}"}`, true, `{"12345678901234567890":12345678901234567890}`},
		{`{"uri":"{{n}}"}`, false, `{"uri":"12345678901234567890"}`},
		{`"{{row.Gr\u00f6\u00dfe}}"`, true, `"XL"`},
		{`["{{{{n}}","{{{{","{{{n}}}",{"a":{"b":"\"{{"}}]`, true, `["{{n}}","{{","{12345678901234567890}",{"a":{"b":"\"{{"}}]`},
	} {
		if got := Parse(c.json, c.typed).Fill(value); got != c.want {
			t.Errorf("%s gives %s, want %s", c.json, got, c.want)
		}
	}
	if got := Parse(`{"a":"{{x}} {{{{y}}","b":"{{row.z}}"}`, true).Names(); !slices.Equal(got, []string{"x", "row.z"}) {
		t.Errorf("the names are %q", got)
	}
}

func FuzzEscapedTextStandsForItself(f *testing.F) {
	for _, seed := range []string{"{{n}}", "{{{n}}}", "{{{{{", `a"{{ }}\`, "{ {{{a}}"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		text = string([]rune(text))
		encoded, _ := json.Marshal(Escape(text))
		var got string
		if err := json.Unmarshal([]byte(Parse(string(encoded), true).Fill(value)), &got); err != nil || got != text {
			t.Errorf("%q came back as %q, %v", text, got, err)
		}
	})
}
