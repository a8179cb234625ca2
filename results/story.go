package results

import (
	"fmt"
	"slices"
	"strings"

	"github.com/google/renameio/v2/maybe"

	"github.com/mcpquake/mcpquake/internal/base/text"
)

// Story is the shortest history that shows a finding.
type Story struct {
	Turns []Turn `json:"turns"`
	// Steps is how many the history has. It was played Tries times more, and the finding showed in Repeats of them.
	Steps   int `json:"steps"`
	Tries   int `json:"tries"`
	Repeats int `json:"repeats"`
	// Fresh is true if the server was started again for each try.
	Fresh bool `json:"fresh,omitempty"`
	// Incidental is true if it was generated, or played for another check, so that --only may not find it.
	Incidental bool `json:"incidental,omitempty"`
	// Script names the file, in the results' folder, that plays it with curl.
	Script string `json:"script,omitempty"`
	// Replay is the command that plays it.
	Replay string `json:"replay,omitempty"`
}

// Turn is something that a session or the server did. One with no Session concerns them all.
type Turn struct {
	Session    string `json:"session,omitempty"`
	FromServer bool   `json:"from_server,omitempty"`
	Words      string `json:"words"`
}

// The files of a finding's history begin with the name of its check.
const (
	StepsSuffix  = ".steps.json"
	ScriptSuffix = ".curl.sh"
)

// AddFile saves one of those, and returns its name.
func (f *Folder) AddFile(check, suffix string, content []byte) (string, error) {
	if err := maybe.WriteFile(f.armFile(check, suffix), content, 0o644); err != nil {
		return "", fmt.Errorf("cannot save the steps of %s: %w", check, err)
	}
	return check + suffix, nil
}

func (s *Story) headline() string {
	words := "In " + text.Count(s.Steps, "step")
	if s.Tries > 0 {
		words += fmt.Sprintf("; it showed again in %d of %s%s", s.Repeats, strings.Replace(text.Count(s.Tries, "time"), "time", "replay", 1), when(s.Fresh, " on a fresh server"))
	}
	return words
}

func (s *Story) sessions() (names []string) {
	for _, turn := range s.Turns {
		if turn.Session != "" && !slices.Contains(names, turn.Session) {
			names = append(names, turn.Session)
		}
	}
	return names
}

func (s *Story) lines() (lines []string) {
	several := len(s.sessions()) > 1
	for _, turn := range s.Turns {
		arrow := "->"
		if turn.FromServer {
			arrow = "<-"
		}
		lines = append(lines, when(several, fmt.Sprintf("%-3s ", text.Line(turn.Session, 12)))+arrow+"  "+text.Line(turn.Words, 200))
	}
	return lines
}

// diagram is a story as a sequence diagram, in which the server's lane is the last.
type diagram struct {
	Headline string
	Lanes    []string
	Arrows   []arrow
}

// arrow spans the lanes from a session's to the server's, after Before others.
type arrow struct {
	Class, Words string
	Before, Span int
}

func (s *Story) diagram() diagram {
	sessions := s.sessions()
	d := diagram{Headline: s.headline()}
	for _, name := range sessions {
		d.Lanes = append(d.Lanes, "client "+name)
	}
	for _, turn := range s.Turns {
		a := arrow{Class: "sent", Words: turn.Words, Before: max(slices.Index(sessions, turn.Session), 0)}
		if turn.Session == "" {
			a.Class = "aside"
		} else if turn.FromServer {
			a.Class = "got"
		}
		a.Span = max(len(sessions)-a.Before, 1)
		d.Arrows = append(d.Arrows, a)
	}
	return d
}
