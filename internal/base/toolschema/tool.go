package toolschema

import (
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// Tool is an entry of tools/list.
type Tool struct {
	Name, Description string
	// Input and Output are its schemas as the server wrote them. Output may be empty.
	Input, Output string
	// ReadOnly and Destructive are true only if it says so.
	ReadOnly, Destructive bool
	// NotReadOnly is true if it says that it is not.
	NotReadOnly bool
	// OpenWorld and ClosedWorld are both false if it says nothing.
	OpenWorld, ClosedWorld bool
}

// Read takes what it can from any entry.
func Read(listed gjson.Result) Tool {
	hint := func(name string) gjson.Type { return listed.Get("annotations." + name + "Hint").Type }
	t := Tool{Name: listed.Get("name").Str, Description: listed.Get("description").Str, Input: listed.Get("inputSchema").Raw,
		ReadOnly: hint("readOnly") == gjson.True, Destructive: hint("destructive") == gjson.True,
		NotReadOnly: hint("readOnly") == gjson.False, OpenWorld: hint("openWorld") == gjson.True, ClosedWorld: hint("openWorld") == gjson.False}
	if output := listed.Get("outputSchema"); output.Type != gjson.Null {
		t.Output = output.Raw
	}
	return t
}

// ReadAll reads a catalogue. Entries with one name become one, with the most cautious of their hints.
func ReadAll(listed []gjson.Result) (tools []Tool) {
	place := map[string]int{}
	for _, entry := range listed {
		t := Read(entry)
		i, twice := place[t.Name]
		if !twice {
			place[t.Name], tools = len(tools), append(tools, t)
			continue
		}
		first := &tools[i]
		first.ReadOnly, first.ClosedWorld = first.ReadOnly && t.ReadOnly, first.ClosedWorld && t.ClosedWorld
		first.Destructive, first.OpenWorld = first.Destructive || t.Destructive, first.OpenWorld || t.OpenWorld
	}
	return tools
}

var (
	humps   = regexp.MustCompile(`([\p{Ll}\d])(\p{Lu})|(\p{Lu})(\p{Lu}\p{Ll}{2})`)
	letters = regexp.MustCompile(`\pL+`)
)

// Words splits a name or a sentence at capitals and at whatever is no letter, in lower case.
func Words(name string) []string {
	return letters.FindAllString(strings.ToLower(humps.ReplaceAllString(name, "$1$3 $2$4")), -1)
}

// Vocabulary is a set of words.
type Vocabulary []string

// NewVocabulary takes words with spaces between them.
func NewVocabulary(words string) Vocabulary { return strings.Fields(words) }

// Has reports whether the word is one of them.
func (v Vocabulary) Has(word string) bool { return slices.Contains(v, word) }

// In reports whether a name or a sentence has one of them.
func (v Vocabulary) In(name string) bool { return slices.ContainsFunc(Words(name), v.Has) }

// Reading has the verbs of tools that look like reads.
var Reading = NewVocabulary("get list read search find query fetch show describe view lookup look count stat status info tree browse inspect")
