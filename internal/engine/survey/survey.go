// Package survey finds a call that works for each tool, resource and prompt that may be called.
// It brings no client: whoever runs it sends the requests.
package survey

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/mcpquake/mcpquake/internal/base/leave"
	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/internal/base/toolargs"
	"github.com/mcpquake/mcpquake/internal/marker"
)

// mostTries is how many different arguments one entry gets.
const mostTries = 7

// Options say what to survey.
type Options struct {
	Entries []*Entry
	Terms   leave.Terms
	Eyes    leave.Eyes
	// Given has the user's own arguments, by tool.
	Given map[string]json.RawMessage
	// Folder holds the paths that are made up.
	Folder string
	// Send makes one request. The survey has taken it through the gate.
	Send func(ctx context.Context, e *Entry, args toolargs.Args, word string) Reply
	// Recover, if set, hears of a call that got no answer. If it returns true, the call is made once more.
	Recover func() (again bool)
}

// Reply is what came of a request.
type Reply struct {
	leave.Outcome
	Result gjson.Result
	Took   time.Duration
}

// Survey is what is known of a server's entries. One goroutine uses it at a time.
type Survey struct {
	Options
	Gate *leave.Gate

	known  toolargs.Known
	marker marker.Prefix
	calls  int64
}

// New calls nothing yet.
func New(opts Options) *Survey {
	s := &Survey{Options: opts, marker: marker.New()}
	s.Gate = leave.NewGate(opts.Terms, toolsOf(opts.Entries), opts.Eyes)
	for _, e := range s.Entries {
		e.search = toolargs.NewSearch(&toolargs.Maker{Tool: e.acting(), Folder: opts.Folder, Known: &s.known})
		e.Refusal = opts.Terms.Refuse(e.Tool)
		e.done = e.Refusal != nil
		e.Args, _ = e.search.Least() // it is only a suggestion until it has worked
	}
	return s
}

// Run tries the entries that are wanted, until each works or has had its tries, the context ends, or enough says so.
// Those that need no id go first, and the ids that they give feed the others. Each gets one try before any gets its next.
func (s *Survey) Run(ctx context.Context, wanted func(*Entry) bool, enough func() bool) {
	entries := slices.DeleteFunc(slices.Clone(s.Entries), func(e *Entry) bool { return !wanted(e) })
	slices.SortStableFunc(entries, func(a, b *Entry) int { return cmp.Compare(s.turn(a), s.turn(b)) })
	for patient, stale := true, false; ; {
		called := false
		for _, e := range entries {
			if ctx.Err() != nil || enough() {
				return
			}
			if e.done || patient && s.Given[e.Name] == nil && e.search.Wants() > 0 || !s.try(ctx, e) {
				continue
			}
			called, stale = true, stale || e.Works && e.Writes()
		}
		switch {
		case called:
		case stale:
			stale = false
			s.listAgain(ctx, entries)
		case patient:
			patient = false
		default:
			return
		}
	}
}

// turn puts the user's own calls first, and those that stay on this machine before those that the cap must pay for.
func (s *Survey) turn(e *Entry) int {
	turn := len(e.Args.JSON()) - len("{}")
	turn = min(turn, 2)
	switch {
	case slices.Contains(s.Terms.Named, e.Name) || e.Name == "echo":
		return -1
	case e.Writes():
		turn += 30
	case !e.IsTool():
		turn += 20
	case e.OpenWorld:
		turn += 10
	}
	return turn
}

// try makes the entry's next call, and reports whether there was one to make.
func (s *Survey) try(ctx context.Context, e *Entry) bool {
	args, ok := s.next(e)
	if !ok {
		return false
	}
	reply, refusal := s.Call(ctx, e, args)
	for tries := 0; refusal == nil && !reply.OK && !reply.Errored && s.Recover != nil && s.Recover() && tries == 0; tries++ {
		reply, refusal = s.Call(ctx, e, args)
	}
	if refusal != nil {
		e.done, e.stopped = true, refusal
		if e.Tries == 0 {
			e.Refusal = refusal
		}
		return false
	}
	e.Tries++
	e.Args, e.Works, e.Words, e.Silent = args, reply.OK, reply.Text, !reply.OK && !reply.Errored
	e.done = e.Works || e.Silent || e.Tries >= mostTries
	if e.Works {
		e.Took, e.First = reply.Took, reply.Result
		e.Repeats = args.IsMarked() && s.marker.Echo([]byte(reply.Result.Raw), s.calls) == s.calls
		s.known.Learn(e.acting(), args, e.Content(reply.Result))
		// Only a second call shows whether the server keeps the token, which frees the tool from the cap.
		if !e.Writes() && s.Eyes.Renews != nil && s.Eyes.Renews(e.Name) {
			_, _ = s.Call(ctx, e, args) // the gate keeps what it shows
		}
	}
	return true
}

func (s *Survey) next(e *Entry) (toolargs.Args, bool) {
	if given := s.Given[e.Name]; given != nil {
		e.Given = true
		return e.search.Given(given), e.Tries == 0
	}
	refusal := ""
	// Calls that reach another machine are too few to spend on guesses.
	if e.Tries > 0 && (!s.Gate.Reaches(e.Name) || e.search.Blames(e.Words)) {
		refusal = cmp.Or(e.Words, "no reason")
	}
	args, ok := e.search.Next(refusal)
	// A write's text is a fresh word, which names nothing of the user's. An echo's shows whose reply it is.
	if e.Writes() || e.Name == "echo" {
		args, _ = args.Marked()
	}
	return args, ok
}

