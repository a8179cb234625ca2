package yamlfile

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"
)

type inner struct {
	Count int  `yaml:"count"`
	On    bool `yaml:"on"`
}

type sample struct {
	inner
	CACert  string            `yaml:"ca-cert" alias:"certificate"`
	Wait    *time.Duration    `yaml:"wait"`
	Items   []inner           `yaml:"items"`
	Labels  map[string]string `yaml:"labels"`
	Args    Object            `yaml:"args"`
	Any     json.RawMessage   `yaml:"any"`
	Located At[float64]       `yaml:"located"`
}

const clean = `count: 3
ca-cert: é.pem
wait: 1.5s
items:
  - count: 1
    on: true
labels: {Mixed: x}
args: |
  {"Key":
    1.10}
`

func TestAFileAsPeopleSaveIt(t *testing.T) {
	want := sample{inner: inner{Count: 3}, CACert: "é.pem", Wait: new(1500 * time.Millisecond),
		Items: []inner{{1, true}}, Labels: map[string]string{"Mixed": "x"}, Args: Object(`{"Key":1.10}`)}
	utf16 := func(order unicode.Endianness) string {
		s, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(clean)
		return s
	}
	for name, content := range map[string]string{
		"clean":       clean,
		"CRLF":        strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":          strings.ReplaceAll(clean, "\n", "\r"),
		"BOM":         "\uFEFF" + clean,
		"UTF-16 LE":   utf16(unicode.LittleEndian),
		"UTF-16 BE":   utf16(unicode.BigEndian),
		"blank lines": "\n" + strings.ReplaceAll(clean, "\n", "  \n\n"),
		"markers":     "---\n" + clean + "---\n# nothing\n",
		"case":        strings.NewReplacer("count", "COUNT", "ca-cert", "caCert", "true", "Yes", "1.5s", "1500 MS").Replace(clean),
		"alias":       strings.Replace(clean, "ca-cert", "certificate", 1),
		"quoted":      strings.Replace(clean, "3", `"3"`, 1),
		"merged":      strings.Replace(clean, "count: 3", "<<: {count: 3, wait: 9s}", 1),
		"one item":    strings.Replace(clean, "- count", "  count", 1),
	} {
		var got sample
		if err := Decode("f.yaml", []byte(content), &got); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestRefusals(t *testing.T) {
	bomb := "any:\n  - &a0 [x, x, x, x, x, x, x, x, x]\n"
	for i := range 20 {
		bomb += fmt.Sprintf("  - &a%d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d, ", i), 9))
	}
	wide := "any: [&a " + strings.Repeat("x", 1<<20) + strings.Repeat(", *a", 20) + "]"
	for _, c := range [][2]string{
		{"", "f.yaml: the file is empty"},
		{"\r\n\r\ncuont: 1", `f.yaml:3: unknown key "cuont"; did you mean "count"?`},
		{"zzzzzz: 1", "use one of: count, on, ca-cert"},
		{"count: 1\nCount: 2", `f.yaml:2: the key "Count" is already set on line 1`},
		{"ca-cert: a\ncertificate: b", "already set on line 1"},
		{"args:\n  a: 1\n  a: 2", "f.yaml:3: the key"},
		{"count: 1\n---\ncount: 2", "f.yaml:3: a second YAML document"},
		{"wait: 5", `f.yaml:1: wait: "5" has no unit; write 5s or 5ms`},
		{"count:", "f.yaml:1: count: the value is missing"},
		{"count:1", "a plain space after the colon"},
		{"count:\u00a01\non: true", "no-break"},
		{"labels:\n\u00a0\u00a0count: 1", "f.yaml:2: the key"},
		{"```yaml\ncount: 1\n```", "Markdown"},
		{"count: [1]", "expected a single value"},
		{"count: 2.000", "two ways"},
		{"count: 99999999999999999999", "too large"},
		{"on: maybe", "neither true nor false"},
		{"ca-cert: {port}", "put quotes around"},
		{"ca-cert: !secret x", "YAML tag"},
		{"items:\n\t- count: 1", "f.yaml:2: not valid YAML"},
		{"items:\n\t- count: 1", "indent with spaces"},
		{"count: 1\nca-cert: caf\xe9", "f.yaml:2: this is not UTF-8"},
		{"args: {zip: 01234}", "put quotes around it"},
		{"args: {n: .inf}", "no JSON number"},
		{"any: &a [*a]", "limit of 100 levels"},
		{"any: " + strings.Repeat("[", 200) + strings.Repeat("]", 200), "limit of 100 levels"},
		{bomb, "counting what aliases expand to"},
		{wide, "counting what aliases expand to"},
		{strings.Repeat("#", MaxBytes+1), "over the limit of 4 MiB"},
	} {
		if err := Decode("f.yaml", []byte(c[0]), new(sample)); err == nil || !strings.Contains(err.Error(), c[1]) {
			t.Errorf("%s\n got %v\nwant %s", Quote(c[0]), err, c[1])
		}
	}
}

func TestJSONIsExact(t *testing.T) {
	const want = `{"b":[1.10,12345678901234567890123,1e999,-0,31,0.5],"A":["1","no","2026-01-31",null,true,"<&>"],"7":{},"c":[]}`
	var got sample
	err := Decode("f.yaml", []byte(`args:
  b: [1.10, 12345678901234567890123, 1e999, -0, 0x1F, .5]
  A: ["1", no, 2026-01-31, ~, True, <&>]
  7: {}
  c: []`), &got)
	if err != nil || string(got.Args) != want {
		t.Errorf("got %s, %v", got.Args, err)
	}
}

func TestReadKeepsThePlace(t *testing.T) {
	path := filepath.Join(t.TempDir(), "f.yaml")
	if err := os.WriteFile(path, []byte("\nLocated: 2.5"), 0o644); err != nil {
		t.Fatal(err)
	}
	var got sample
	if err := Read(path, &got); err != nil {
		t.Fatal(err)
	}
	if at := got.Located; at.Or(1) != 2.5 || at.Node.Place() != path+":2: located" || at.Node.Path("f.yaml") != path {
		t.Errorf("got %v at %s", at.Value, at.Node.Place())
	}
}

func TestDurations(t *testing.T) {
	for s, want := range map[string]time.Duration{
		"0": 0, "250ms": 250 * time.Millisecond, " 1H 30m ": 90 * time.Minute, "1.5d": 36 * time.Hour, "1d2h": 26 * time.Hour,
	} {
		if got, err := ParseDuration(s); got != want || err != nil {
			t.Errorf("%q: got %v, %v", s, got, err)
		}
	}
	for _, s := range []string{"", "5", "-5", "-1s", "1 5s", "1,5s", "1d5", "1d-1h", "366d", "1e30d", "..d", "soon"} {
		if got, err := ParseDuration(s); err == nil {
			t.Errorf("%q is taken for %v", s, got)
		}
	}
}

func FuzzDecode(f *testing.F) {
	for _, seed := range []string{clean, "any: &a [*a]", "args: {a: [1, {b: ~}]}", "<<: [{count: 1}, 2]", "\xff\xfea", "any: !!float x", "? [a]\n: b"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var got sample
		if err := Decode("f.yaml", data, &got); err != nil {
			if !strings.HasPrefix(err.Error(), "f.yaml:") {
				t.Errorf("no place in %q", err)
			}
		} else if got.Args != nil && !json.Valid(got.Args) || got.Any != nil && !json.Valid(got.Any) {
			t.Errorf("not JSON: %s, %s", got.Args, got.Any)
		}
	})
}
