// Package leave decides which tools mcpquake may call, and how often.
package leave

import (
	"regexp"
	"slices"
	"strings"

	"github.com/mcpquake/mcpquake/internal/base/toolschema"
)

// None, as the only pattern, asks that no tool be called.
const None = "none"

// Terms are what the user has allowed. The zero Terms allow the tools that are marked read-only.
type Terms struct {
	// Patterns are those of --tools.
	Patterns []string
	// Named are the tools that the user asked for load on. They have leave, and no cap.
	Named []string
}

// NoTools reports whether the user asked that none be called.
func (t Terms) NoTools() bool { return slices.Contains(t.Patterns, None) }

// A Refusal says why a call is not made, and what would help.
type Refusal struct {
	Kind      Kind
	Why, Help string
}

// Kind tells refusals apart.
type Kind int

// The kinds of refusal.
const (
	// Unmarked is a tool that is not marked read-only, and that the user did not allow.
	Unmarked Kind = iota
	// Destructive is one that only its exact name allows.
	Destructive
	// Unwanted is any tool under --tools none.
	Unwanted
	// Capped is one that has had its real calls.
	Capped
	// Exhausted is one whose service has begun to refuse what it served before.
	Exhausted
)

func (r *Refusal) Error() string {
	if r.Help == "" {
		return r.Why
	}
	return r.Why + "; " + r.Help
}

var (
	destroying = toolschema.NewVocabulary("del rm rmdir unlink clear reset kill prune flush cancel close stop unset discard trash evict expire ban forget overwrite " +
		"rollback revert restart reboot shutdown empty clean cleanup nuke archive disable deactivate teardown unregister unpublish")
	// These are found inside a word too, as in deleteall.
	destroyingStems = regexp.MustCompile(`delet|remov|destroy|destruct|\bdrop|purge|wipe|erase|truncat|terminat|revoke|uninstall`)
)

// Destroys reports whether a tool says, by its hint or by its name, that it destroys something.
func Destroys(tool toolschema.Tool) bool {
	return tool.Destructive || destroying.In(tool.Name) || destroyingStems.MatchString(strings.Join(toolschema.Words(tool.Name), " "))
}

// Refuse returns nil if the tool may be called.
func (t Terms) Refuse(tool toolschema.Tool) *Refusal {
	switch {
	case slices.Contains(t.Named, tool.Name):
	case t.NoTools():
		return &Refusal{Unwanted, "--tools none was given", ""}
	// The spec gives destructiveHint no meaning beside readOnlyHint, and some libraries always set it.
	case tool.ReadOnly || slices.Contains(t.Patterns, tool.Name) && !strings.ContainsAny(tool.Name, "*?"):
	case Destroys(tool):
		return &Refusal{Destructive, "it may destroy data", "give its exact name to --tools"}
	case !slices.ContainsFunc(t.Patterns, func(pattern string) bool { return Matches(pattern, tool.Name) }):
		return &Refusal{Unmarked, "not marked read-only", "allow it with --tools"}
	}
	return nil
}

// Matches takes * for any text and ? for any one character.
func Matches(pattern, name string) bool {
	expression := strings.NewReplacer(`\*`, ".*", `\?`, ".").Replace(regexp.QuoteMeta(pattern))
	matched, _ := regexp.MatchString(`(?s)^`+expression+`$`, name)
	return matched
}

var (
	reading  = toolschema.NewVocabulary("get list read search find query fetch show describe view lookup look browse inspect")
	changing = toolschema.NewVocabulary("create add new insert update set put post write save send edit move rename run exec execute apply merge push start mark or and " +
		"append change toggle increment modify import sync refresh replace upload sort reorder share pop take lock next")
)

// LooksLikeRead reports whether a tool's name suggests that it changes nothing. That is advice, never leave.
func LooksLikeRead(tool toolschema.Tool) bool {
	words := toolschema.Words(tool.Name)
	if len(words) == 0 || changing.In(tool.Name) || Destroys(tool) {
		return false
	}
	// After a prefix comes the verb. But a list or a view in that place, or further on, may well be what is changed.
	verb := func(word string) bool { return reading.Has(word) && word != "view" }
	return reading.Has(words[0]) || len(words) > 1 && verb(words[1]) || words[len(words)-1] == "search"
}
