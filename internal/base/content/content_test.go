package content

import (
	"testing"

	"github.com/tidwall/gjson"
)

func TestOf(t *testing.T) {
	for _, c := range []struct{ method, result, want string }{
		{"tools/call", `{"content":[{"type":"text","text":"x"}],"structuredContent":{"a":1}}`, `{"a":1}`},
		{"tools/call", `{"content":[{"type":"image"},{"type":"text","text":"[1]"}],"structuredContent":null}`, `[1]`},
		{"tools/call", `{"content":[{"type":"text","text":"a"},{"type":"text","text":"b"}]}`, `"a\nb"`},
		{"resources/read", `{"contents":[{"uri":"u","text":"{\"a\":1}"}]}`, `{"a":1}`},
		{"prompts/get", `{"messages":[{"content":{"type":"text","text":"hi"}}]}`, `"hi"`},
		{"tools/list", `{"tools":[]}`, `{"tools":[]}`},
	} {
		if got := Of(c.method, gjson.Parse(c.result)).JSON; got != c.want {
			t.Errorf("%s has the content %s, want %s", c.result, got, c.want)
		}
	}
}

func TestLacks(t *testing.T) {
	said := Content{JSON: `{"n": 1.0, "big": 9007199254740993, "s": "\u00e9", "o": {"k": null, "l": [1, {"x": 2}]}, "a.b": 3, "none": [ ], "text": "{\"k\":1}"}`}
	for want, difference := range map[string]string{
		`{}`: "", `{"n":1,"s":"é","none":[]}`: "", `{"o":{"k":null,"l":[1]}}`: "", `{"o.l.1.x":2,"a.b":3}`: "",
		`{"n":"1"}`:                `n is 1, not "1"`,
		`{"big":9007199254740992}`: "big is 9007199254740993, not 9007199254740992",
		`{"o":{"l":[1,{"x":3}]}}`:  "o.l.1.x is 2, not 3",
		`{"gone":null}`:            "gone is absent, not null",
		`{"o":{"l":[]}}`:           `o.l is [1,{"x":2}], not []`,
		`{"*":1}`:                  "* is absent, not 1",
		`{"text":{"k":1}}`:         "text.k is absent, not 1",
	} {
		if got := said.Lacks(want); got != difference {
			t.Errorf("%s: got %q, want %q", want, got, difference)
		}
	}
}

func TestCheckPath(t *testing.T) {
	for path, sound := range map[string]bool{"id": true, ".": true, "items.0.name": true, "$ref": true, "items.#": true,
		"$.id": false, ".id": false, "items[0].id": false, "a..b": false, "a.": false} {
		if err := CheckPath(path); (err == nil) != sound {
			t.Errorf("%s: %v", path, err)
		}
	}
}
