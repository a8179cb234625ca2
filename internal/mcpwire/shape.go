package mcpwire

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// flaw is one way in which a message departs from its revision. It quotes no value, which may be a user's data.
type flaw struct {
	path, problem string
	// forgiven is true if the official clients take the message all the same.
	forgiven bool
}

func (f *flaw) under(step string) *flaw {
	if f != nil {
		f.path = step + f.path
	}
	return f
}

func (f *flaw) refused() bool { return f != nil && !f.forgiven }

// worse keeps the first, unless only the second is refused.
func worse(first, second *flaw) *flaw {
	if first == nil || first.forgiven && second.refused() {
		return second
	}
	return first
}

// value scans an object once, however many rules ask for its members.
type value struct {
	gjson.Result
	name    string
	members []value
	// spare is room for members, which the values of one message share.
	spare *[]value
}

const (
	// mostMembers bounds what is kept of an object, whatever a server sends.
	mostMembers = 16
	// room is enough for the usual reply.
	room = 2 * mostMembers
)

var absent = &value{}

func (v *value) member(name string) *value {
	if !v.IsObject() {
		return absent
	}
	if v.members == nil {
		if len(*v.spare) < mostMembers {
			*v.spare = make([]value, room)
		}
		v.members = (*v.spare)[:0]
		v.ForEach(func(key, member gjson.Result) bool {
			v.members = append(v.members, value{Result: member, name: key.Str, spare: v.spare})
			return len(v.members) < mostMembers
		})
		*v.spare = (*v.spare)[len(v.members):]
	}
	for i := range v.members {
		if v.members[i].name == name {
			return &v.members[i]
		}
	}
	if len(v.members) < mostMembers {
		return absent
	}
	return &value{Result: v.Get(name), spare: v.spare}
}

// shape judges a value, which may be absent, by a revision. It returns nil if that fits.
type shape func(v *value, revision string) *flaw

func kindOf(v *value) string {
	switch {
	case v.IsObject():
		return "an object"
	case v.IsArray():
		return "a list"
	}
	return [...]string{gjson.Null: "null", gjson.False: "a boolean", gjson.True: "a boolean", gjson.Number: "a number", gjson.String: "a string"}[v.Type]
}

func ofKind(want string) shape {
	return func(v *value, _ string) *flaw {
		if !v.Exists() {
			return &flaw{problem: "is missing"}
		} else if got := kindOf(v); got != want {
			return &flaw{problem: "is " + got + ", not " + want}
		}
		return nil
	}
}

var words, number, boolean, anyObject, anyList = ofKind("a string"), ofKind("a number"), ofKind("a boolean"), ofKind("an object"), ofKind("a list")

func present(v *value, _ string) *flaw {
	if !v.Exists() {
		return &flaw{problem: "is missing"}
	}
	return nil
}

// narrowed is s, for the values that also pass a test.
func narrowed(s shape, want string, test func(*value) bool) shape {
	return func(v *value, revision string) *flaw {
		f := s(v, revision)
		if f == nil && !test(v) {
			return &flaw{problem: "is not " + want}
		}
		return f
	}
}

func oneOf(values ...string) shape {
	return narrowed(words, `"`+strings.Join(values, `" or "`)+`"`, func(v *value) bool { return slices.Contains(values, v.Str) })
}

// when applies s only where the condition holds.
func when(condition func(v *value, revision string) bool, s shape) shape {
	return func(v *value, revision string) *flaw {
		if !condition(v, revision) {
			return nil
		}
		return s(v, revision)
	}
}

func optional(s shape) shape {
	return when(func(v *value, _ string) bool { return v.Exists() }, s)
}

func since(first string, s shape) shape {
	return when(func(_ *value, revision string) bool { return revision >= first }, s)
}

func until(last string, s shape) shape {
	return when(func(_ *value, revision string) bool { return revision <= last }, s)
}

func forgiven(s shape) shape {
	return func(v *value, revision string) *flaw {
		f := s(v, revision)
		if f != nil {
			f.forgiven = true
		}
		return f
	}
}

func all(shapes ...shape) shape {
	return func(v *value, revision string) (found *flaw) {
		for _, s := range shapes {
			if found = worse(found, s(v, revision)); found.refused() {
				break
			}
		}
		return found
	}
}

func object(members ...shape) shape { return all(append([]shape{anyObject}, members...)...) }

// must and may judge one member of an object.
func must(name string, s shape) shape {
	return func(v *value, revision string) *flaw {
		if f := s(v.member(name), revision); f != nil {
			return f.under("." + name)
		}
		return nil
	}
}

func may(name string, s shape) shape { return must(name, optional(s)) }

// each judges the items of a list, or the values of an object. It names one by its key or its name, if it has one.
func each(s shape) shape {
	return func(v *value, revision string) (found *flaw) {
		v.ForEach(func(key, item gjson.Result) bool {
			if f := s(&value{Result: item, spare: v.spare}, revision); f != nil {
				found = worse(found, f.under(fmt.Sprintf("[%.60s]", key.Str+item.Get("name").Str)))
			}
			return !found.refused()
		})
		return found
	}
}

func list(item shape) shape { return all(anyList, each(item)) }
