// Package template fills the {{placeholders}} in the strings of a JSON value.
package template

import (
	"regexp"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/mcpquake/mcpquake/internal/base/content"
)

// Template is JSON that has been cut at its placeholders. The zero Template is empty.
type Template struct {
	holes []hole
	tail  string
}

type hole struct {
	before, name string
	// whole means that it stands for a value of any type, rather than for part of a string.
	whole bool
}

// braces is written for two opening braces that begin no placeholder.
const braces = "{{{{"

// Escape returns text that stands for itself.
func Escape(text string) string { return strings.ReplaceAll(text, "{{", braces) }

var (
	jsonString  = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)
	placeholder = regexp.MustCompile(`\{\{\{\{|\{\{([^{}]*)\}\}`)
)

// Parse reads compact JSON. If typed, a value that is only a placeholder takes the type of what fills it.
func Parse(json string, typed bool) (t Template) {
	from := 0
	for _, span := range jsonString.FindAllStringIndex(json, -1) {
		if text := gjson.Parse(json[span[0]:span[1]]).Str; strings.Contains(text, "{{") {
			t.tail += json[from:span[0]]
			from = span[1]
			t.addString(text, typed && !strings.HasPrefix(json[from:], ":"))
		}
	}
	t.tail += json[from:]
	return t
}

func (t *Template) addString(text string, typed bool) {
	cut := func(name string, whole bool) {
		t.holes, t.tail = append(t.holes, hole{t.tail, strings.TrimSpace(name), whole}), ""
	}
	if m := placeholder.FindStringSubmatch(text); typed && m != nil && m[0] == text && text != braces {
		cut(m[1], true)
		return
	}
	t.tail += `"`
	from := 0
	for _, m := range placeholder.FindAllStringSubmatchIndex(text, -1) {
		t.tail += escaped(text[from:m[0]])
		if from = m[1]; m[2] < 0 {
			t.tail += "{{"
		} else {
			cut(text[m[2]:m[3]], false)
		}
	}
	t.tail += escaped(text[from:]) + `"`
}

func escaped(text string) string {
	encoded := content.Encode(text)
	return string(encoded[1 : len(encoded)-1])
}

// Names lists the placeholders, in order.
func (t Template) Names() (names []string) {
	for _, h := range t.holes {
		names = append(names, h.name)
	}
	return names
}

// Append fills the template. value returns the compact JSON that a name stands for.
func (t Template) Append(buf []byte, value func(name string) string) []byte {
	for _, h := range t.holes {
		v := value(h.name)
		switch {
		case h.whole:
		case strings.HasPrefix(v, `"`):
			v = v[1 : len(v)-1]
		default:
			v = escaped(v)
		}
		buf = append(append(buf, h.before...), v...)
	}
	return append(buf, t.tail...)
}

// Fill is Append for a string.
func (t Template) Fill(value func(name string) string) string {
	if len(t.holes) == 0 {
		return t.tail
	}
	return string(t.Append(nil, value))
}
