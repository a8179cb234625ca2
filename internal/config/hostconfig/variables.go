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

var (
	// Hosts fill in only the form with braces, so a lone $ stays as it is.
	reference = regexp.MustCompile(`\$\{[^{}]*\}`)
	notInName = regexp.MustCompile(`[^A-Z0-9]+`)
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
	workspace string
	err       error
}

func (v *variables) fill(s string) string {
	return reference.ReplaceAllStringFunc(s, func(written string) string {
		value, err := v.lookup(written[2 : len(written)-1])
		if err != nil && v.err == nil {
			v.err = fmt.Errorf("%s %w", yamlfile.Quote(written), err)
		}
		return value
	})
}

func (v *variables) fillAll(values map[string]scalar) map[string]string {
	filled := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		filled[name] = v.fill(string(values[name]))
	}
	return filled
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
	case scoped:
		return "", fmt.Errorf("is known only to the editor; write the value, or ${NAME} for an environment variable")
	case name == "workspaceFolder" && v.workspace != "":
		return v.workspace, nil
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
