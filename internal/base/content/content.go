// Package content reads what a reply says, for contracts and journeys alike:
// its content, paths into that, and whether it has some values.
package content

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

// The ways in which a reply can carry its content.
const (
	InStructured = "structuredContent"
	InJSONText   = "JSON in the text"
	InPlainText  = "plain text"
	InRPCError   = "a JSON-RPC error"
	InResult     = "the result"
)

// Content is what one reply says.
type Content struct {
	Carrier string
	// JSON is a string if the reply is plain text.
	JSON string
	// Text is for people, and for searching.
	Text string
}

// texts says where the result of each method keeps its text.
var texts = map[string]struct{ list, text string }{
	"tools/call":     {"content", "text"},
	"resources/read": {"contents", "text"},
	"prompts/get":    {"messages", "content.text"},
}

// Of reads a method's result: its structuredContent, or else its text, as JSON if it is
// JSON. A method whose result has no place for text has all of the result as its content.
func Of(method string, result gjson.Result) Content {
	place, hasText := texts[method]
	if !hasText {
		return Content{InResult, result.Raw, result.Raw}
	}
	var parts []string
	result.Get(place.list).ForEach(func(_, part gjson.Result) bool {
		if text := part.Get(place.text); text.Exists() {
			parts = append(parts, text.Str)
		}
		return true
	})
	text := strings.Join(parts, "\n")
	if structured := result.Get("structuredContent"); structured.Type != gjson.Null {
		return Content{InStructured, structured.Raw, strings.TrimSpace(text + " " + structured.Raw)}
	}
	return OfText(text)
}

// OfText reads text as JSON if it is JSON.
func OfText(text string) Content {
	if gjson.Valid(text) {
		return Content{InJSONText, text, text}
	}
	return Content{InPlainText, string(Encode(text)), text}
}

// OfError reads the error object of a JSON-RPC reply.
func OfError(object any) Content {
	encoded := string(Encode(object))
	return Content{InRPCError, encoded, "JSON-RPC error " + encoded}
}

// At reads a path, such as items.0.name. "" and "." are the whole content.
func (c Content) At(path string) gjson.Result {
	if path == "" || path == "." {
		return gjson.Parse(c.JSON)
	}
	return gjson.Get(c.JSON, path)
}

// foreignPath matches the habits of JSONPath and jq, and a part that is empty.
var foreignPath = regexp.MustCompile(`^\$(\.|\[|$)|^\..|\w\[|^\[\d+\]|\.\.|[^\\]\.$`)

// CheckPath refuses a path that could only find nothing.
func CheckPath(path string) error {
	if foreignPath.MatchString(path) {
		return errors.New("not a path; write it like order.id or items.0.name, or . for all of the content")
	}
	return nil
}

// Lacks says how the content differs from the JSON in want, or returns "" if it has
// those values. It may have others too.
func (c Content) Lacks(want string) string {
	if want == "{}" {
		return ""
	}
	return difference(c.At(""), gjson.Parse(want), "")
}

func difference(got, want gjson.Result, path string) (found string) {
	members := 0
	if want.Type == gjson.JSON {
		want.ForEach(func(key, value gjson.Result) bool {
			name := key.Str
			if want.IsArray() {
				name = strconv.Itoa(members)
			}
			members++
			found = difference(member(got, name), value, path+"."+name)
			return found == ""
		})
	}
	if members > 0 || got.Raw == want.Raw {
		return found
	}
	is, wanted := "absent", Canonical(Decode(want.Raw))
	if got.Exists() {
		is = Canonical(Decode(got.Raw))
	}
	if is == wanted {
		return ""
	}
	return fmt.Sprintf("%s is %s, not %s", cmp.Or(strings.TrimPrefix(path, "."), "the content"), is, wanted)
}

// member takes a name with dots for one key or, if there is none such, for several.
func member(of gjson.Result, name string) gjson.Result {
	if of.Type != gjson.JSON {
		return gjson.Result{}
	}
	value := of.Get(gjson.Escape(name))
	if first, rest, dotted := strings.Cut(name, "."); dotted && !value.Exists() {
		return member(member(of, first), rest)
	}
	return value
}

// Decode reads JSON and keeps its numbers exact. It gives nil for anything else.
func Decode[T ~string | ~[]byte](raw T) (value any) {
	decoder := json.NewDecoder(strings.NewReader(string(raw)))
	decoder.UseNumber()
	if decoder.Decode(&value) != nil {
		return nil
	}
	return value
}

// Encode is for strings and for values that came from JSON, and so cannot fail.
func Encode(value any) []byte {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		panic(fmt.Sprintf("encode %T: %v", value, err))
	}
	return bytes.TrimSpace(out.Bytes())
}

// Canonical writes 1.0 and 1e0 as 1, and leaves whole numbers every digit.
func Canonical(value any) string {
	if number, ok := value.(json.Number); ok && strings.ContainsAny(number.String(), ".eE") {
		if f, err := number.Float64(); err == nil {
			value = f
		}
	}
	return string(Encode(value))
}
