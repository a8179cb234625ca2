package scenario

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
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
			keys[name] = w.without(secret.InCommand([]string{s.value}), s.value, asWritten, "${%s}")
		default:
			keys[name] = s.value
		}
	}
	if keys["config"] == nil && len(u.Command) > 0 {
		keys["command"] = w.commandWithoutSecrets(u.Command)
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

var secretName = regexp.MustCompile(`(?i)key|token|secret|pass|auth|cookie|credential|session`)

// withoutSecret keeps what looks like a credential out of a file that is meant to be committed.
func (w *starterWriter) withoutSecret(name, value string) string {
	if !secretName.MatchString(name) || slices.Contains(placeholders, value) {
		return w.without(secret.PasswordsIn(value), value, asWritten, "${%s}")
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

func asWritten(s string) string { return s }

// without puts a new variable, written by format, in place of each secret in s. quote is for the rest of s.
func (w *starterWriter) without(secrets []string, s string, quote func(string) string, format string) string {
	for _, value := range secrets {
		if before, after, found := strings.Cut(s, value); found && value != "" {
			name := fmt.Sprint("MCP_SECRET_", len(w.variables)+1)
			w.variables = append(w.variables, name)
			return w.without(secrets, before, quote, format) + fmt.Sprintf(format, name) + w.without(secrets, after, quote, format)
		}
	}
	if s == "" {
		return ""
	}
	return quote(s)
}

// urlWithoutSecrets takes any long value in the query for a key, whatever its name.
func (w *starterWriter) urlWithoutSecrets(address string) string {
	address = queryValue.ReplaceAllStringFunc(address, func(pair string) string {
		name, value, _ := strings.Cut(pair[1:], "=")
		if len(value) >= 8 && !secretName.MatchString(name) {
			return pair[:len(name)+2] + w.without([]string{value}, value, asWritten, "${%s}")
		}
		return pair[:len(name)+2] + w.withoutSecret(name, value)
	})
	return w.without(secret.PasswordsIn(address), address, asWritten, "${%s}")
}

// commandWithoutSecrets gives the words or, since only a line can hold variables, a line.
func (w *starterWriter) commandWithoutSecrets(words []string) any {
	secrets := slices.DeleteFunc(secret.InEnvironment(os.Environ(), true), func(value string) bool { return len(value) < 8 })
	secrets, before := append(secret.InCommand(words), secrets...), len(w.variables)
	var line []string
	for _, word := range words {
		line = append(line, cmp.Or(w.without(secrets, word, func(s string) string { return shellLine([]string{s}) }, `"${%s}"`), "''"))
	}
	if len(w.variables) == before {
		return words
	}
	return strings.Join(line, " ")
}
