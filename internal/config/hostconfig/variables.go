package hostconfig

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/mcpquake/mcpquake/internal/base/yamlfile"
)

// syntax is how a host's file refers to a variable.
type syntax int

const (
	// braces is ${NAME} alone, as in VS Code, Cursor and Claude Code.
	braces syntax = iota
	// shell is ${NAME} or $NAME, as in Gemini CLI and Copilot.
	shell
	// opencode is {env:NAME} or {file:PATH}.
	opencode
	// literal has no variables, as in Zed and Codex.
	literal
)

var (
	references = map[syntax]*regexp.Regexp{
		braces:   regexp.MustCompile(`\$\{[^{}]*\}`),
		shell:    regexp.MustCompile(`\$\{[^{}]*\}|\$[A-Za-z_]\w*`),
		opencode: regexp.MustCompile(`\{(env|file):[^}]+\}`),
	}
	// meantAsVariable is a value that ends in another host's syntax. Only capitals count, so that a password is not shown.
	meantAsVariable = regexp.MustCompile(`(?:^| )(\$\{?[A-Z_][A-Z0-9_]*\}?)$`)
	notInName       = regexp.MustCompile(`[^A-Z0-9]+`)
)

// Expand fills in ${X}, ${env:X} and ${X:-default} from the environment.
func Expand(s string) (string, error) {
	var vars variables
	s = vars.fill(s)
	return s, vars.err
}

// VariableName turns any text into the name of an environment variable.
func VariableName(s string) string { return notInName.ReplaceAllString(strings.ToUpper(s), "_") }

// variables keeps the first reference that it could not fill.
type variables struct {
	syntax syntax
	place
	notes []string
	err   error
}

func (v *variables) fill(s string) string {
	if v.syntax == literal {
		return s
	}
	return references[v.syntax].ReplaceAllStringFunc(s, func(written string) string {
		value, err := v.lookup(strings.TrimSuffix(strings.TrimLeft(written, "${"), "}"))
		if err != nil && v.err == nil {
			v.err = fmt.Errorf("%s %w", yamlfile.Quote(written), err)
		}
		return value
	})
}

// fillAll writes into filled; a later source wins.
func (v *variables) fillAll(filled map[string]string, sources ...map[string]scalar) {
	for _, values := range sources {
		for _, name := range slices.Sorted(maps.Keys(values)) {
			written := string(values[name])
			filled[name] = v.fill(written)
			if match := meantAsVariable.FindStringSubmatch(written); match != nil && filled[name] == written {
				v.notes = append(v.notes, fmt.Sprintf("%s in %s is sent as written, as this file's host would send it", match[1], yamlfile.Quote(name)))
			}
		}
	}
}

func (v *variables) lookup(name string) (string, error) {
	name, fallback, hasFallback := strings.Cut(name, ":-")
	switch scope, rest, scoped := strings.Cut(name, ":"); {
	case scoped && strings.EqualFold(scope, "input"):
		name = "MCPQUAKE_INPUT_" + VariableName(rest)
		if value, set := os.LookupEnv(name); set {
			return value, nil
		}
		return "", fmt.Errorf("is a value that the editor asks for; supply it in the environment variable %s", name)
	case scoped && strings.EqualFold(scope, "env"):
		name = rest
	case scoped && scope == "file" && v.syntax == opencode:
		content, err := yamlfile.ReadText(resolve(v.folder, rest))
		return strings.TrimSpace(string(content)), err
	case scoped:
		return "", fmt.Errorf("is known only to the editor; write the value, or ${NAME} for an environment variable")
	case slices.Contains([]string{"workspaceFolder", "workspaceRoot", "CLAUDE_PROJECT_DIR"}, name) && v.workspace != "":
		return v.workspace, nil
	case name == "workspaceFolderBasename" && v.workspace != "":
		return filepath.Base(v.workspace), nil
	case name == "userHome":
		return os.UserHomeDir()
	case name == "pathSeparator" || name == "/":
		return string(filepath.Separator), nil
	}
	switch value, set := os.LookupEnv(name); {
	case value == "" && hasFallback:
		return fallback, nil
	case set:
		return value, nil
	}
	return "", fmt.Errorf("needs the environment variable %s, which is not set; export it first", yamlfile.Quote(name))
}
