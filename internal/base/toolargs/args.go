package toolargs

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/mcpquake/mcpquake/internal/base/content"
)

// MadeUpText stands for text of which nothing is said.
const MadeUpText = "example"

// A tree is a JSON value whose leaves remember where they came from. One that
// the schema or the user gave is plain, and the others are these, or an ID.
type (
	guess       struct{ value any }
	freeText    struct{}
	scratchPath string
)

// render copies a tree, with what leaf makes of each leaf.
func render(tree any, leaf func(any) any) any {
	switch tree := tree.(type) {
	case map[string]any:
		object := make(map[string]any, len(tree))
		for _, name := range slices.Sorted(maps.Keys(tree)) {
			object[name] = render(tree[name], leaf)
		}
		return object
	case []any:
		list := make([]any, len(tree))
		for i, item := range tree {
			list[i] = render(item, leaf)
		}
		return list
	}
	return leaf(tree)
}

func plain(tree any) any {
	return render(tree, func(leaf any) any {
		switch leaf := leaf.(type) {
		case guess:
			return leaf.value
		case freeText:
			return MadeUpText
		case scratchPath:
			return string(leaf)
		case ID:
			return leaf.Value
		}
		return leaf
	})
}

func leavesOf[T any](tree any) (found []T) {
	render(tree, func(leaf any) any {
		if typed, ok := leaf.(T); ok {
			found = append(found, typed)
		}
		return nil
	})
	return found
}

func guessed(tree any) bool {
	return len(leavesOf[guess](tree))+len(leavesOf[freeText](tree))+len(leavesOf[scratchPath](tree))+len(leavesOf[ID](tree)) > 0
}

// Args are the arguments of one call.
type Args struct {
	tree map[string]any
	// schema is nil if the tool's cannot be read.
	schema *jsonschema.Schema
}

// Mark stands in arguments for a word that is unique to the call.
const Mark = "{{id}}"

// longestMark is as long as any word that replaces Mark.
const longestMark = "mqabcdefgh-1000000x"

// JSON may hold Mark.
func (a Args) JSON() json.RawMessage { return content.Encode(plain(a.tree)) }

// Shown has, in place of each id, where it came from: a reply's text is the user's.
func (a Args) Shown() string {
	return string(content.Encode(plain(a.Referring(func(id ID) string { return "<from " + id.Tool + ">" }).tree)))
}

// Referring puts a text in place of each id from an earlier reply.
func (a Args) Referring(name func(ID) string) Args {
	return a.with(func(leaf any) any {
		if id, ok := leaf.(ID); ok {
			return name(id)
		}
		return leaf
	})
}

// Borrowed lists the ids that came from earlier replies.
func (a Args) Borrowed() []ID { return leavesOf[ID](a.tree) }

// MadeUp reports whether they hold anything that neither the schema nor a reply gave.
func (a Args) MadeUp() bool {
	return a.IsMarked() || len(leavesOf[guess](a.tree))+len(leavesOf[freeText](a.tree))+len(leavesOf[scratchPath](a.tree)) > 0
}

// Temporary reports whether they name a path in the Maker's folder.
func (a Args) Temporary() bool { return len(leavesOf[scratchPath](a.tree)) > 0 }

// IsMarked reports whether they hold Mark.
func (a Args) IsMarked() bool { return strings.Contains(string(a.JSON()), Mark) }

func (a Args) with(leaf func(any) any) Args {
	a.tree, _ = render(a.tree, leaf).(map[string]any)
	return a
}

func (a Args) valid() bool {
	return a.schema == nil || a.schema.Validate(content.Decode(strings.ReplaceAll(string(a.JSON()), Mark, longestMark))) == nil
}

// replacing changes each leaf that the schema lets it, one by one.
func (a Args) replacing(change func(leaf any) (any, bool)) (changed Args, ok bool) {
	for turn := range min(len(leavesOf[any](a.tree)), 50) {
		place, did := -1, false
		next := a.with(func(leaf any) any {
			place++
			if place != turn {
				return leaf
			}
			other, wanted := change(leaf)
			if !wanted {
				return leaf
			}
			did = true
			return other
		})
		if did && next.valid() {
			a, ok = next, true
		}
	}
	return a, ok
}

