package scenario

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mcpquake/mcpquake/internal/base/secret"
	"github.com/mcpquake/mcpquake/internal/base/text"
)

// repeat gives the scenario the command that runs it again, fit to be published.
func (f *Flags) repeat(line Line, sc *Scenario) {
	// What agents send is not on the command line, and may be a million passwords.
	typed := *sc
	typed.Journeys = nil
	secrets := secret.NewSet(typed.Secrets()...)
	command := secrets.ReplaceWords(line.Command, stars)
	hidden := !slices.Equal(command, line.Command)

	all := slices.Concat([]string{line.Program, f.name}, line.Operands, line.Extra)
	withoutOnly := slices.Clone(all)
	var forReplay []string
	for _, s := range f.settings {
		name := s.option.name
		if name == "out" || name == "seed" {
			continue
		}
		shown := s.shown(secrets)
		hidden = hidden || shown != s.value
		words := []string{"--" + name, shown}
		if s.option.value == "" {
			words = []string{strings.TrimSuffix("--"+name+"="+s.value, "=true")}
		}
		all = append(all, words...)
		if s.option.verbs&replay != 0 && name != "json" {
			forReplay = append(forReplay, words...)
		}
		if name != "only" {
			withoutOnly = append(withoutOnly, words...)
		}
	}
	var seed, end string
	if f.verb&loads != 0 {
		seed = fmt.Sprint(" --seed ", sc.Seed)
	}
	if len(command) > 0 {
		end = " -- " + shellLine(command)
	}
	sc.Repeat = shellLine(all) + seed + end
	if f.verb == audit {
		sc.Replay = [2]string{shellLine([]string{line.Program, "replay"}), " # with your own flags for the server"}
	}
	switch {
	case f.verb != audit:
	case hidden:
		// A command with a mask in it would not run.
		sc.RepeatOnly = [2]string{"your own command, with" + seed, ""}
	default:
		sc.RepeatOnly = [2]string{shellLine(withoutOnly) + seed, end}
		// A scenario file may name the server, and replay reads none.
		if len(line.Operands) == 0 {
			sc.Replay = [2]string{shellLine([]string{line.Program, "replay"}), strings.TrimRight(" "+shellLine(forReplay), " ") + end}
		}
	}
}

// plainSetting is a variable's value that can be no secret: a placeholder, a switch or a small number.
var plainSetting = text.Pattern(`^(?i:\{(port|config|upstream_\w+(:[^{}]*)?)\}|true|false|on|off|yes|no|\d{0,5})$`)

// shown is the value with its secrets masked. A variable or a header may hold one under any name.
func (s setting) shown(secrets *secret.Set) string {
	switch o := s.option; {
	case o.name == "header":
		name, _, _ := strings.Cut(s.value, ":")
		return name + ": " + masked
	case o.name == "env":
		name, value, _ := strings.Cut(s.value, "=")
		if secret.InVariable(name, value) || !plainSetting().MatchString(value) {
			return name + "=" + masked
		}
		return s.value
	case o.tag("secret") != "":
		return masked
	case o.value == "URL" || isURL(s.value):
		return maskURL(s.value)
	case o.value == "CMD" || o.value == "JSON":
		return secrets.Replace(s.value, stars)
	}
	return new(secret.Set).Replace(s.value, stars)
}
