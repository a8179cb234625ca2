package toolargs

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/mcpquake/mcpquake/internal/base/content"
	"github.com/mcpquake/mcpquake/internal/base/toolschema"
)

func taking(name string, readOnly bool, argument, schema string) toolschema.Tool {
	return toolschema.Tool{Name: name, ReadOnly: readOnly,
		Input: `{"type":"object","required":["` + argument + `"],"properties":{"` + argument + `":` + schema + `}}`}
}

func least(m *Maker) string {
	args, err := NewSearch(m).Least()
	if err != nil {
		return ""
	}
	return string(args.JSON())
}

func TestMadeUpArgumentsKeepToTheSchema(t *testing.T) {
	const node = `"$defs": {"n": {"type": "object", "additionalProperties": false, "required": ["label", "more"], "properties": {"label": {"type": "string"}, "more": `
	for _, members := range []string{
		`"a": {"$ref": "#/$defs/n"}}, ` + node + `{"type": "array", "items": {"$ref": "#/$defs/n"}}}}}`,
		`"a": {"$ref": "#/$defs/n"}}, ` + node + `{"anyOf": [{"$ref": "#/$defs/n"}, {"type": "null"}]}}}}`,
		`"a": {"type": "array", "items": {"$ref": "#"}}}`,
		`"a": {"$ref": "#/properties/b~1c.d"}, "b/c.d": {"type": "string", "pattern": "^\\d{4}-(0[1-9]|1[0-2])$"}}`,
		`"a": {"type": "string", "pattern": "^[A-Z]+_[^_]*$", "minLength": 9}}`,
		`"a": {"enum": ["x", "y"]}, "b": {"type": "integer"}}, "oneOf": [{"properties": {"a": {"const": "y"}}, "required": ["b"]}, {"properties": {"a": {"const": "x"}}}]`,
		`"a": {"allOf": [{"type": "object", "properties": {"x": {"type": "boolean"}}, "required": ["x"]}, {"properties": {"y": {"type": "number", "minimum": 5}}, "required": ["y"]}]}}`,
		`"a": {"type": "number", "exclusiveMinimum": 0.2, "exclusiveMaximum": 0.4}}`,
		`"a": {"anyOf": [{"type": "null"}, {"type": "string", "maxLength": 2}]}}`,
		`"a": {"type": "array", "minItems": 2, "items": [{"type": "number"}, {"type": "boolean"}]}}`,
		`"a": {"type": "array", "minItems": 2, "prefixItems": [{"type": "number"}, {"type": "boolean"}]}}`,
		`"a": {"type": "array", "minItems": 2, "uniqueItems": true, "items": {"enum": [1, 2]}}}`,
		`"a": {"type": "string", "pattern": "^\\p{Extended_Pictographic}+$"}}`,
		`"a": {"type": "integer", "default": "none"}}`,
	} {
		tool := toolschema.Tool{ReadOnly: true, Input: `{"type": "object", "required": ["a"], "properties": {` + members + `}`}
		schema, err := toolschema.Compile([]byte(tool.Input))
		if err != nil {
			t.Fatal(members, err)
		}
		args := least(&Maker{Tool: tool})
		if err := schema.Validate(content.Decode(args)); err != nil {
			t.Errorf("%s\ngives %s: %v", members, args, err)
		}
	}
}

func TestASchemaThatNothingFitsGivesNoArguments(t *testing.T) {
	for _, schema := range []string{`{"$ref":"#"}`, `{"type":"string","minLength":1000000000}`, `false`,
		`{"type":"array","minItems":1000000,"items":{"$ref":"#/properties/x"}}`} {
		if args := least(&Maker{Tool: taking("t", true, "x", schema)}); args != "" {
			t.Errorf("%s: made %.100s", schema, args)
		}
	}
}

func TestValuesComeFromWhatTheToolSays(t *testing.T) {
	for _, c := range [][3]string{
		{"x", `{"type":"string","default":"d","examples":["e"]}`, "d"},
		{"x", `{"type":"string","examples":["e"],"description":"e.g. 'f'"}`, "e"},
		{"x", `{"type":"string","description":"The zone's name (e.g. 'Europe/Paris', 'UTC')"}`, "Europe/Paris"},
		{"x", `{"type":"string","description":"One of: open, closed or all."}`, "open"},
		{"x", `{"type":"string","format":"date"}`, "2024-01-31"},
		{"contact_email", `{"type":"string"}`, "someone@example.invalid"},
		{"url", `{"type":"string","description":"For example \"https://example.com/a\""}`, "https://example.invalid/"},
		{"x", `{"type":"string"}`, MadeUpText},
	} {
		if got := gjson.Get(least(&Maker{Tool: taking("t", true, c[0], c[1])}), c[0]).Str; got != c[2] {
			t.Errorf("%s: got %q, want %q", c[1], got, c[2])
		}
	}
}

func TestNoPathIsMadeUpOutsideTheFolder(t *testing.T) {
	folder := t.TempDir()
	known := new(Known)
	known.Learn(toolschema.Tool{Name: "list_files", ReadOnly: true}, Args{}, content.OfText(`["/home/ann/cv.pdf"]`))
	for name, schema := range map[string]string{
		"filename": `{"type":"string"}`, "outputPath": `{"type":"string","examples":["out.png"]}`, "saveAs": `{"type":"string"}`,
		"dir": `{"type":"string","description":"e.g. 'shots'"}`, "to": `{"type":"string","description":"Where to save the picture"}`,
		"files": `{"type":"array","items":{"type":"string"}}`,
	} {
		search := NewSearch(&Maker{Tool: taking("get_screenshot", true, name, schema), Folder: folder, Known: known})
		made := 0
		for args, ok := search.Next(""); ok; args, ok = search.Next(name + " must be one of: 'here'") {
			for _, each := range append(args.Spoiled(), args) {
				for _, path := range gjson.GetBytes(each.JSON(), name).Array() {
					made++
					if !strings.HasPrefix(filepath.Dir(path.Str), filepath.Dir(folder)) {
						t.Errorf("%s: %s", name, each.JSON())
					}
				}
			}
		}
		if made == 0 {
			t.Errorf("%s got no path", name)
		}
	}
}