// Marked has Mark in place of the text that we made up.
func (a Args) Marked() (Args, bool) {
	return a.replacing(func(leaf any) (any, bool) { return Mark, leaf == freeText{} })
}

// Fresh has Mark in place of the text that we made up or, with none, after their other text. A cache has seen no such call.
func (a Args) Fresh() (Args, bool) {
	if marked, ok := a.Marked(); ok || a.IsMarked() {
		return marked, true
	}
	return a.replacing(func(leaf any) (any, bool) {
		if made, ok := leaf.(guess); ok {
			leaf = made.value
		}
		text, ok := leaf.(string)
		return text + " " + Mark, ok && !elsewhere().MatchString(text)
	})
}

// Keyed has Mark wherever a record might be named, to ask for what a write with that word made.
func (a Args) Keyed() (Args, bool) {
	return a.replacing(func(leaf any) (any, bool) {
		_, isText := plain(leaf).(string)
		_, isPath := leaf.(scratchPath)
		return Mark, isText && !isPath && !elsewhere().MatchString(plain(leaf).(string))
	})
}

// Using has these ids in place of those from the same place in an earlier reply.
func (a Args) Using(ids []ID) (Args, bool) {
	return a.replacing(func(leaf any) (any, bool) {
		old, ok := leaf.(ID)
		i := slices.IndexFunc(ids, func(id ID) bool { return id.Tool == old.Tool && id.Path == old.Path })
		if !ok || i < 0 {
			return nil, false
		}
		ids[i].Value = as(ids[i].Value, old.Value)
		return ids[i], true
	})
}

// SpoiledWrites is Spoiled for a tool that writes, whose ids stay ours: the same word again, no text, numbers out of range, and nothing.
func (a Args) SpoiledWrites() []Args {
	if len(a.tree) == 0 {
		return nil
	}
	change := func(from, to any) Args {
		return a.with(func(leaf any) any {
			if reflect.DeepEqual(leaf, from) {
				return to
			}
			return leaf
		})
	}
	all := []Args{a, change(Mark, ""), change(guess{json.Number("1")}, json.Number("-1")), {tree: map[string]any{}, schema: a.schema}}
	return append(all[:1], slices.DeleteFunc(all[1:], func(other Args) bool { return string(other.JSON()) == string(a.JSON()) })...)
}

// Spoiled lists arguments that a tool is likely to refuse: with ids that name nothing, with text
// that is empty or odd, with numbers out of range, and with none. No path is made up.
func (a Args) Spoiled() (all []Args) {
	spoil := func(text func(string) string, number json.Number) {
		all = append(all, a.with(func(leaf any) any {
			if path, ok := leaf.(scratchPath); ok {
				return string(path) + "-missing"
			}
			switch value := plain(leaf).(type) {
			case string:
				if elsewhere().MatchString(value) {
					return leaf
				}
				return text(value)
			case json.Number:
				if _, isID := leaf.(ID); isID {
					return json.Number("987654321")
				}
				return number
			}
			return leaf
		}))
	}
	spoil(otherID, "-1")
	spoil(func(string) string { return "" }, "0")
	spoil(func(string) string { return `('"[` }, "-1")
	if len(a.tree) == 0 {
		return nil
	}
	return slices.CompactFunc(append(all, Args{tree: map[string]any{}, schema: a.schema}), func(a, b Args) bool { return string(a.JSON()) == string(b.JSON()) })
}

// otherID keeps the form of an id, so that it gets as far as the lookup.
func otherID(id string) string {
	other := strings.Map(func(r rune) rune {
		if r >= '0' && r <= '9' {
			return '9'
		}
		return r
	}, id)
	if other == id || len(id) < 4 {
		return id + "987654"
	}
	return other
}