// Call makes one call through the gate. A success whose text reads as an error comes back as an error.
func (s *Survey) Call(ctx context.Context, e *Entry, args toolargs.Args) (reply Reply, refusal *leave.Refusal) {
	for range 2 {
		var passage leave.Passage
		passage, refusal = s.Gate.Pass(ctx, e.Name, func() leave.Outcome {
			s.calls++
			reply = s.Send(ctx, e, args, string(s.marker.Append(nil, s.calls)))
			if words, dressed := DressedError(e.Content(reply.Result)); reply.OK && dressed && !e.Given {
				reply.Outcome = leave.Outcome{Errored: true, Text: "as a success: " + words}
			}
			return reply.Outcome
		})
		if passage.Refused && !reply.OK {
			return reply, leave.Spent()
		}
		if !passage.Hindered {
			break
		}
	}
	return reply, refusal
}

// listAgain repeats the reads that take no arguments, which may now show what was written.
func (s *Survey) listAgain(ctx context.Context, entries []*Entry) {
	if !slices.ContainsFunc(entries, func(e *Entry) bool { return !e.done }) {
		return
	}
	for _, e := range entries {
		if !e.Works || e.Writes() || string(e.Args.JSON()) != "{}" || !s.Gate.Free(e.Name) || ctx.Err() != nil {
			continue
		}
		if reply, _ := s.Call(ctx, e, e.Args); reply.OK {
			s.known.Learn(e.acting(), e.Args, e.Content(reply.Result))
		}
	}
}

// Renew gets new ids for an entry's arguments, from the calls that gave the old ones: a server that has started again may have others.
func (s *Survey) Renew(ctx context.Context, e *Entry) {
	for _, source := range s.Chain(e) {
		reply, _ := s.Call(ctx, source, source.Args)
		if !reply.OK {
			return
		}
		ids := toolargs.IDsIn(source.Tool, source.Args, source.Content(reply.Result))
		for _, other := range s.Entries {
			other.Args, _ = other.Args.Using(ids)
		}
	}
}

// ArgsAbout are a reader's for the record that a writer's result, or else its arguments, name. ok is false if the reader takes no such id.
func (s *Survey) ArgsAbout(reader, writer *Entry, result gjson.Result) (args toolargs.Args, ok bool) {
	var known toolargs.Known
	known.Keep(toolargs.IDsIn(writer.Tool, writer.Args, writer.Content(result)))
	known.Keep(writer.Args.Borrowed())
	args, err := reader.search.Knowing(&known).Least()
	return args, err == nil && len(args.Borrowed()) > 0
}

// Chain lists the entries whose replies an entry's arguments rest on, each after those that it rests on itself.
func (s *Survey) Chain(e *Entry) (chain []*Entry) {
	seen := map[*Entry]bool{e: true}
	var visit func(*Entry)
	visit = func(e *Entry) {
		for _, id := range e.Args.Borrowed() {
			if source := s.Entry(id.Tool); source != nil && !seen[source] {
				seen[source] = true
				visit(source)
				chain = append(chain, source)
			}
		}
	}
	visit(e)
	return chain
}

// Entry finds one by name, or returns nil.
func (s *Survey) Entry(name string) *Entry {
	if i := slices.IndexFunc(s.Entries, func(e *Entry) bool { return e.Name == name }); i >= 0 {
		return s.Entries[i]
	}
	return nil
}

// Working lists the entries for which a call has succeeded.
func (s *Survey) Working() []*Entry {
	return slices.DeleteFunc(slices.Clone(s.Entries), func(e *Entry) bool { return !e.Works })
}

// Untried says why an entry has had no successful call, and what would help. It is empty if it has had one.
func (s *Survey) Untried(e *Entry) string {
	const help = "give it arguments that work, with --tool and --args or in a scenario"
	_, unmade := e.search.Least()
	switch {
	case e.Works:
		return ""
	case e.Refusal != nil:
		return e.Refusal.Error()
	case e.Silent:
		return "no answer: " + text.Line(e.Words, 160)
	// Our arguments are not suspected where there were none, or where another machine may have failed and the error names none.
	case e.Given, e.Tries > 0 && !e.search.Blames(e.Words) && (string(e.Args.JSON()) == "{}" || s.Gate.Reaches(e.Name)):
		return "it answered: " + text.Line(e.Words, 200)
	case e.stopped != nil:
		return "it answered: " + text.Line(e.Words, 160) + "; and " + e.stopped.Error()
	case e.Tries > 0:
		return "it answered: " + strings.TrimRight(text.Line(e.Words, 200), ".") + "; if our arguments are at fault, " + help
	case unmade != nil:
		return unmade.Error() + "; " + help
	}
	return noTime
}

const noTime = "there was no time left; raise --budget"

// Shortfall says so if the time ran out before most of the tools that have leave got a call. Otherwise it is empty.
func (s *Survey) Shortfall() string {
	called, missed := 0, 0
	for _, e := range s.Entries {
		switch {
		case !e.IsTool():
		case e.Tries > 0:
			called++
		case s.Untried(e) == noTime:
			missed++
		}
	}
	if missed <= called {
		return ""
	}
	return fmt.Sprintf("the time ran out with %d of %s that may be called still untried; raise --budget, or use a less busy machine", missed, text.Count(called+missed, "tool"))
}
