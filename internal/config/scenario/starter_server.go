package scenario

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mcpquake/mcpquake/internal/base/secret"
	"github.com/mcpquake/mcpquake/internal/config/hostconfig"
)

// Flag is a flag's name and value.
type Flag struct{ Name, Value string }

// ServerKeys writes the keys that choose the flags' server, for the scenario file at path.
// more holds what was seen to reach that server, and yields to the flags.
func (f *Flags) ServerKeys(path string, sc *Scenario, more []Flag) (Starter, error) {
	dir, err := filepath.Abs(filepath.Dir(path))
	if err != nil {
		return Starter{}, err
	}
	w, u := &starterWriter{dir: dir}, sc.Upstreams[0]
	authorized := u.TokenEnv != "" || slices.ContainsFunc(u.Headers, func(line string) bool { return headerName(line) == "authorization" })
	var settings []setting
	for _, flag := range more {
		switch {
		case authorized && (flag.Name == "token-env" || flag.Name == "header" && headerName(flag.Value) == "authorization"):
		case flag.Name == "protocol" && !slices.Contains(protocol("").choices(), flag.Value):
		default:
			settings = append(settings, setting{option{name: flag.Name, value: "VALUE"}, flag.Value})
			if flag.Name == "token-env" {
				w.variables = append(w.variables, flag.Value)
			}
		}
	}
	w.server(append(settings, f.settings...), u)
	return Starter{w.Bytes(), w.exports()}, w.err
}

func (w *starterWriter) exports() (advice []string) {
	for _, name := range w.variables {
		advice = append(advice, "A secret was left out of the file: export it as "+name+".")
	}
	return advice
}

func (w *starterWriter) server(settings []setting, u Upstream) {
	keys := map[string]any{}
	env, lines := map[string]string{}, map[string]string{}
	for _, s := range settings {
		switch name := s.option.name; {
		case name == "env":
			key, value, _ := strings.Cut(s.value, "=")
			env[key], keys["env"] = w.withoutSecret(key, value), env
		case name == "header":
			key, value, _ := strings.Cut(s.value, ":")
			lines[key], keys["headers"] = w.withoutSecret(key, strings.TrimSpace(value)), lines
		case s.option.value == "FILE" || s.option.value == "DIR":
			keys[name] = w.relative(s.value)
		case s.option.value == "":
			keys[name] = name == "tls" && u.TLS || name == "http2" && u.HTTP2
		case name == "url":
			keys[name] = w.urlWithoutSecrets(s.value)
		case name == "token-cmd":
			keys[name] = w.withVariables(s.value)
		default:
			keys[name] = s.value
		}
	}
	if keys["config"] == nil && len(u.Command) > 0 {
		keys["command"] = w.commandWithoutSecrets(u)
	}
	if here := w.relative("."); here != "." && keys["dir"] == nil && u.Dir == "" && (len(u.Command) > 0 || u.TokenCmd != "") {
		keys["dir"] = here
	}
	w.WriteString("\n")
	if u.BuiltIn() {
		w.comment("With no command and no url, this runs against the built-in server.")
	}
	if len(keys) > 0 {
		w.encode("", keys)
	}
}

// withoutSecret keeps a secret out of a file that is meant to be committed.
func (w *starterWriter) withoutSecret(name, value string) string {
	if !secret.InVariable(name, value) {
		return w.withVariables(value)
	}
	name = hostconfig.VariableName(strings.TrimSpace(name))
	w.variables = append(w.variables, name)
	return "${" + name + "}"
}

func (w *starterWriter) relative(p string) string {
	if absolute, err := filepath.Abs(p); err == nil && !filepath.IsAbs(p) {
		if relative, err := filepath.Rel(w.dir, absolute); err == nil {
			return relative
		}
		return absolute
	}
	return p
}

// variable names a new variable, which the user is told to export.
func (w *starterWriter) variable(string) string {
	w.variables = append(w.variables, fmt.Sprint("MCP_SECRET_", len(w.variables)+1))
	return "${" + w.variables[len(w.variables)-1] + "}"
}

// withVariables puts one in place of each secret in s, and of each of more.
func (w *starterWriter) withVariables(s string, more ...string) string {
	return secret.NewSet(append(secret.Inherited(), more...)...).Replace(s, w.variable)
}

func (w *starterWriter) urlWithoutSecrets(address string) string {
	// A short password may also be the user's name or the host's, which stay.
	keys := slices.DeleteFunc(inServerURL(address), func(key string) bool { return slices.Contains(secret.In(address), key) })
	return w.withVariables(address, keys...)
}

// commandWithoutSecrets gives the words or, since only a line can hold variables, a line.
func (w *starterWriter) commandWithoutSecrets(u Upstream) any {
	known := slices.DeleteFunc(u.secrets(), func(value string) bool {
		return len(value) < recognisable || slices.Contains(secret.InCommand(u.Command), value)
	})
	// No word of a command can hold a NUL.
	const gap = "\x00"
	words := secret.NewSet(append(secret.Inherited(), known...)...).ReplaceWords(u.Command, func(string) string { return gap })
	if slices.Equal(words, u.Command) {
		return words
	}
	for i, word := range words {
		var quoted strings.Builder
		for n, part := range strings.Split(word, gap) {
			if n > 0 {
				quoted.WriteString(`"` + w.variable("") + `"`)
			}
			if part != "" {
				quoted.WriteString(shellLine([]string{part}))
			}
		}
		words[i] = cmp.Or(quoted.String(), "''")
	}
	return strings.Join(words, " ")
}