func TestOnlyIDsPassFromOneToolToAnother(t *testing.T) {
	for _, c := range []struct{ source, reply, tool, argument, kind, want string }{
		{"list_items", `{"items":[{"id":"it-7","name":"a b"}]}`, "get_item", "item_id", "string", `"it-7"`},
		{"list_orders", `{"result":[{"customer":{"id":3},"id":41}]}`, "get_order", "id", "integer", `41`},
		{"list_orders", `{"result":[{"id":41,"customer":{"id":3}}]}`, "get_customer", "customerId", "string", `"3"`},
		{"list_tables", `["users","orders"]`, "describe", "table", "string", `"users"`},
		{"list_tables", "Tables:\n- users\n- orders", "describe", "table_name", "string", `"users"`},
		{"list_movies", `["m-1"]`, "describe", "movie", "string", `"m-1"`},
		{"snapshot", `button "Go" [ref=e12]`, "inspect", "ref", "string", `"e12"`},
		{"list_tickets", `{"result":"#17 The printer burns"}`, "show", "ticket_id", "integer", `17`},
		{"list_users", `[{"password":"hunter2","note":"private","api_key":"k1"}]`, "search", "note", "string", `"example"`},
		{"list_users", `[{"api_key":"k1","token":{"id":"k2"}}]`, "get", "key", "string", `"example"`},
	} {
		known := new(Known)
		known.Learn(toolschema.Tool{Name: c.source, ReadOnly: true}, Args{}, content.OfText(c.reply))
		args, _ := NewSearch(&Maker{Tool: taking(c.tool, true, c.argument, `{"type":"`+c.kind+`"}`), Known: known}).Least()
		if got := gjson.GetBytes(args.JSON(), c.argument).Raw; got != c.want {
			t.Errorf("%s after %s: got %s, want %s", c.argument, c.reply, got, c.want)
		}
		for _, id := range args.Borrowed() {
			if id.Path != "" && content.OfText(c.reply).At(id.Path).String() != strings.Trim(c.want, `"`) || strings.Contains(args.Shown(), c.want) {
				t.Errorf("%s: the path %q does not lead to it, or %s shows it", c.reply, id.Path, args.Shown())
			}
		}
	}
}

func TestAWriteGetsOnlyIDsThatWeCreated(t *testing.T) {
	known := new(Known)
	update := func(argument string) string {
		return least(&Maker{Tool: taking("update_ticket", false, argument, `{"type":"integer","default":1,"examples":[2]}`), Known: known})
	}
	known.Learn(toolschema.Tool{Name: "list_tickets", ReadOnly: true}, Args{}, content.OfText(`[{"id":7}]`))
	// These replies name a ticket that was there, one among others, a record of another kind, and a comment's own id.
	known.Learn(toolschema.Tool{Name: "create_ticket"}, Args{}, content.OfText(`{"id":7,"similar":[{"id":8}],"owner":{"id":9}}`))
	known.Learn(toolschema.Tool{Name: "add_comment"}, Args{}, content.OfText(`{"id":10,"ticket_id":11}`))
	for _, argument := range []string{"ticket_id", "id", "ticket"} {
		if got := update(argument); got != "" {
			t.Errorf("a write got %s", got)
		}
	}
	known.Learn(toolschema.Tool{Name: "create_ticket"}, Args{}, content.OfText(`{"id":12}`))
	if got := update("ticket_id"); got != `{"ticket_id":12}` {
		t.Errorf("got %q", got)
	}
}

func TestARefusalSaysWhatToTryNext(t *testing.T) {
	tool := toolschema.Tool{ReadOnly: true, Input: `{"type":"object","required":["sort"],"properties":{"sort":{"type":"string"},"also":{"type":"string"},"text":{"type":"string"}}}`}
	for refusal, want := range map[string]string{
		`Provide "text".`:                    `{"sort":"example","text":"example"}`,
		`sort must be one of: newest, price`: `{"sort":"newest"}`,
		`no`:                                 `{"also":"example","sort":"example","text":"example"}`,
	} {
		search := NewSearch(&Maker{Tool: tool})
		search.Next("")
		if got, _ := search.Next(refusal); string(got.JSON()) != want {
			t.Errorf("after %q: got %s, want %s", refusal, got.JSON(), want)
		}
	}
}

func TestAWriteIsGivenNoFileOfTheUsersAndNoChoiceThatDestroys(t *testing.T) {
	for _, c := range [][4]string{
		{"save", "path", `{"type":"string","default":"README.md"}`, filepath.Join("scratch", sampleFile)},
		{"save_file", "name", `{"type":"string"}`, filepath.Join("scratch", sampleFile)},
		{"export", "target", `{"type":"string","examples":["README.md"]}`, filepath.Join("scratch", sampleFile)},
		{"save", "path", `{"type":"string","enum":["README.md"]}`, ""},
		{"manage", "action", `{"type":"string","enum":["delete_all","list"]}`, "list"},
	} {
		if got := gjson.Get(least(&Maker{Tool: taking(c[0], false, c[1], c[2]), Folder: "scratch"}), c[1]).Str; got != c[3] {
			t.Errorf("%s %s: got %q", c[0], c[2], got)
		}
	}
}
