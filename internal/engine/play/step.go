// Package play is the interpreter of histories: lists of steps on named sessions. It sends and records, and judges nothing.
package play

import (
	"cmp"
	"encoding/json"
	"fmt"
	"time"

	"github.com/mcpquake/mcpquake/internal/engine/bare"
	"github.com/mcpquake/mcpquake/results/journal"
)

// First names the session that a history opens first. A step with no On is on it.
const First = "a"

// Step is one thing that a client, or whoever runs the server, does.
type Step struct {
	Do journal.Op `json:"do"`
	On string     `json:"on,omitempty"`
	// Name lets later steps refer to this one, by Of. An open or a request that has a name is not waited for.
	Name string `json:"name,omitempty"`
	Of   string `json:"of,omitempty"`
	// User is whose session is opened, or whose token a borrowed request carries.
	User   int            `json:"user,omitempty"`
	Manner journal.Manner `json:"manner,omitempty"`
	// Args are a call's arguments, or without a Tool the params of Method. In them {{id}} is the
	// call's marker, and {{fill}} is Fill bytes of text in several scripts.
	Tool   string          `json:"tool,omitempty"`
	Method string          `json:"method,omitempty"`
	Args   json.RawMessage `json:"args,omitempty"`
	Fill   int             `json:"fill,omitempty"`
	// Times, if over 1, sends that many of a request at once. Name is that of the first.
	Times int `json:"times,omitempty"`
	// Usual is how long a call works when it is alone. For is how long to idle, rest, hear or wait for a stream, or to wait for a raised or early request.
	Usual Duration `json:"usual,omitempty"`
	For   Duration `json:"for,omitempty"`
}

// History is steps, and the revision that their sessions offer.
type History struct {
	Revision string `json:"revision"`
	Steps    []Step `json:"steps"`
	// ThenConnect says, of one that was played, that a new client connected afterwards.
	ThenConnect bool `json:"then_connect,omitempty"`
}

// Duration is written as in "1.5s".
type Duration time.Duration

// MarshalText implements encoding.TextMarshaler.
func (d Duration) MarshalText() ([]byte, error) { return []byte(time.Duration(d).String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (d *Duration) UnmarshalText(text []byte) error {
	parsed, err := time.ParseDuration(string(text))
	if err != nil {
		return fmt.Errorf("%.40q is no duration, such as 250ms", text)
	}
	*d = Duration(parsed)
	return nil
}

// On is a step on a session.
func On(session string, op journal.Op) Step { return Step{Do: op, On: session} }

// Of is a step on the earlier step of that name.
func Of(name string, op journal.Op) Step { return Step{Do: op, Of: name} }

// Idle lets time pass.
func Idle(length time.Duration) Step {
	return Step{Do: journal.DoIdle, For: Duration(length.Round(time.Millisecond))}
}

// Session is the name of the one that a step is on, unless it acts on an earlier step.
func (s Step) Session() string { return cmp.Or(s.On, First) }

// Capabilities are what an open declares.
func (s Step) Capabilities() bare.Object {
	if s.Manner != journal.Capable {
		return bare.Object{}
	}
	return bare.Object{"roots": bare.Object{"listChanged": true}, "sampling": bare.Object{}, "elicitation": bare.Object{}}
}

// At is the same step on another session.
func (s Step) At(session string) Step {
	s.On = session
	return s
}

// Named is the same step with a name.
func (s Step) Named(name string) Step {
	s.Name = name
	return s
}

// In is the same step in another manner.
func (s Step) In(manner journal.Manner) Step {
	s.Manner = manner
	return s
}

// By is the same step for another user.
func (s Step) By(user int) Step {
	s.User = user
	return s
}

// Lasting is the same step for another length of time.
func (s Step) Lasting(length time.Duration) Step {
	s.For = Duration(length)
	return s
}
