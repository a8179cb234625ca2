package survey

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/mcpquake/mcpquake/internal/base/leave"
	"github.com/mcpquake/mcpquake/internal/base/shell"
	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/internal/base/toolschema"
)

// Quick is how soon a call must be answered for nothing to be gained by looking for a quicker one.
const Quick = 100 * time.Millisecond

// Best picks the tool that suits many calls, among those that work and are fit. It returns nil if there is none.
func (s *Survey) Best(fit func(*Entry) bool) *Entry {
	tools := slices.DeleteFunc(s.Working(), func(e *Entry) bool { return !e.IsTool() || !fit(e) })
	if len(tools) == 0 {
		return nil
	}
	return slices.MinFunc(tools, func(a, b *Entry) int { return cmp.Compare(a.burden(), b.burden()) })
}

// Likeliest picks, with no call, the read-only tool that needs the least to be made up. It returns nil if all need an id or a file.
func (s *Survey) Likeliest() *Entry {
	tools := slices.DeleteFunc(slices.Clone(s.Entries), func(e *Entry) bool {
		return e.Refusal != nil || e.Writes() || e.search.Wants() > 0 || e.Args.Temporary()
	})
	slices.SortStableFunc(tools, func(a, b *Entry) int { return cmp.Compare(s.turn(a), s.turn(b)) })
	for _, e := range tools {
		if args, ok := s.next(e); ok && !args.Temporary() {
			e.Args = args
			return e
		}
	}
	return nil
}

// burden is coarse, so that the choice does not change from one run to the next.
func (e *Entry) burden() (burden int) {
	// A session or a process of its own may not know the ids that another was given.
	for _, drawback := range []bool{e.Writes(), len(e.Args.Borrowed()) > 0 || e.Args.Temporary(), len(e.First.Raw) > 100_000, e.Took > Quick, !e.Repeats} {
		burden *= 2
		if drawback {
			burden++
		}
	}
	return burden
}

// ToolsFlag is the --tools that would allow the tools without leave that look like reads, or "".
func (s *Survey) ToolsFlag() string {
	var names []string
	for _, e := range s.Entries {
		if e.Refusal != nil && e.Refusal.Kind == leave.Unmarked && leave.LooksLikeRead(e.Tool) && !strings.ContainsAny(e.Name, ",*?") && text.Line(e.Name, 200) == e.Name {
			names = append(names, e.Name)
		}
	}
	if names == nil {
		return ""
	}
	// A longer list would be broken in the middle on the screen, and could not be copied.
	if len(strings.Join(names, ",")) > 68 {
		names = s.abridge(names)
	}
	return shell.Join("--tools", strings.Join(names, ","))
}

// abridge puts a pattern in place of the names that begin with the same words, if it allows no other tool.
func (s *Survey) abridge(names []string) (patterns []string) {
	allowsMore := func(pattern string) bool {
		return slices.ContainsFunc(s.Entries, func(e *Entry) bool {
			return e.Refusal != nil && e.Refusal.Kind == leave.Unmarked && leave.Matches(pattern, e.Name) && !slices.Contains(names, e.Name)
		})
	}
	for _, name := range names {
		shortest := name
		for i, letter := range name {
			if strings.ContainsRune("_-.", letter) && leave.LooksLikeRead(toolschema.Tool{Name: name[:i]}) && !allowsMore(name[:i+1]+"*") {
				shortest = name[:i+1] + "*"
				break
			}
		}
		if !slices.Contains(patterns, shortest) {
			patterns = append(patterns, shortest)
		}
	}
	return patterns
}

// Obstacle says why no tool has had a successful call, and what would help.
func (s *Survey) Obstacle() string {
	tools := slices.DeleteFunc(slices.Clone(s.Entries), func(e *Entry) bool { return !e.IsTool() })
	// The server's own words say the most.
	slices.SortStableFunc(tools, func(a, b *Entry) int { return min(b.Tries, 1) - min(a.Tries, 1) })
	if i := slices.IndexFunc(tools, func(e *Entry) bool { return e.Refusal == nil }); i >= 0 {
		return "no call succeeded; " + text.Line(tools[i].Name, 60) + ": " + s.Untried(tools[i])
	}
	if flag := s.ToolsFlag(); flag != "" {
		return "no tool is marked read-only, so none was called; to allow those that look like reads, add " + flag
	}
	return "no tool is marked read-only, so none was called; allow some with --tools, or name one with --tool"
}
